import json

import h5py
import numpy as np
import pytest

import streamer
from streamer.tof import Depth, DepthTruth, lens
from streamer.tof.kinect2 import sensor, tables


@pytest.fixture(scope="module")
def raws():
    return list(streamer.stream(streamer.load("kinect-depth"), "input.raw", duration_s=0.1))


@pytest.fixture
def folder(tmp_path, raws):
    for number, raw in zip((9, 10, 12), raws, strict=True):
        raw.packet.tofile(tmp_path / f"{number}.DEPTH")
    (tmp_path / "._9.DEPTH").write_text("macOS")
    raws[0].p0.tofile(tmp_path / "p0.bin")
    (tmp_path / "calibration.json").write_text(json.dumps({"ir": raws[0].ir}), encoding="utf-8-sig")
    return tmp_path


def packets_in(source):
    return list(streamer.stream(streamer.load("kinect-depth", source), "input.raw"))


def test_a_folder_sorts_by_number_and_a_missing_file_is_a_gap(folder, raws, caplog):
    packets = packets_in(folder)
    assert [(each.t_ns, each.gap) for each in packets] == [
        (0, False),
        (33333333, False),
        (10**8, True),
    ]
    assert [each.packet.tobytes() for each in packets] == [each.packet.tobytes() for each in raws]
    assert "missing after" in caplog.text


def test_a_short_last_packet_leaves_the_whole_ones(folder, caplog):
    (folder / "12.DEPTH").write_bytes(bytes(1000))
    assert len(packets_in(folder)) == 2
    assert "cut short" in caplog.text


@pytest.mark.parametrize(
    ("name", "contents", "complaint"),
    [
        ("10.DEPTH", "short", "10.DEPTH has 5 bytes, and a Kinect packet has 2984960"),
        ("p0.bin", None, "has no p0.bin"),
        ("p0.bin", "short", "P0 tables take at least 1302572 bytes, not 5"),
        ("calibration.json", None, "has no calibration.json"),
        ("calibration.json", "{", "not valid JSON"),
        ("calibration.json", "[]", 'no "ir" section'),
        ("calibration.json", '{"ir": {"fx": NaN}}', "a number for fx"),
        ("calibration.json", json.dumps({"ir": sensor.TYPICAL_INTRINSICS | {"fy": 0}}), "fy must"),
        ("calibration.json", json.dumps({"ir": sensor.TYPICAL_INTRINSICS | {"k3": -9}}), "undone"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(folder, name, contents, complaint):
    (folder / name).unlink()
    if contents:
        (folder / name).write_text(contents)
    with pytest.raises(streamer.UsageError, match=complaint):
        packets_in(folder)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_the_authors_logs_are_read_in_order_of_frame(tmp_path, raws, dtype):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["P0Tables"] = raws[0].p0.view(dtype)
        for number, raw in enumerate(raws, 9):
            file[f"Frame_{number}/Ir"] = raw.packet.view(dtype)
    for packet, raw in zip(packets_in(tmp_path / "log.h5"), raws, strict=True):
        assert (packet.t_ns, packet.ir) == (raw.t_ns, raw.ir)
        assert (
            packet.packet.tobytes() + packet.p0.tobytes() == raw.packet.tobytes() + raw.p0.tobytes()
        )


class Score(streamer.Message):
    inliers: float
    outliers: float


def score(depth: Depth, truth: DepthTruth) -> Score:
    error_m = np.abs(depth.depth - truth.depth)
    return Score(np.mean(error_m < 0.3), np.mean(error_m >= 0.3))


def scores(scene, method):
    graph = streamer.load("kinect-depth", set={"input.scene": scene, "depth.method": method})
    graph.add("score", score, {"depth": "depth", "truth": "input.truth"})
    results = list(streamer.stream(graph, "score", start_s=1, duration_s=0.1))
    assert len(results) == 3
    return results[-1]


def test_simulated_packets_decode_to_the_truth_and_kde_reaches_farther():
    assert scores("room", "kde").inliers > 0.97
    kde, standard = scores("hall", "kde"), scores("hall", "standard")
    assert kde.inliers > standard.inliers + 0.1
    assert kde.outliers < 0.01


def test_the_true_pose_puts_the_true_depth_on_the_walls():
    graph = streamer.load("kinect-depth", set={"input.motion": 50})
    *_, truth = streamer.stream(graph, "input.truth", duration_s=0.1)
    x, y = lens.pixel_rays(tables.upright_intrinsics(sensor.TYPICAL_INTRINSICS), 424, 512)
    points = np.stack([x, y, np.ones_like(x)], axis=-1) * truth.depth[..., None]
    points = points @ truth.pose[:3, :3].T + truth.pose[:3, 3]
    assert np.linalg.norm(truth.pose[:3, 3]) > 0.3
    assert points.max(axis=(0, 1)) == pytest.approx([2.3, 1.2, 4.0], abs=1e-4)
