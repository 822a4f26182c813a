import contextlib
import ctypes
import itertools
import sys
import types
from unittest import mock

import numpy as np
import pytest
import videodev2

import streamer
from helpers import assert_same_saved
from itof_taps import FREQUENCY_HZ, taps_of, wrapped
from streamer import RunError, UsageError
from streamer_drivers.itof import v4l2_stream
from streamer_drivers.itof.profile import bundled_profiles, load_profile


def scene(height=48, width=64, shift=0):
    y, x = np.mgrid[:height, :width]
    x = x + shift
    return 1 + 3 * x / width + (y > height / 2) + (x % 23 < 9) / 2, 300 + 2 * y + 80 * (x % 17 < 6)


def depths(source, **settings):
    given = {"depth.denoise": "none"} | {f"input.{k}": v for k, v in settings.items()}
    return list(streamer.stream(streamer.load("itof-depth", source, set=given)))


def assert_phase(frame, phase, within=0.01):
    assert np.abs(wrapped(frame.phase - phase)).max() < within


def cycles(count, degrees=(0, 90, 180, 270), sigma=2, speed=0):
    views = (scene(shift=speed * n) for n in range(count))
    return np.array([taps_of(*v, degrees, sigma=sigma, seed=n) for n, v in enumerate(views)], "u2")


@pytest.mark.parametrize("way", ["npy", "fortran", "planes", "npz", "compressed", "big-endian"])
def test_an_array_reads_the_same_however_numpy_saved_it(tmp_path, way):
    taps, path = cycles(3), tmp_path / ("a.NPZ" if way in ("npz", "compressed") else "a.npy")
    arrays = {"fortran": np.asfortranarray(taps), "planes": taps.reshape(12, 48, 64)}
    with path.open("wb") as file:
        if way == "npz":
            np.savez(file, taps=taps, frequency_hz=FREQUENCY_HZ, notes=np.arange(3))
        elif way == "compressed":
            np.savez_compressed(file, taps)
        else:
            np.save(file, taps.astype(">u2") if way == "big-endian" else arrays.get(way, taps))
    frames = depths(path, **({} if way == "npz" else {"frequency_hz": FREQUENCY_HZ}))
    assert [frame.t_ns for frame in frames] == [0, 33_333_333, 66_666_667]
    assert_phase(frames[2], scene()[0], 0.03)


@pytest.mark.parametrize(
    ("array", "settings", "words"),
    [
        (cycles(2), {}, "--set input.frequency_hz"),
        (cycles(2), {"frequency_hz": 20}, "in hertz"),
        (cycles(2).transpose(0, 2, 3, 1), {"frequency_hz": 2e7}, "48 taps"),
        (cycles(2)[0, 0], {"frequency_hz": 2e7}, "cycles, taps, H, W"),
        (cycles(2)[0, :3], {"frequency_hz": 2e7}, "3 of the 4 taps"),
        (cycles(2) * 1j, {"frequency_hz": 2e7}, "real numbers"),
        (cycles(2) * np.nan, {"frequency_hz": 2e7}, "all NaN"),
        (cycles(2), {"profile": "imx565"}, "Did you mean 'imx556'"),
    ],
)
def test_a_bad_array_gets_a_message(tmp_path, array, settings, words):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UsageError, match=words):
        depths(tmp_path / "a.npy", **settings)


def test_nan_taps_give_nan_there_alone_and_a_warning(tmp_path, caplog):
    taps = cycles(2).astype(float)
    taps[1, 2, 7, 9], taps[1, 0, 20, 20] = np.nan, np.inf
    np.save(tmp_path / "a.npy", taps)
    graph = streamer.load("itof-depth", tmp_path / "a.npy", set={"input.frequency_hz": 2e7})
    _, second = streamer.stream(graph)
    assert np.argwhere(np.isnan(second.depth)).tolist() == [[7, 9], [20, 20]]
    assert "Cycle 1" in caplog.text
    assert "NaN" in caplog.text


