from collections.abc import Iterator

import cv2
import numpy as np
import pytest

import streamer
from score_interpolation import METHODS, clip, scored
from streamer import UsageError
from streamer.events import FrameInterpolator, Synced, voxel_grid
from streamer.events.columns import NO_EVENTS
from streamer.events.interpolation import planes as at
from streamer.events.interpolation.flows import Matcher
from streamer.events.interpolation.keys import KeyPair

SMALL = {"width": 125, "height": 93, "frame_width": 125, "frame_height": 93}


@pytest.fixture(scope="module")
def interpolators():
    return FrameInterpolator(method="blend"), FrameInterpolator()


@pytest.fixture(scope="module")
def moving():
    return clip(30, 16)


def middle(interpolator, images, times_us, events):
    return next(interpolator.between(images, times_us[[0, -1]], events, [0.5]))


def test_swerving_motion_is_2_db_over_frame_flow_and_event_integration(interpolators):
    tables = [scored(interpolators, *clip(seed, reach))[0] for seed, reach in [(31, 10), (32, 30)]]
    psnr = dict(zip(METHODS, np.mean(tables, axis=(0, 2))[:, 0], strict=True))
    assert psnr["learned"] > max(psnr["frame flow"], psnr["event integration"]) + 2
    assert psnr["learned"] > psnr["blend"] > psnr["event integration"]


def test_the_networks_inputs_are_what_their_names_say(moving):
    frames, times_us, events = moving
    keys = np.float32([frames[0], frames[-1]]) / 255
    exposures = ((0, 0), (int(times_us[-1]),) * 2)
    planes = KeyPair(keys, exposures, events, (Matcher(), Matcher())).planes(0.25)
    later = voxel_grid(*events, keys[0].shape, window_us=(times_us[2], times_us[-1]))
    assert np.sum(planes[at.VOXELS][5:] * later) / np.sum(later**2) == pytest.approx(0.25, abs=0.04)
    earlier = voxel_grid(*events, keys[0].shape, window_us=(1, times_us[2] + 1))
    assert np.corrcoef(planes[at.VOXELS][:5].ravel(), -earlier[::-1].ravel())[0, 1] > 0.999
    unmoved = np.abs(keys[0] - frames[2] / 255).mean()
    assert np.abs(planes[at.INTEGRATED][0] - frames[2] / 255).mean() < unmoved
    grid = np.indices(keys[0].shape, np.float32)[::-1]
    for flows, warps in [(at.EVENT_FLOW, at.BY_EVENT_FLOW), (at.FRAME_FLOW, at.BY_FRAME_FLOW)]:
        again = cv2.remap(keys[1], *(grid + planes[flows][2:]), 1, borderMode=cv2.BORDER_REPLICATE)
        np.testing.assert_allclose(planes[warps][1], again, atol=1e-4)


@pytest.mark.parametrize("method", [0, 1])
def test_colour_and_any_bit_depth_come_out_in_the_inputs_range(interpolators, moving, method):
    frames, times_us, events = moving
    grey = middle(interpolators[method], (frames[0], frames[-1]), times_us, events).image
    for made, most in [
        (lambda e: e.astype("u2") * 16, 16),
        (lambda e: e / np.float32(255), 1 / 255),
    ]:
        image = middle(
            interpolators[method], (made(frames[0]), made(frames[-1])), times_us, events
        ).image
        assert image.dtype == made(grey).dtype
        assert np.abs(image / most - grey).mean() < 0.4
    tinted = [np.uint8(each[..., None] * [1.0, 0.8, 0.4]) for each in frames]
    image = middle(interpolators[method], (tinted[0], tinted[-1]), times_us, events).image
    errors = np.abs(image.astype(int) - tinted[4]).mean(axis=(0, 1))
    assert errors.max() < 1.5 * np.abs(grey.astype(int) - frames[4]).mean()


