import itertools

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from streamer.photon import EdgeDetector, FlowEstimator, sum_frames
from streamer.photon.bank import FilterBank
from streamer.photon.congruency import describe_edges
from streamer.photon.settings import BankSettings
from streamer.photon.temporal import weighted_sums
from streamer_drivers.photon.sensor_model import BinaryPixels

INSIDE = np.s_[24:-24, 24:-24]


@pytest.mark.parametrize(("rows", "shape"), [(1, (1, 1)), (5, (7, 9)), (17, (33, 50))])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_weighted_sums_match_numpy(rows, shape, dtype):
    random = np.random.default_rng(0)
    window, taps = (
        random.integers(0, 255, (11, *shape)).astype(dtype),
        random.normal(size=(rows, 11)),
    )
    out = weighted_sums(window, taps, np.empty((rows, *shape), np.float32))
    np.testing.assert_allclose(out, np.tensordot(taps, window, 1), atol=1e-3)


def test_streaming_edges_match_the_authors_code(data):
    reference = np.load(data("photon/tpc_reference.npz"))
    edges = EdgeDetector(wavelength=4).detect(reference["counts"][1:], 32)  # Centred on block 24.
    strength = reference["strength"][INSIDE]
    assert np.corrcoef(edges.strength[INSIDE].ravel(), strength.ravel())[0, 1] > 0.99
    assert edges.strength[INSIDE].sum() == pytest.approx(strength.sum(), rel=0.02)
    turn = (edges.normal - np.radians(reference["normal_degrees"].astype(float)))[INSIDE]
    velocity = edges.normal_velocity[INSIDE] * np.sign(np.cos(turn))
    differences = [
        np.sin(turn),
        velocity - reference["normal_velocity"][INSIDE],
        (edges.coherence - reference["coherence"])[INSIDE],
    ]
    for difference in differences:
        # Not all: the authors' eigenvector is arbitrary where the tensor has exact zeros.
        assert np.percentile(np.abs(difference[strength > 0.05]), 70) < 0.03


def test_the_eigenvectors_match_numpy_even_for_one_or_two_directions():
    random = np.random.default_rng(0)
    angle, v = random.integers(0, 3, (2, 3, 999)) * np.array([np.pi / 3, 0.5])[:, None, None]
    u = np.array([np.cos(angle), np.sin(angle), -v]) * random.choice([0, 0.3, 0.7, 1], (3, 999))
    tensors = np.einsum("idn,jdn->nij", u, u)
    parts = tensors[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]].T[:, None].astype("f4", order="C")
    out = np.empty((4, 1, 999), np.float32)
    describe_edges(parts, 99.0, out, 0, 1)
    strength, normal, speed, coherence = out[:, 0]
    values, vectors = np.linalg.eigh(tensors)
    np.testing.assert_allclose(strength, values[:, 2], atol=2e-3)
    ours = np.array([np.cos(normal), np.sin(normal), -speed]) / np.hypot(1, speed)
    assert np.abs((ours.T * vectors[:, :, 2]).sum(axis=1))[coherence > 0.05].min() > 0.999


def test_the_published_flow_matches_the_authors_code(data):
    reference = np.load(data("photon/tpc_reference.npz"))
    flow, reliability = FlowEstimator(method="published").estimate(reference["counts"][1:], 32)
    trusted = reference["reliability"][INSIDE] > 0.5
    assert np.mean((reliability[INSIDE] > 0.5) == trusted) > 0.97
    assert np.median(np.linalg.norm(flow - reference["flow"], axis=-1)[INSIDE][trusted]) < 0.01


