import numpy as np
import pytest

import streamer
from itof_taps import FREQUENCY_HZ, RANGE_M, ramp, taps_of, wrapped
from streamer import UsageError
from streamer.tof import ItofDecoder, demodulate
from streamer.tof.itof.decoder import noisy_phasors
from streamer.tof.itof.messages import Taps


@pytest.mark.parametrize(
    "degrees",
    [[0, 90, 180, 270], [0, 180, 90, 270], [0, 120, 240], [10, 50, 170, 200, 300], [270, 0]],
)
def test_any_number_and_order_of_taps_gives_the_phase(degrees):
    phase = np.random.default_rng(0).uniform(0, 2 * np.pi, (21, 37))
    taps = taps_of(phase, 500, degrees, offset=900 * (len(degrees) > 2)).astype(np.float32)
    amplitude, found = demodulate(taps, degrees)
    assert np.abs(wrapped(found - phase)).max() < 1e-5
    np.testing.assert_allclose(amplitude, 500, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["i2", "u2", ">u2", "i4", "u4", "f4", "f8", "u1"])
def test_whole_numbers_of_any_type_give_the_phase_of_the_dft(dtype):
    taps = np.random.default_rng(1).integers(3, 250, (4, 40, 50)).astype(dtype)
    taps[:, 0, 0] = 7
    exact = np.fft.fft(taps.astype(float), axis=0)[1].conj() / 2
    amplitude, phase = demodulate(taps)
    assert np.abs(wrapped(phase - np.angle(exact))).max() < 1e-5
    assert 0 <= phase.min() <= phase.max() < 2 * np.pi
    np.testing.assert_allclose(amplitude, np.abs(exact), rtol=1e-6)


@pytest.mark.parametrize("degrees", [[0, 90, 180, 270], [0, 120, 240]])
@pytest.mark.parametrize("denoise", ["none", "filter"])
def test_clean_relief_is_taken_for_neither_noise_nor_darkness(degrees, denoise):
    phase = np.random.default_rng(0).uniform(0.1, 6.2, (48, 64))
    images = ItofDecoder(denoise=denoise).decode(taps_of(phase, 500, degrees), 20e6, degrees)
    np.testing.assert_allclose(images.depth, phase / (2 * np.pi) * RANGE_M, atol=1e-3)


@pytest.mark.parametrize(
    ("taps", "degrees", "frequencies", "words"),
    [
        (3, [0, 90, 180, 270], 20e6, r"\[0.0, 120.0, 240.0\]"),
        (4, [0, 180, 0, 180], 20e6, "cannot tell the phase"),
        (4, [0, 90, 180, 270], [1e7, 2e7, 3e7], "cannot be shared"),
        (2, [0, 90], 20e6, "signed"),
    ],
)
def test_taps_that_cannot_give_a_phase_are_refused(taps, degrees, frequencies, words):
    with pytest.raises(UsageError, match=words):
        ItofDecoder().decode(np.ones((taps, 8, 8), np.uint16), frequencies, degrees)


@pytest.mark.parametrize("denoise", ["none", "filter"])
@pytest.mark.parametrize("high", [4095, 65520, 65535])
def test_saturated_and_dark_pixels_are_nan_and_spoil_no_neighbour(denoise, high):
    amplitude = np.full((96, 128), 600.0)
    amplitude[:, 80:] = 0
    taps = taps_of(np.full_like(amplitude, 2.0), amplitude, sigma=5).astype(np.uint16)
    taps[1, 30:40, 30:40] = high
    images = ItofDecoder(denoise=denoise).decode(taps, FREQUENCY_HZ)
    assert np.isnan(images.amplitude).sum() == np.isnan(images.depth[:, :80]).sum() == 100
    assert np.isnan(images.depth[:, 80:]).mean() > 0.93
    assert np.nanmax(np.abs(images.phase[:, :80] - 2)) < 0.03


