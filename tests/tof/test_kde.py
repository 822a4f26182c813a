import numpy as np
import pytest

from kinect_twin import WRAPS
from streamer import UsageError
from streamer.tof import unwrap_kde
from streamer.tof.hypotheses import Hypotheses

C = 299_792_458


def test_the_kinects_thirty_hypotheses_are_derived():
    hypotheses = Hypotheses([80e6, 16e6, 120e6])
    assert sorted(map(tuple, hypotheses.wraps)) == sorted(map(tuple, WRAPS))
    assert hypotheses.periods.tolist() == [3, 15, 2]
    assert hypotheses.weights[1, 2] == pytest.approx(1.0218, abs=1e-4)


@pytest.mark.parametrize(
    "frequencies_hz",
    [[20e6], [75e6, 37.5e6], [100e6, 80e6], [198e6, 189e6, 54e6], [60e6, 50e6, 40e6, 70e6]],
)
@pytest.mark.parametrize("shape", [(40, 77), (1, 200)])
def test_any_frequencies_unwrap_over_their_whole_range(frequencies_hz, shape):
    reach_m = C / (2 * np.gcd.reduce(np.array(frequencies_hz, int)))
    truth = np.tile(np.repeat(np.linspace(0.03, 0.97, 7), 29)[: shape[1]] * reach_m, (shape[0], 1))
    phases = 4 * np.pi * np.array(frequencies_hz)[:, None, None] * truth / C
    phases += np.random.default_rng(0).normal(0, 0.02, phases.shape)
    range_m, confidence = unwrap_kde(phases, frequencies_hz, 0.02, min_confidence=0.2)
    assert np.mean(np.abs(range_m - truth) < 0.1) > 0.99
    assert confidence.max() <= 1


def test_neighbours_correct_what_a_pixel_alone_gets_wrong():
    frequencies_hz = np.array([80e6, 16e6, 120e6])
    noise = np.random.default_rng(0).normal(0, 0.35, (3, 64, 64))
    phases = 4 * np.pi * frequencies_hz[:, None, None] * 12.0 / C + noise

    def wrong(hypotheses):
        range_m, _ = unwrap_kde(phases, frequencies_hz, hypotheses=hypotheses, min_confidence=0)
        return np.mean(np.abs(range_m - 12) > 0.4)

    assert wrong(3) < wrong(2) < wrong(1) / 2


def test_a_nan_phase_spoils_only_its_own_pixel():
    phases = np.ones((2, 9, 9)) * np.array([1.0, 0.5])[:, None, None]
    phases[0, 4, 4] = np.nan
    range_m, _ = unwrap_kde(phases, [40e6, 20e6])
    assert np.argwhere(np.isnan(range_m)).tolist() == [[4, 4]]


def test_frequencies_with_no_common_divisor_are_refused():
    with pytest.raises(UsageError, match="ways to unwrap"):
        Hypotheses([80e6, 80e6 + 1])
