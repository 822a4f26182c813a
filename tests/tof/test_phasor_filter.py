import numpy as np
import pytest

from itof_scenes import real_scene, simulated_scene, tuned_a_trous_db
from streamer.tof import ItofDecoder
from streamer.tof.phasor_filter import PhasorFilter
from streamer.tof.phasor_noise import Noise


def one_pass(z, variance, step, reach):
    """The slow twin, for complex (frequencies, H, W) with NaN for missing pixels."""
    out, left = np.full_like(z, np.nan), np.ones_like(variance)
    for y, x in np.argwhere(np.isfinite(z).all(axis=0)):
        own, own_variance = z[:, y, x], variance[y, x]
        along = own * np.sqrt(0.92 / (np.abs(own) ** 2 + 100 * own_variance))

        def distance(change, along=along):
            return np.sum(np.abs(change) ** 2 - (change * along.conj()).real ** 2)

        def at(v, u):
            inside = 0 <= v < z.shape[1] and 0 <= u < z.shape[2] and np.isfinite(z[0, v, u])
            return (z[:, v, u], variance[v, u]) if inside else (np.full(len(z), 1e9), 1)

        votes = [(1, own, own_variance)]
        for dy, dx in step * np.array([(0, 1), (1, 0), (1, 1), (1, -1)]):
            pair = at(y + dy, x + dx), at(y - dy, x - dx)
            alone = [distance(other - own) / (own_variance + v) for other, v in pair]
            bend = distance(pair[0][0] + pair[1][0] - 2 * own) / own_variance
            for (other, v), d in zip(pair, alone, strict=True):
                closeness = 1 - min(d, 0.08 * bend + 0.27 * sum(alone)) / (reach * len(z) ** 0.7)
                votes.append((max(closeness, 0) ** 2 * (0.75 if dy * dx else 1), other, v))
        total = sum(w for w, _, _ in votes)
        out[:, y, x] = sum(w * other for w, other, _ in votes) / total
        left[y, x] = sum(w * w * v for w, _, v in votes) / total**2
    return out, left


@pytest.mark.parametrize("frequencies", [1, 2])
def test_the_filter_matches_its_twin(frequencies):
    random = np.random.default_rng(0)
    phasors = random.normal(0, 2, (frequencies, 2, 14, 21)).astype(np.float32)
    phasors[:, 0, :, 9:] += 40
    phasors[:, :, 4, 5] = np.nan
    variance = random.uniform(3, 5, (14, 21)).astype(np.float32) + 0 * phasors[0, 0]
    passes = ((1, 15.0), (4, 20.0))
    ours = PhasorFilter(passes)(phasors, Noise(variance, np.ones(frequencies, np.float32), 4.0))
    z = phasors[:, 0] + 1j * phasors[:, 1].astype(float)
    for step, reach in passes:
        z, variance = one_pass(z, variance, step, reach)
    np.testing.assert_allclose(ours[:, 0] + 1j * ours[:, 1], z, atol=1e-3)


@pytest.mark.parametrize("snr_db", [7, 20])
@pytest.mark.parametrize("source", ["real", "simulated"])
def test_untuned_it_is_as_good_as_an_a_trous_filter_tuned_against_the_truth(data, source, snr_db):
    if source == "real":
        scene = real_scene(data("kinect2/scenes/0050_depth.png"), 45e6, 2.0)
    else:
        scene = simulated_scene(2, 25e6, 0.5)
    (taps,) = scene.taps(snr_db, 1, seed=3)
    phase = ItofDecoder(min_snr=0).decode(taps, scene.frequency_hz).phase
    assert scene.error_db(phase) < tuned_a_trous_db(scene, taps) + 0.3
