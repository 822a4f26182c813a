import json

import numpy as np
import pytest

import kinect_twin as twin
import streamer
from streamer.tof import KinectDecoder
from streamer.tof.kinect2 import sensor, tables
from streamer.tof.lens import pixel_rays
from streamer_drivers.kinect2.modulator import Modulator, simulated_p0

SKEWED = sensor.TYPICAL_INTRINSICS | {"cx": 261.3, "fy": 362.0, "p1": 0.004, "p2": -0.007}


def agreement(depth_m, mirrored_mm):
    """Where the two are within 1 mm, counting an unknown pixel as equal only to another."""
    return np.abs(1000 * np.nan_to_num(depth_m[:, ::-1]) - mirrored_mm) <= 1


@pytest.mark.parametrize("scene", ["room", "hall"])
@pytest.mark.parametrize("method", ["kde", "standard"])
def test_depth_matches_libfreenect2(data, scene, method):
    expected = np.load(data(f"kinect2/{scene}_expected.npz"))
    graph = streamer.load("kinect-depth", data(f"kinect2/{scene}"), set={"depth.method": method})
    (depth,) = streamer.stream(graph)
    near_saturation = sum(moved for *_, moved in twin.shifts(expected["ir"] >= 65535, 7)) > 0
    assert agreement(depth.depth, expected[f"{method}_mm"])[~near_saturation].mean() >= 0.998
    np.testing.assert_allclose(depth.ir[:, ::-1], expected["ir"], atol=0.05)
    assert (depth.t_ns, depth.depth.dtype) == (0, np.float32)
    factory = json.loads(data(f"kinect2/{scene}/calibration.json").read_text())["ir"]
    assert depth.intrinsics["cx"] == pytest.approx(511.5 - factory["cx"])


@pytest.fixture(scope="module")
def hall():
    """A simulated hall with a saturating reflector, and the twin's view of it."""
    graph = streamer.load("kinect-depth", set={"input.scene": "hall", "input.seed": 5})
    (raw,) = streamer.stream(graph, "input.raw", duration_s=0.01)
    phasors, ir = twin.phasors(raw.packet, raw.p0)
    assert (ir == 65535).sum() > 100
    return raw, phasors, ir, *twin.bilateral(phasors)


def test_the_standard_method_matches_its_twin(hall):
    raw, _, ir, filtered, edge_ok = hall
    images = KinectDecoder(raw.p0, SKEWED, method="standard").decode(raw.packet)
    assert agreement(images.depth, twin.standard(filtered, edge_ok, SKEWED)).mean() > 0.999
    np.testing.assert_allclose(images.ir[:, ::-1], ir, atol=0.05)
    np.testing.assert_array_equal(images.confidence, np.isfinite(images.depth))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"radius": 2, "hypotheses": 3, "kernel_scale": 0.4, "max_m": 9.0},
        {"radius": 3, "hypotheses": 1, "unwrapping_scale": 5.0, "phase_scale": 0.5},
    ],
)
def test_kde_matches_its_twin(hall, settings):
    raw, phasors, ir, filtered, _ = hall
    saturated = (ir == 65535) & (phasors == 0).any(axis=0)
    images = KinectDecoder(raw.p0, SKEWED, **settings).decode(raw.packet.tobytes())
    depth_mm, confidence = twin.kde(filtered, saturated, SKEWED, **settings)
    assert agreement(images.depth, depth_mm).mean() > 0.9995
    assert np.percentile(np.abs(images.confidence[:, ::-1] - confidence), 99.5) < 1e-3


def test_a_saturated_reflector_gets_no_wrong_depth(hall):
    raw, _, ir, *_ = hall
    depth = KinectDecoder(raw.p0, raw.ir).decode(raw.packet).depth
    reflector = depth[:, ::-1][ir == 65535]
    assert np.isnan(reflector).mean() > 0.9
    assert not (np.abs(reflector - 3.98) > 0.05).any()


def test_the_bilateral_filter_can_be_switched_off(hall):
    raw, phasors, *_ = hall
    decoder = KinectDecoder(raw.p0, SKEWED, method="standard", bilateral_filter=False)
    expected = twin.standard(phasors, True, SKEWED)
    assert agreement(decoder.decode(raw.packet).depth, expected).mean() > 0.999


def test_the_nearer_side_of_a_slanted_wall_is_on_the_right_side():
    p0 = simulated_p0(1)
    wall = np.tile(np.linspace(1, 16, 512, dtype=np.float32), (424, 1))
    packet = Modulator(p0, SKEWED, noise=0, seed=0).packet(wall, np.full_like(wall, 20_000), 0)
    depth = KinectDecoder(p0, SKEWED, bilateral_filter=False).decode(packet).depth
    assert np.abs(depth - wall)[150:270, 5:330].max() < 0.002


def test_rays_project_back_to_their_pixels_under_opencvs_model():
    k = tables.upright_intrinsics(SKEWED)
    x, y = pixel_rays(k, 424, 512).astype(float)
    q = x * x + y * y
    radial = 1 + k["k1"] * q + k["k2"] * q**2 + k["k3"] * q**3
    u = k["fx"] * (x * radial + 2 * k["p1"] * x * y + k["p2"] * (q + 2 * x * x)) + k["cx"]
    assert np.abs(u - np.arange(512)).max() < 1e-3


@pytest.mark.parametrize("method", ["kde", "standard", "pooled"])
@pytest.mark.parametrize("fill", ["dark", "saturated"])
def test_a_blank_packet_has_no_depth(method, fill):
    p0, ones = simulated_p0(0), np.ones((424, 512), np.float32)
    modulator = Modulator(p0, SKEWED, noise=0, seed=0)
    packet = modulator.packet(ones, ones * (0 if fill == "dark" else 1e8), 0)
    images = KinectDecoder(p0, SKEWED, method=method).decode(packet)
    assert np.isnan(images.depth).all()
    assert np.isfinite(images.confidence).all()


def test_the_method_can_change_while_running():
    stream = streamer.stream(streamer.load("kinect-depth"), duration_s=5)
    with pytest.raises(streamer.UsageError, match="less than max_m"):
        stream.set("depth.min_m", 30)
    for depth in stream:
        stream.set("depth.method", "standard")
        if np.isin(depth.confidence, [0, 1]).all():
            break
    assert 0 < depth.t_ns < 4e9
