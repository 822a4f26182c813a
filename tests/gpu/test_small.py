"""The GPU against the CPU, on inputs that are small enough for the simulator too."""

import sys

import numpy as np
import pytest

import streamer
from helpers import assert_same_saved
from streamer.compute import separable
from streamer.compute.processors import on_gpu, to_host
from streamer.photon import Counts, EdgeDetector, FlowEstimator, sum_frames
from streamer.photon.bad_pixels import Repair
from streamer.photon.block_sums import sum_blocks
from streamer.photon.chains import strong_chains
from streamer.photon.preparation import repair_outliers
from streamer.tof import KinectDecoder, unwrap_kde

SMALL_BANK = {"scales": 2, "orientations": 2, "velocities": [0, 0.5]}


def moving_disc(shape, blocks, seed=0):
    """Counts of 64 planes, with a hot pixel."""
    t, y, x = np.ogrid[:blocks, : shape[0], : shape[1]]
    inside = np.hypot(x - shape[1] / 2 - 0.4 * (t - blocks / 2), y - shape[0] / 2) < shape[0] / 3
    counts = np.random.default_rng(seed).binomial(64, 0.1 + 0.4 * inside).astype(np.uint8)
    counts[:, 1, 2] = 64
    return counts


@pytest.mark.parametrize(
    "apply",
    [
        lambda images: separable.blurred(images, 1.5),
        lambda images: separable.box_mean(images, 5),
        lambda images: separable.binned(images, 2),
        lambda images: separable.shrunk(images, (3, 5)),
        lambda images: separable.enlarged(images, 2, (17, 26)),
        lambda images: separable.highest_nearby(images, 1),
    ],
)
def test_separable_filters_match_opencv(gpu, apply):
    images = np.random.default_rng(0).random((2, 9, 13), np.float32)
    np.testing.assert_allclose(to_host(apply(gpu.put(images))), apply(images), atol=1e-5)


@pytest.mark.parametrize(("planes", "dtype"), [(1, np.uint8), (97, np.uint8), (300, np.uint16)])
def test_block_sums_are_exact(gpu, planes, dtype):
    bits = np.random.default_rng(0).random((planes, 3, 24)) < np.linspace(0, 1, 24)
    total = to_host(sum_frames(gpu.put(np.packbits(bits, axis=2))))
    np.testing.assert_array_equal(total, bits.sum(axis=0, dtype=dtype), strict=True)


def test_blocks_that_are_cut_at_both_ends_are_summed_alike(gpu):
    frames, starts = np.random.default_rng(0).integers(0, 256, (30, 2, 3), "u1"), range(-4, 30, 11)
    found = gpu.get(sum_blocks(gpu.put(frames), "packed", 1, starts))
    np.testing.assert_array_equal(found, sum_blocks(frames, "packed", 1, starts), strict=True)


def test_arrays_of_any_size_and_order_come_back_as_they_went(gpu):
    large = np.random.default_rng(0).random((3, 600, 501), np.float32)
    odd = np.arange(7, dtype=">i2")
    stack = gpu.put(large)
    found = gpu.get([gpu.put(odd), stack[0], stack[1], stack[:, 2], gpu.put(odd[:0]), stack[2]])
    for ours, sent in zip(found, [odd, *large[:2], large[:, 2], odd[:0], large[2]], strict=True):
        assert ours.flags.aligned
        np.testing.assert_array_equal(ours, sent)


def test_a_mask_is_repaired_alike_even_deep_in_a_bad_patch(gpu):
    random = np.random.default_rng(0)
    mask, image = random.random((14, 15)) < 0.3, random.integers(0, 99, (14, 15), np.uint8)
    mask[2:12, 3:13] = True
    repaired = gpu.put(image)
    Repair(mask, gpu).apply(repaired, turn=3)
    Repair(mask).apply(image, turn=3)
    np.testing.assert_array_equal(to_host(repaired), image)


def test_outliers_are_repaired_alike(gpu):
    sums = np.random.default_rng(0).poisson(50, (2, 9, 11)).astype(np.float32)
    sums[:, 0, 0], sums[:, 4, 4:7], sums[:, 8, 5] = 900, 700, 0
    repaired = gpu.put(sums)
    repair_outliers(repaired, repaired[0])
    repair_outliers(sums, sums[0])
    assert 20 < sums.min() < sums.max() < 80
    np.testing.assert_allclose(to_host(repaired), sums, rtol=1e-6)


@pytest.mark.parametrize("density", [0.25, 0.4])
def test_the_same_chains_are_kept(gpu, density):
    shares = np.array([density, 0.08])[:, None, None]
    crests, high = (np.random.default_rng(0).random((2, 30, 41)) < shares).astype(np.uint8)
    expected = strong_chains(crests.copy(), high, 6)
    assert 0 < expected.sum() < crests.sum()
    found = strong_chains(gpu.put(crests), gpu.put(high), 6)
    np.testing.assert_array_equal(to_host(found), expected, strict=True)


