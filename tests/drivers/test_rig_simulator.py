import itertools

import cv2
import numpy as np
import pytest

import streamer
from rig_truth import same_points
from streamer.core.parameters import parameters_of
from streamer.events.alignment.warps import demosaiced
from streamer.events.frames import FrameInput
from streamer_drivers.events.rig_setup import Rig
from streamer_drivers.events.simulator import EventSimulator
from streamer_drivers.frames.simulator import FrameSimulator

SMALL = {"width": 64, "height": 48, "frame_width": 90, "frame_height": 60}
FAULTY = SMALL | {"frame_hz": 163, "drift_ppm": 100, "polarity": "low", "other_channel": True}
FAULTY |= dict.fromkeys(["lost_frames", "lost_pulses", "lost_edges", "glitches"], 0.2)


def frames(count, **parameters):
    node = FrameInput(**parameters)
    node.open()
    return list(itertools.islice(filter(None, node.driver.read()), count))


def edges(**parameters):
    graph = streamer.load("events", set={f"input.{k}": v for k, v in parameters.items()})
    packets = streamer.stream(graph, "triggers", duration_s=0.5)
    return [edge for each in packets for edge in zip(each.t, each.id, each.value, strict=True)]


def test_both_cameras_take_the_same_parameters():
    assert parameters_of(EventSimulator) == parameters_of(FrameSimulator)


def test_the_event_camera_records_the_rigs_edges():
    exposures = itertools.islice(Rig(**FAULTY).exposures(), 90)
    expected = [edge for each in exposures for edge in each.edges if edge[0] < 500_000]
    assert edges(**FAULTY) == expected
    assert edges(**FAULTY, wired=False) == []


def test_frames_have_their_own_clock_and_keep_their_numbers():
    kept = (each for each in Rig(**FAULTY).exposures() if each.frame_us is not None)
    expected = [(each.number, 1000 * each.frame_us) for each in itertools.islice(kept, 30)]
    assert [(each.index, each.t_ns) for each in frames(30, **FAULTY)] == expected
    assert expected[-1][0] > 29


@pytest.mark.parametrize("scene", ["discs", "plane"])
def test_both_cameras_see_one_scene_where_the_true_calibration_says(scene):
    rig = Rig(scene=scene, seed=3, distance_m=1.0)
    seen = []
    for camera, points in zip(["events", "frames"], same_points(rig, 1.0), strict=True):
        view = rig.view(camera)
        levels = np.empty(view.size[::-1], np.float32)
        view.render(0.3, levels)
        where = points[None].astype(np.float32)
        seen.append(cv2.remap(levels, where, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
    assert seen[0].std() > 0.2
    assert np.abs(seen[0] - seen[1]).mean() < 0.015


def test_a_mosaic_holds_the_colour_picture():
    (raw,), (colour,) = (frames(1, frame_format=each) for each in ("bayer", "rgb"))
    assert (raw.image.shape, colour.image.shape, colour.bayer) == ((600, 800), (600, 800, 3), None)
    assert np.abs(demosaiced(raw.image, raw.bayer)[..., :3].astype(int) - colour.image).mean() < 1