def test_a_phase_wrap_does_not_smear():
    phase = ramp(-0.4, 0.4)
    images = ItofDecoder().decode(taps_of(phase, 50, sigma=10), FREQUENCY_HZ)
    assert np.abs(wrapped(images.phase - phase)).max() < 0.15
    assert not ((images.depth > 1) & (images.depth < RANGE_M - 1)).any()


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("frequencies", [[80e6, 100e6], [80e6, 16e6, 120e6]])
def test_several_frequencies_unwrap_to_their_common_range(frequencies, interleaved):
    range_m = ramp(0.5, 7.0, (64, 256))
    phases = [2 * np.pi * range_m / RANGE_M * each / FREQUENCY_HZ for each in frequencies]
    taps = np.concatenate([taps_of(each, 80, sigma=8, seed=n) for n, each in enumerate(phases)])
    each_hz, degrees = np.repeat(frequencies, 4), np.tile([0, 90, 180, 270], len(frequencies))
    order = np.argsort(degrees, kind="stable") if interleaved else np.arange(len(taps))
    images = ItofDecoder().decode(taps[order], each_hz[order].tolist(), degrees[order].tolist())
    assert (np.abs(images.depth - range_m) < 0.05).mean() > 0.999
    assert images.phase.shape == (len(frequencies), 64, 256)


def test_intrinsics_turn_range_into_depth_along_the_axis():
    graph = streamer.load("itof-depth", set={"input.scene": "wall", "input.distance_m": 3})
    (truth,) = streamer.stream(graph, "input.truth", duration_s=0.01)
    (along_ray,) = streamer.stream(graph, duration_s=0.01)
    (along_axis,) = streamer.stream(
        graph.set("depth.intrinsics", truth.intrinsics), duration_s=0.01
    )
    assert np.abs(along_ray.depth - truth.range).mean() < 0.004
    assert np.abs(along_axis.depth - 3).mean() < 0.004
    assert (along_ray.intrinsics, along_axis.intrinsics) == (None, truth.intrinsics)


@pytest.mark.parametrize("degrees", [[0, 90, 180, 270], [0, 120, 240]])
def test_the_noise_estimate_follows_shot_noise_and_a_patch_of_sunlight(degrees):
    amplitude = ramp(20, 2000, (256, 320))
    variance = 9 + amplitude
    variance[:96] *= 6
    taps = taps_of(amplitude / 900, amplitude, degrees, sigma=np.sqrt(variance))
    _, noise = noisy_phasors(Taps(taps, [2e7] * len(taps), degrees))
    ratio = noise.variance / (variance * 2 / len(taps))
    assert 0.55 < np.median(ratio[:64]) < 1.2
    assert 0.8 < np.median(ratio[128:]) < 1.5


def test_averaging_lowers_the_noise_by_the_root_of_the_cycles_and_keeps_saturation(tmp_path):
    taps = np.array([taps_of(np.zeros((64, 64)), 200, sigma=10, seed=n) for n in range(17)])
    taps[3, 2, 5, 5] = 4095
    np.save(tmp_path / "a.npy", taps.astype(np.uint16))
    settings = {"input.frequency_hz": FREQUENCY_HZ, "average.window": 16}
    first, _ = streamer.stream(streamer.load("itof-average", tmp_path / "a.npy", set=settings))
    assert np.nanstd(wrapped(first.phase)) == pytest.approx(10 / 200 / 2**0.5 / 4, rel=0.06)
    assert np.argwhere(np.isnan(first.depth)).tolist() == [[5, 5]]
    assert first.t_ns == 250_000_000


@pytest.mark.parametrize("shape", [(1, 1), (2, 17), (33, 3)])
def test_tiny_images_decode(shape):
    images = ItofDecoder().decode(taps_of(np.ones(shape), 100), FREQUENCY_HZ)
    np.testing.assert_allclose(images.phase, np.ones(shape), atol=1e-4)


def test_a_mean_keeps_its_cameras_lens_and_mount():
    graph = streamer.load("itof-average", set={"input.mount": [1, 2, 3, 0, 0, 0]})
    one, mean = (next(iter(streamer.stream(graph, each))) for each in ("input.taps", "average"))
    assert (mean.intrinsics, mean.mount) == (one.intrinsics, one.mount)
    assert one.intrinsics
    assert one.mount