def test_edges_match_from_one_window_to_the_next(gpu):
    on_cpu, on_cuda = (
        EdgeDetector(device=device, wavelength=4, **SMALL_BANK) for device in ("cpu", "cuda")
    )
    for seed, threshold in enumerate([None, None, 9.0]):
        counts = moving_disc((14, 17), 6, seed)
        on_cpu.settings.threshold = on_cuda.settings.threshold = threshold
        expected, found = on_cpu.detect(counts, 64), on_cuda.detect(counts, 64)
        assert expected.mask.any()
        np.testing.assert_array_equal(found.mask, expected.mask, strict=True)
        np.testing.assert_allclose(found.strength, expected.strength, atol=2e-3)
        clear = (expected.strength > 0.05) & (expected.coherence > 0.05)
        assert np.abs(np.sin(found.normal - expected.normal))[clear].max() < 0.01


@pytest.mark.parametrize("method", ["phase", "published"])
def test_flow_matches(gpu, method):
    estimators = [FlowEstimator(device=on, method=method, **SMALL_BANK) for on in ("cpu", "cuda")]
    expected, found = (each.estimate(moving_disc((12, 14), 8), 64) for each in estimators)
    assert np.abs(expected.flow).max() > 0.1
    np.testing.assert_allclose(found.flow, expected.flow, atol=2e-3)
    np.testing.assert_allclose(found.reliability, expected.reliability, atol=2e-3)


@pytest.mark.parametrize("frequencies_hz", [[20e6], [60e6, 50e6, 40e6, 70e6]])
def test_kde_unwraps_alike(gpu, frequencies_hz):
    noise = np.random.default_rng(0).normal(0, 0.35, (len(frequencies_hz), 6, 19))
    phases = np.array(frequencies_hz)[:, None, None] * 2.5e-7 + noise
    phases[0, 2, 2] = np.nan
    expected, found = (
        unwrap_kde(phases, frequencies_hz, device=device, radius=2, hypotheses=3, min_confidence=0)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_corner_of_a_kinect_frame_matches_as_the_settings_change(gpu, monkeypatch):
    if simulator := sys.modules.get("cuda_simulator"):
        monkeypatch.setattr(simulator.corner, "rows", 8)
        monkeypatch.setattr(simulator.corner, "columns", 36)
    (raw,) = streamer.stream(streamer.load("kinect-depth"), "input.raw", duration_s=0.01)
    decoders = [KinectDecoder(raw.p0, raw.ir, device=each, radius=2) for each in ("cpu", "cuda")]
    for method in ("kde", "kde", "standard"):
        decoders[0].settings.method = decoders[1].settings.method = method
        expected, found = (np.array(each.decode(raw.packet))[:, :5, :16] for each in decoders)
        assert np.isfinite(expected[0]).mean() > 0.5
        np.testing.assert_allclose(found[:2], expected[:2], atol=1e-3)
        np.testing.assert_allclose(found[2], expected[2], atol=0.05)


@pytest.fixture
def counting(tmp_path):
    bits = np.random.default_rng(0).random((45, 4, 16)) < 0.5
    np.save(tmp_path / "cube.npy", np.packbits(bits, axis=2))
    np.save(tmp_path / "mask.npy", np.eye(4, 16, dtype=bool))
    settings = {"input.rate_hz": 1e4, "counts.bad_pixels": tmp_path / "mask.npy"}
    return streamer.load("spad-counts", tmp_path / "cube.npy", set=settings)


def test_arrays_stay_on_the_gpu_only_for_nodes_that_take_them(gpu, counting):
    seen = {"gpu": [], "host": []}

    class OnGpu(streamer.Node):
        takes_gpu_arrays = True
        window: int = 2

        def process(self, blocks: streamer.Window[Counts]) -> None:
            assert self.device == "cuda"
            assert on_gpu(blocks.counts)
            seen["gpu"].append(to_host(blocks.counts).tolist())

    def on_host(blocks: streamer.Window[Counts], *, window: int = 2) -> None:
        seen["host"].append(blocks.counts.tolist())

    counting.add("gpu", OnGpu, "counts")
    counting.add("host", on_host, "counts")
    streamer.run(counting, device="auto")
    assert len(seen["gpu"]) == 3
    assert seen["gpu"] == seen["host"]


def test_a_graph_saves_and_records_what_it_does_on_the_cpu(gpu, counting, tmp_path):
    streamer.run(counting, save=tmp_path / "cpu")
    recording = {"record": tmp_path / "a.mcap", "record_topics": ["counts"]}
    streamer.run(counting, device="cuda", save=tmp_path / "cuda", **recording)
    assert_same_saved(tmp_path / "cpu", tmp_path / "cuda")
