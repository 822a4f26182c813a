"""The GPU against the CPU at the sensors' own sizes, with the tolerances of the CPU's tests."""

import numpy as np
import pytest

import streamer
from photon_clips import clip, end_point_error, f_measure
from streamer.compute.processors import on_gpu, to_host
from streamer.photon import EdgeDetector, FlowEstimator, sum_frames
from streamer.photon.layouts import LAYOUTS
from streamer.tof import KinectDecoder

pytestmark = pytest.mark.usefixtures("gpu")
DEVICES = ("cpu", "cuda")


def assert_same_depth(found, expected):
    within_1_mm = np.abs(np.nan_to_num(found.depth) - np.nan_to_num(expected.depth)) <= 1e-3
    assert np.isfinite(expected.depth).mean() > 0.1
    assert within_1_mm.mean() > 0.9995
    assert np.percentile(np.abs(found.confidence - expected.confidence), 99.5) < 1e-3
    np.testing.assert_allclose(found.ir, expected.ir, atol=0.05)


def assert_same_edges(found, expected, pixels_per_block=1.0):
    assert expected.mask.any()
    assert (found.wavelength, found.threshold) == pytest.approx(
        (expected.wavelength, expected.threshold), rel=1e-5
    )
    assert (found.mask != expected.mask).sum() < 0.01 * expected.mask.sum()
    np.testing.assert_allclose(found.strength, expected.strength, atol=2e-3)
    turn = found.normal - expected.normal
    differences = [
        np.sin(turn),
        (found.normal_velocity * np.sign(np.cos(turn)) - expected.normal_velocity)
        * pixels_per_block,
        found.coherence - expected.coherence,
    ]
    for difference in differences:
        assert np.percentile(np.abs(difference[expected.strength > 0.05]), 99) < 0.03


@pytest.mark.parametrize("scene", ["room", "hall"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": "standard"},
        {"method": "pooled"},
        {"radius": 2, "hypotheses": 3, "kernel_scale": 0.4, "bilateral_filter": False},
    ],
)
def test_the_kinect_graph_gives_the_same_depth(scene, settings):
    named = {f"depth.{name}": value for name, value in settings.items()}
    graph = streamer.load("kinect-depth", set=named | {"input.scene": scene})
    expected, found = (list(streamer.stream(graph, duration_s=0.1, device=d)) for d in DEVICES)
    assert len(found) == 3
    for pair in zip(found, expected, strict=True):
        assert_same_depth(*pair)


def test_a_decoder_follows_a_new_calibration_and_leaves_earlier_images_alone():
    graphs = (streamer.load("kinect-depth", set={"input.seed": seed}) for seed in (1, 2))
    raws = [raw for each in graphs for raw in streamer.stream(each, "input.raw", duration_s=0.01)]
    calibrations = [(raws[0].p0, raws[0].ir), (raws[1].p0, raws[1].ir | {"fx": 300.0})]
    decoder, kept = KinectDecoder(*calibrations[0], device="cuda"), []
    for raw, calibration in zip(raws, calibrations, strict=True):
        decoder.calibrate(*calibration)
        kept.append(decoder.decode(raw.packet, keep_on_gpu=True))
    for raw, calibration, images in zip(raws, calibrations, kept, strict=True):
        assert all(map(on_gpu, images))
        expected = KinectDecoder(*calibration).decode(raw.packet)
        assert_same_depth(images._make(map(to_host, images)), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_sums_exactly(gpu, layout):
    shape = (300, *(LAYOUTS[layout].frame_shape or (50, 30)))
    frames = np.random.default_rng(0).integers(0, 2 if layout == "unpacked" else 256, shape, "u1")
    found = to_host(sum_frames(gpu.put(frames), layout))
    np.testing.assert_array_equal(found, sum_frames(frames, layout), strict=True)


@pytest.mark.parametrize(
    ("photons", "shape", "block"),
    [(1, (512, 512), 32), (0.1, (256, 512), 32), (20, (252, 328), 300)],
)
def test_edges_are_the_same(photons, shape, block):
    shapes = clip("shapes", 96, photons, seed=200, shape=shape, block=block, hot=0.04)
    counts = shapes.counts[:, 1:]  # An odd height.
    detectors = [EdgeDetector(device=each) for each in DEVICES]
    for window in (counts, counts[::-1], counts[:, ::-1]):  # Plain, recorded, then replayed.
        expected, found = (each.detect(window, block) for each in detectors)
        assert_same_edges(found, expected)
        assert f_measure(found.mask, expected.mask, tolerance=1) > 0.995


@pytest.mark.parametrize("kind", ["rotate", "occlude", "flat"])
@pytest.mark.parametrize("method", ["phase", "published"])
def test_flow_is_the_same(kind, method):
    estimators = [FlowEstimator(device=each, method=method) for each in DEVICES]
    for seed in (202, 203, 204):
        counts = clip(kind, 32, 1, seed=seed, hot=0.04).counts
        expected, found = (each.estimate(counts, 32) for each in estimators)
        assert end_point_error(found.flow, expected.flow) < 1e-3
        assert np.abs(found.reliability - expected.reliability).mean() < 1e-3


def test_edges_and_flow_in_one_graph_are_the_same():
    settings = {"input.scene": "shapes", "input.hot_pixels": 0.02, "counts.crop": True}
    graph = streamer.load("spad-motion", set=settings | {"edges.stride": 8})

    def outputs(topic):
        runs = (list(streamer.stream(graph, topic, duration_s=0.15, device=d)) for d in DEVICES)
        pairs = list(zip(*runs, strict=True))
        assert len(pairs) > 3
        assert all(expected.t_ns == found.t_ns for expected, found in pairs)
        return pairs

    for expected, found in outputs("edges"):
        assert_same_edges(found, expected, pixels_per_block=1e-3)
    for expected, found in outputs("flow"):
        assert end_point_error(found.flow, expected.flow) < 1  # Pixels a second, of 300.