def test_with_no_events_it_falls_back_to_flow_between_the_frames(interpolators, moving):
    first = moving[0][0]
    found = middle(interpolators[1], (first, np.roll(first, 6, 1)), moving[1], NO_EVENTS)
    assert found.attention.tolist() == [0, 1, 0]
    assert np.abs(found.image.astype(int) - np.roll(first, 3, 1))[:, 20:-20].mean() < 1


@pytest.mark.parametrize("shape", [(1, 1), (5, 70), (37, 51, 3), (20, 20, 4)])
def test_any_size_works(interpolators, shape):
    image, event = np.full(shape, 99, np.uint8), [[5], [0], [0], [1]]
    for each in interpolators:
        np.testing.assert_array_equal(
            middle(each, (image, image), np.array([0, 10]), event).image, image
        )


def test_the_graph_gives_evenly_spaced_frames_with_the_keys_unchanged():
    graph = streamer.load("event-interpolate", set={f"*.{k}": v for k, v in SMALL.items()})
    keys = list(streamer.stream(graph, "align", duration_s=0.15))
    video = list(streamer.stream(graph.set("video.factor", 3), duration_s=0.15))
    assert [e.key for e in video] == [True, False, False] * (len(keys) - 1) + [True]
    assert [e.image.tobytes() for e in video[::3]] == [e.image.tobytes() for e in keys]
    assert np.ptp(np.diff([each.t_ns for each in video])) < 20_000
    assert sum(video[1].attention) == pytest.approx(1)


def test_a_gap_is_left_unfilled_and_a_lost_key_frame_is_marked(caplog):
    def source() -> Iterator[Synced]:
        for number in (0, 1, 2, 4, 5, 6):
            t_us = 1000 * number
            yield Synced(
                np.zeros((20, 20), "u1"), np.array([t_us, t_us]), *NO_EVENTS, 0, False, number, 0,
                20, 20, None, "", t_ns=1000 * t_us, gap=number == 6,
            )  # fmt: skip

    graph = streamer.Graph()
    graph.add("video", "events.interpolate", graph.add("source", source), factor=2)
    video = [(each.t_ns // 1000, each.gap) for each in streamer.stream(graph)]
    assert [t for t, _ in video] == [0, 500, 1000, 1500, 2000, 3000, 4000, 4500, 5000, 6000]
    assert [t for t, gap in video if gap] == [3000, 6000]
    assert "key frame is missing" in caplog.text
    assert "no frames are made" in caplog.text


def test_events_and_frames_of_different_sizes_ask_for_alignment():
    with pytest.raises(UsageError, match=r"800×600 and the events 640×480.*align\.calibration"):
        streamer.run(streamer.load("event-interpolate"), duration_s=0.1)


def test_record_calibrate_train_and_make_a_slow_motion_video(cli, tmp_path):
    take, rig, model, video = (tmp_path / e for e in ("t.mcap", "rig.json", "m.onnx", "slow.mp4"))
    sizes = {"width": 320, "height": 240, "frame_width": 400, "frame_height": 300, "scene": "plane"}
    sets = [f"--set=*.{name}={value}" for name, value in sizes.items()]
    assert cli("record", "events=sim", "frames=sim", *sets, "--duration", 1, "--out", take)[0] == 0
    assert cli("calibrate", "homography", take, "--out", rig)[0] == 0
    aligned = (take, "--set", f"align.calibration={rig}")
    status, output, _ = cli(
        "train", "event-interpolator", *aligned, "--out", model, "--minutes", 0.01
    )
    assert (status, "held-out" in output) == (0, True)
    slow = ("--set=video.factor=8", f"--set=video.model={model}", "--video", video, "--fps", 30)
    assert cli("run", "event-interpolate", *aligned, *slow, "--duration", 0.16)[0] == 0
    capture = cv2.VideoCapture(str(video))
    frames = np.array([capture.retrieve()[1][..., 0] for _ in iter(capture.grab, False)], float)
    assert len(frames) == 4 * 8 + 1
    steps = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2))
    assert steps.max() < 0.5 * np.abs(frames[8::8] - frames[:-8:8]).mean()