@pytest.mark.parametrize("degrees", [[0, 90, 180, 270], [0, 180, 90, 270], [0, 120, 240]])
@pytest.mark.parametrize("speed", [0, 0.1])
def test_a_lost_tap_never_becomes_depth(tmp_path, degrees, speed):
    taps = len(degrees)
    planes = cycles(6, degrees, sigma=10, speed=speed).reshape(-1, 48, 64)
    # Without the very first tap, the file is that of a farther scene.
    for lost in [*([n] for n in range(1, 5 * taps)), [taps + 1, taps + 2]]:
        np.save(tmp_path / "a.npy", np.delete(planes, lost, axis=0))
        frames = depths(tmp_path / "a.npy", frequency_hz=2e7, tap_degrees=degrees)
        numbers = [round(frame.t_ns * 30e-9) for frame in frames]
        assert numbers == [n for n in range(6) if n != lost[0] // taps], lost
        assert [n for n, e in zip(numbers, frames, strict=True) if e.gap] == [lost[0] // taps + 1]
        for number, frame in zip(numbers, frames, strict=True):
            assert_phase(frame, scene(shift=speed * number)[0], 0.2)


@pytest.mark.parametrize("cycle", [0, 2, 4])
@pytest.mark.parametrize("filling", ["zeros", "repeat"])
def test_a_blank_or_repeated_tap_drops_its_cycle(tmp_path, cycle, filling):
    taps = cycles(5)
    taps[cycle, 2] = 0 if filling == "zeros" else taps[cycle, 1]
    np.save(tmp_path / "a.npy", taps)
    frames = depths(tmp_path / "a.npy", frequency_hz=2e7)
    assert [round(e.t_ns * 30e-9) for e in frames] == [n for n in range(5) if n != cycle]


@pytest.mark.parametrize("step", [0.3, np.pi / 4, np.pi / 2, np.pi, 2.0])
def test_a_scene_that_recedes_or_cuts_is_not_taken_for_a_lost_tap(tmp_path, step):
    phase, amplitude = scene()
    phases = [phase + step * n for n in range(6)] + [phase[::-1], phase.T.repeat(2, 1)[:48, :64]]
    np.save(tmp_path / "a.npy", [taps_of(each, amplitude) for each in phases])
    for frame, each in zip(depths(tmp_path / "a.npy", frequency_hz=2e7), phases, strict=True):
        assert_phase(frame, each)


def raw12(words):
    even, odd = words[..., ::2] & 0xFFF, words[..., 1::2] & 0xFFF
    return np.stack([even >> 4, odd >> 4, even & 15 | (odd & 15) << 4], -1).astype("u1").tobytes()


def camera_bytes(name, phase, amplitude):
    """One cycle, from each maker's own formula for the phase."""
    i, q = (np.rint(amplitude * f(phase)).astype(int) for f in (np.cos, np.sin))
    if name == "arducam":  # atan2(t3 - t1, t0 - t2) + π, in 11 bits
        return raw12(np.array([-i, q, i, -q]) & 0x7FF)
    if name == "arducam-4m":
        return camera_bytes("arducam", phase - np.pi / 2, amplitude)
    if name == "mlx75027":  # p0, p180, p90, p270, with Q = p270 - p90
        return raw12(np.array([i, -i, -q, q]))
    if name == "imx556":
        return (np.array([i, -i, q, -q]) & 0xFFF).astype("<u2").tobytes()
    if name == "espros":  # atan2(d3 - d1, d2 - d0) + π
        return np.array([i, q, -i, -q], "<i2").tobytes()
    if name == "opt8241":
        return 2 * np.stack([i, q, -i, -q], -1).astype("<i2").tobytes()
    return np.rint(taps_of(phase, amplitude, [0, 120, 240], 0)).astype("<i2").tobytes()


@pytest.mark.parametrize("name", bundled_profiles())
def test_each_bundled_profile_reads_its_cameras_bytes(tmp_path, name):
    profile = load_profile(name)
    phase, amplitude = scene(profile.height, profile.width)
    (tmp_path / "a.raw").write_bytes(2 * camera_bytes(name, phase, amplitude.clip(0, 900)))
    frequency = [4e7, 5e7] if name == "opt8241" else profile.frequency_hz or 2e7
    _, second = depths(tmp_path / "a.raw", profile=name, frequency_hz=frequency)
    assert_phase(second, phase)


OWN_PROFILE = """version = 1
width = 64
height = 48
packing = "16be"
bits = 12
shift = 2
signed = false
saturation_bit = 15
row_bytes = 140
header_bytes = 6
mirrored = true
tap_degrees = [0, 90, 180, 270]
frequency_hz = 2e7
"""


@pytest.fixture
def own_dump(tmp_path):
    words = cycles(3)[..., ::-1] << 2
    words[0, 1, 3, 0] |= 1 << 15
    rows = np.pad(words, [(0, 0)] * 3 + [(0, 6)]).astype(">u2").reshape(12, -1)
    (tmp_path / "a.dump").write_bytes(b"".join(b"header" + plane.tobytes() for plane in rows))
    (tmp_path / "own.toml").write_text(OWN_PROFILE)
    return tmp_path / "a.dump", tmp_path / "own.toml"


def test_a_users_own_profile_gives_packing_flags_and_orientation(own_dump):
    frames = depths(own_dump[0], profile=own_dump[1])
    assert np.argwhere(np.isnan(frames[0].depth)).tolist() == [[3, 63]]
    assert_phase(frames[2], scene()[0], 0.03)


@pytest.mark.parametrize("missing_bytes", [100, 6726, 7000])
def test_a_cut_dump_gives_its_whole_cycles_and_a_warning(own_dump, caplog, missing_bytes):
    own_dump[0].write_bytes(own_dump[0].read_bytes()[:-missing_bytes])
    assert len(depths(own_dump[0], profile=own_dump[1])) == 2
    assert "cut short" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("height = 48", "height = 47", "does not fit the profile"),
        ("row_bytes = 140", "row_bytes = 128", "does not fit the profile"),
        ("height = 48", "height = 480", "does not fit the profile"),
        ("bits = 12", "bits = 15", "do not fit in a word"),
        ("mirrored", "mirored", "check mirored"),
        ("version = 1", "version = 2", "version = 1"),
    ],
)
def test_a_profile_that_does_not_fit_gets_a_message(own_dump, old, new, words):
    own_dump[1].write_text(OWN_PROFILE.replace(old, new))
    with pytest.raises(UsageError, match=words):
        depths(own_dump[0], profile=own_dump[1])


