import numpy as np
import pytest
from scipy import ndimage

import streamer
from streamer.tof import KinectDecoder


def shares(depth, truth):
    """Of missing pixels, of outliers, and of the pixels on thin poles that are right."""
    depth, truth = depth[:, 1:-1], truth[:, 1:-1]
    right = np.abs(depth - truth) < 0.3
    thin = ndimage.grey_closing(truth, (1, 7)) - truth > 1
    assert thin.sum() > 100
    return np.isnan(depth).mean(), (~right & ~np.isnan(depth)).mean(), right[thin].mean()


def assert_pooled_beats_kde(raw, truth):
    kde, pooled = (
        shares(KinectDecoder(raw.p0, raw.ir, method=method).decode(raw.packet).depth, truth)
        for method in ("kde", "pooled")
    )
    assert pooled[0] <= kde[0] / 2
    assert pooled[1] <= kde[1]
    assert pooled[2] >= min(kde[2], 0.95)


def test_pooled_halves_the_missing_pixels_of_the_reference_hall(data):
    (raw,) = streamer.stream(streamer.load("kinect-depth", data("kinect2/hall")), "input.raw")
    truth = np.load(data("kinect2/hall_expected.npz"))["truth_mm"][:, ::-1] / 1000
    assert_pooled_beats_kde(raw, truth)


@pytest.mark.parametrize(("noise", "motion"), [(1.0, 40), (1.3, 70), (2.0, 25)])
def test_pooled_halves_the_missing_pixels_from_other_places_and_in_other_light(noise, motion):
    settings = {"scene": "hall", "seed": 11, "noise": noise, "motion": motion}
    graph = streamer.load("kinect-depth", set={f"input.{k}": v for k, v in settings.items()})
    *_, raw = streamer.stream(graph, "input.raw", duration_s=0.1)
    *_, truth = streamer.stream(graph, "input.truth", duration_s=0.1)
    assert_pooled_beats_kde(raw, truth.depth)