def plain_strength(counts, block, wavelength, orientations, velocities):
    """TPC at the centre of a clip, by one circular FFT of it all."""
    mean = counts / block
    share = gaussian_filter(mean, 10, mode="reflect")[len(mean) // 2]
    sigma = np.sqrt(share * (1 - share) / block)
    ft, fy, fx = np.meshgrid(*map(np.fft.fftfreq, mean.shape), indexing="ij", sparse=True)
    radius, spectrum, tensor = np.hypot(fx, fy), np.fft.fftn(mean), 0

    def gabor(u):
        return (u > 0) * np.exp(-(np.log(np.abs(u) + 1e-30) ** 2) / (2 * np.log(0.55) ** 2))

    directions = list(itertools.product(np.arange(orientations) * np.pi / orientations, velocities))
    for angle, v in directions:
        off = np.abs(np.angle(np.exp(1j * (np.arctan2(fy, fx) - angle))))
        fan = np.cos(np.pi / 2 * np.minimum(1, off * orientations / np.pi)) ** 2 / (
            1 + (radius / 0.45) ** 30
        )
        responses, noise = [], 0
        for f in 1 / (wavelength * 2.1 ** np.arange(2)):
            still = np.exp(-(ft**2) / (2 * (f * max(velocities) / 2) ** 2))
            gain = gabor(radius / f) * fan * (gabor(ft / (-v * f)) if v else still)
            responses.append(np.fft.ifftn(spectrum * gain)[len(mean) // 2])
            noise += sigma * np.sqrt(np.mean(gain**2) / 2)
        sizes, energy = np.abs(responses), np.abs(sum(responses))
        pc = 1 - np.exp(-np.maximum(0, energy / noise - 2))
        pc *= np.maximum(0, 1 - 1.5 * np.arccos(np.minimum(1, energy / sizes.sum(axis=0))))
        pc /= 1 + np.exp(10 * (0.5 - (sizes.sum(axis=0) / sizes.max(axis=0) - 1)))
        u = np.array([np.cos(angle), np.sin(angle), -v]) / np.hypot(1, v)
        tensor = tensor + pc[..., None, None] ** 2 * np.outer(u, u) * 3 / len(directions)
    return np.linalg.eigvalsh(tensor)[..., -1]


def test_another_bank_matches_its_twin():
    t, y, x = np.ogrid[-15:16, -48:48, -48:48]
    counts = np.random.default_rng(0).binomial(64, 0.1 + 0.2 * (np.hypot(x - 0.5 * t, y) < 15))
    detector = EdgeDetector(
        wavelength=5, scales=2, orientations=4, velocities=[0, 0.5], repair=False
    )
    expected = plain_strength(counts, 64, 5, 4, [-0.5, 0, 0.5])
    assert expected.max() > 0.2
    assert np.abs(detector.detect(counts, 64).strength - expected)[INSIDE].max() < 0.02


@pytest.mark.parametrize("wavelength", [4, 8])
def test_z_scores_are_rayleigh_on_a_flat_scene(wavelength):
    counts = np.random.default_rng(0).binomial(32, 0.3, (48, 256, 256)).astype(np.uint8)
    bank, shares = FilterBank(counts.shape, wavelength, BankSettings()), []

    def use(_, responses):
        inner = responses.parts.view(np.complex64)[0, responses.margin :, responses.margin :]
        z = np.abs(inner[: bank.shape[0], : bank.shape[1]]) / responses.noise / responses.gains[0]
        shares.append(np.mean(z > 2))

    bank.apply(counts, 32, use, repair=False)
    assert len(shares) == 15
    assert np.mean(shares) == pytest.approx(0.135, abs=0.01)


def phase_error(k, phase, mean=1.0, depth=0.8, length=240):
    """The bias of the DFT's phase on binary samples, and its deviation over the bound."""
    angle = 2 * np.pi * k * np.arange(length) / length
    flux = mean + depth * np.cos(angle + phase)
    pixels, plane = BinaryPixels(np.zeros((64, 64)), seed=k), np.empty((1, 64, 8), np.uint8)
    spectrum = 0
    for n in range(length):
        pixels.look_at(np.ones((64, 64), np.float32), flux[n])
        pixels.expose(plane)
        spectrum = spectrum + sum_frames(plane) * np.exp(-1j * angle[n])
    error = np.angle(spectrum * np.exp(-1j * phase))
    slopes = np.array([np.ones(length), np.cos(angle + phase), -depth * np.sin(angle + phase)])
    bound = np.sqrt(np.linalg.inv((slopes / np.expm1(flux)) @ slopes.T)[2, 2])
    return error.mean(), error.std() / bound


@pytest.mark.parametrize("k", [1, 7, 30, 50, 79, 81, 110])
def test_dft_phase_is_unbiased_and_near_the_cramer_rao_bound(k):
    bias, ratio = phase_error(k, phase=0.5)
    assert abs(bias) < 0.01
    assert 0.95 < ratio < 1.25


def test_dft_phase_is_biased_at_a_third_of_the_sampling_rate():
    assert abs(phase_error(80, phase=0.5)[0]) > 0.1