def test_a_dump_asks_for_its_profile(own_dump):
    with pytest.raises(UsageError, match=r"input\.profile=NAME.*imx556"):
        depths(own_dump[0])


def test_a_recording_replays_to_the_same_depth_and_info_knows_the_family(cli, tmp_path):
    np.save(taps := tmp_path / "a.npy", cycles(3))
    rate, take = ("--set", "input.frequency_hz=2e7"), tmp_path / "a.mcap"
    assert cli("run", "itof-depth", taps, *rate, "--save", tmp_path / "a", "--record", take)[0] == 0
    assert cli("run", "itof-depth", take, "--save", tmp_path / "b")[0] == 0
    assert_same_saved(tmp_path / "a", tmp_path / "b")
    assert "Taps: taps uint16[4, 48, 64]" in cli("info", taps, *rate)[1]
    halved = depths(take, frequency_hz=4e7)[0].depth
    np.testing.assert_allclose(2 * halved, depths(take)[0].depth, rtol=1e-6)


def test_the_simulator_has_fixed_offsets_shot_noise_and_the_cyclic_error_of_square_waves():
    wall = {"scene": "wall", "width": 64, "height": 48}
    graph = streamer.load("itof-depth", set={f"input.{k}": v for k, v in wall.items()})
    taps = np.array([each.taps for each in streamer.stream(graph, "input.taps", duration_s=2)])
    assert taps.var(axis=0).mean() == pytest.approx(9 + taps.mean() - 200, rel=0.03)
    (dark,) = streamer.stream(graph.set("input.light", 0), "input.taps", duration_s=0.01)
    assert dark.taps.mean(axis=0).std() == pytest.approx(17, abs=1.5)
    for name, value in {"light": 1, "squareness": 1, "shot_noise": False, "distance_m": 6}.items():
        graph.set(f"input.{name}", value)
    (truth,) = streamer.stream(graph.set("depth.denoise", "none"), "input.truth", duration_s=0.01)
    (frame,) = streamer.stream(graph, duration_s=0.01)
    errors = wrapped(frame.phase - truth.range * 4 * np.pi * 2e7 / 299_792_458)
    assert np.percentile(errors, [1, 99]) == pytest.approx([-0.07, 0.07], abs=0.006)


class FakeKernel:
    """Answers V4L2's requests over a plain file, which stands for the device's memory."""

    def __init__(self, path, buffers, width=240):
        self.path, self.buffers, self.width, self.queued = path, iter(buffers), width, []
        path.write_bytes(bytes(2 * 2**16))

    def __call__(self, file, request, data):
        if request == videodev2.VIDIOC_S_FMT:
            data.fmt.pix.width, data.fmt.pix.bytesperline = self.width, 360
        elif request == videodev2.VIDIOC_REQBUFS:
            data.count = 2
        elif request == videodev2.VIDIOC_QUERYBUF:
            data.length, data.m.offset = 2**16, data.index * 2**16
        elif request == videodev2.VIDIOC_QBUF:
            self.queued.append(data.index)
        elif request == videodev2.VIDIOC_STREAMON:
            assert ctypes.c_int.from_buffer(data).value == videodev2.V4L2_BUF_TYPE_VIDEO_CAPTURE
        elif request == videodev2.VIDIOC_DQBUF:
            if not (taken := next(self.buffers, None)):
                raise OSError(19, "No such device")
            data.index, (data.sequence, data.flags, content) = self.queued.pop(0), taken
            data.bytesused, data.timestamp.tv_usec = len(content), 1000 * data.sequence
            with self.path.open("r+b") as memory:
                memory.seek(data.index * 2**16)
                memory.write(content)


def test_v4l2_places_taps_by_sequence_number_until_it_is_unplugged(tmp_path, monkeypatch):
    phase, amplitude = scene(180, 240)
    planes = np.frombuffer(camera_bytes("arducam", phase, amplitude), "u1").reshape(4, -1)
    buffers = [
        (n, videodev2.V4L2_BUF_FLAG_ERROR * (n == 17), planes[n % 4].tobytes())
        for n in range(2, 24)
        if n != 9
    ]
    monkeypatch.setattr(v4l2_stream.fcntl, "ioctl", FakeKernel(tmp_path / "video", buffers))
    graph = streamer.load(
        "itof-depth", f"v4l2://{tmp_path}/video", set={"input.profile": "arducam"}
    )
    node = streamer.prepare(graph).plan.steps["input"].node
    node.open()
    seen = []
    with contextlib.closing(node), pytest.raises(RunError, match="cable"):
        seen.extend(filter(None, node.driver.read()))
    assert [(e.t_ns, e.gap) for e in seen] == [(n * 4_000_000 + 1_500_000, True) for n in (1, 3, 5)]
    assert node.counts["cycles_with_a_lost_tap"] == 3
    assert_phase(streamer.tof.ItofDecoder(denoise="none").decode_cycle(seen[1]), phase)


def test_v4l2_says_what_is_wrong_with_a_device(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="No such file"):
        depths(f"v4l2://{tmp_path}/video", profile="arducam")
    monkeypatch.setattr(v4l2_stream.fcntl, "ioctl", FakeKernel(tmp_path / "video", [], width=640))
    with pytest.raises(UsageError, match="gives 640×180 Y12P"):
        depths(f"v4l2://{tmp_path}/video", profile="arducam")


def test_espros_gives_depth_with_its_flags_and_closes(monkeypatch):
    phase, amplitude = scene()
    dcs = np.rint(taps_of(phase, amplitude, offset=0)).astype(np.int32)
    dcs[0, 1, 2], dcs[3, 4, 5] = 64002, 64003
    camera = mock.Mock(**{"get_raw_dcs_images.return_value": dcs, "frame.temperature": 41.5})
    toolkit = types.SimpleNamespace(TOFcam660=mock.Mock(return_value=camera))
    monkeypatch.setitem(sys.modules, "epc.tofCam660", toolkit)
    graph = streamer.load("itof-depth", "espros://camera", set={"depth.denoise": "none"})
    (frame,) = itertools.islice(streamer.stream(graph), 1)
    assert np.argwhere(np.isnan(frame.depth)).tolist() == [[1, 2], [4, 5]]
    assert np.nanmax(np.abs(wrapped(frame.phase - phase))) < 0.01
    camera.settings.set_modulation.assert_called_once_with(12)
    camera.tcpInterface.close.assert_called_once()
    monkeypatch.setitem(sys.modules, "epc.tofCam660", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[espros\]'"):
        depths("espros://camera")
