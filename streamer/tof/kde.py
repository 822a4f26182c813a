"""Phase unwrapping by kernel density estimation, for any set of modulation frequencies.

Each pixel keeps its few most consistent hypotheses, and chooses the one with which its
neighbours' hypotheses agree most. Nothing is averaged: the result is the pixel's own phase.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import (
    LANES,
    Lanes,
    bits_of,
    from_bits,
    lane_numbers,
    load,
    load_padded,
    look_up,
    mask_bits,
    spread,
    store,
    where,
)
from streamer.compute.maths import exp
from streamer.compute.pixels import each_column, each_row
from streamer.compute.processors import (
    CPU,
    Array,
    Processor,
    processor_for,
    to_host,
)
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice, choose_device
from streamer.core.errors import UsageError
from streamer.tof.hypotheses import MOST_HYPOTHESES, Hypotheses
from streamer.tof.kde_settings import KdeSettings

SPEED_OF_LIGHT_M_S = 299_792_458.0

_INDEX_BITS = MOST_HYPOTHESES - 1
_NO_HYPOTHESIS = 0x7F000000  # The bits of a huge cost, with index 0.
_LEAST_SUPPORT = 0.5  # The paper's floor under the density's denominator.

# exp(-x) = (c s (s² + b s + a))^8 within 5e-5, where s = max(0, reach - x). That is ten
# operations, against fourteen for an exponential, and is exactly zero for far hypotheses.
_REACH = 14.906645
_C = 0.00025379040
_B = -0.0036868002 / _C
_A = 0.065647312 / _C
_BELL_SCALE = _C**8

# Kernels whose centres are this far apart, in units of h √2, sum to under 1.0005 everywhere.
_APART = 2.85
_MAJORITY = 0.501


class KdeUnwrapper:
    """Holds the working memory for one image size. `settings` may change between calls."""

    def __init__(
        self, hypotheses: Hypotheses, settings: KdeSettings, processor: Processor = CPU
    ) -> None:
        self._processor, given = processor, processor.given
        self.hypotheses = hypotheses
        self.settings = settings
        whitening = hypotheses.whitening()
        if not len(whitening):  # One frequency, whose one hypothesis costs nothing.
            whitening = np.zeros((1, 1))
        self._whitening = tuple(given(row, np.float32) for row in whitening)
        self._offsets = given(hypotheses.wraps @ whitening.T, np.float32)
        self._mean_wraps = given(hypotheses.wraps.mean(axis=1), np.float32)
        self._layout: tuple[int, ...] = ()

    def unwrap(
        self,
        turns: Array,
        variance: Array,
        fused: Array,
        confidence: Array,
        max_fused: float = math.inf,
    ) -> None:
        """Fill `fused` and `confidence`, both float32 (H, W), whatever the confidence is.

        `turns` (frequencies, H, W) holds the phases, from 0 to 1. `variance` (H, W) is the sum of
        their variances in rad², and is not finite where a pixel has no vote. The fused phase is
        the mean of the unwrapped phases in turns, and hypotheses past `max_fused` do not vote.
        """
        settings, (height, width) = self.settings, variance.shape
        radius, kept = settings.radius, min(settings.hypotheses, len(self._mean_wraps))
        if self._layout != (height, width, radius, kept):
            self._allocate(height, width, radius, kept)
        processor, shape = self._processor, (height, width)
        turns, variance = (processor.given(each, np.float32) for each in (turns, variance))
        to_kernel_units = 1 / (settings.kernel_scale * math.sqrt(2))
        scales = (to_kernel_units, 0.5 / settings.unwrapping_scale, 0.5 / settings.phase_scale)

        votes, sums = self._votes, self._column_sums

        def choose(start: int, stop: int) -> None:
            processor.launch(_sum_columns, sums.shape, votes, self._gaussian, sums, start, stop)
            processor.launch(
                _choose_by_density, shape, votes, self._margin, self._falloff, self._gaussian,
                1 / to_kernel_units, sums, fused, confidence, start, stop,
            )  # fmt: skip

        processor.over_rows(
            _rank_hypotheses, shape, turns, variance, self._whitening, self._offsets,
            self._mean_wraps, scales, float(max_fused), votes, self._margin,
        )  # fmt: skip
        processor.in_bands(choose, height, bands_per_thread=6)

    def _allocate(self, height: int, width: int, radius: int, kept: int) -> None:
        self._layout = (height, width, radius, kept)
        zeros, given = self._processor.zeros, self._processor.given
        side = -(-radius // LANES) * LANES
        self._margin = (radius, side)
        padded_width = -(-width // LANES) * LANES + 2 * side
        # For each row and kept hypothesis: the fused phase in kernel units, then the weight.
        self._votes = zeros((height + 2 * radius, kept, 2, padded_width))
        self._column_sums = zeros((height, padded_width))
        falloff = np.arange(-radius, radius + 1) ** 2 / (2 * (radius / 2) ** 2)
        self._falloff = given(_REACH - np.add.outer(falloff, falloff), np.float32)
        self._gaussian = given(np.exp(-falloff), np.float32)


def unwrap_kde(
    phase_rad: np.ndarray,
    frequencies_hz: Sequence[float],
    phase_sigma_rad: np.ndarray | float = 0.0,
    *,
    device: DeviceChoice = DEFAULT_DEVICE,
    **settings: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Range along the ray in metres, NaN where unknown, and its confidence. Both are (H, W).

    `phase_rad` is (frequencies, H, W), and `phase_sigma_rad` is its noise, of any shape that
    broadcasts to that. `settings` are those of `KdeSettings`.
    """
    if np.ndim(phase_rad) != 3 or len(phase_rad) != len(frequencies_hz):
        raise UsageError(
            f"{len(frequencies_hz)} frequencies need phases of shape "
            f"({len(frequencies_hz)}, H, W), not {np.shape(phase_rad)}."
        )
    processor = processor_for(choose_device(device))
    unwrapper = KdeUnwrapper(Hypotheses(frequencies_hz), KdeSettings(**settings), processor)
    known = np.isfinite(phase_rad)
    turns = np.where(known, phase_rad, 0).astype(np.float32) / np.float32(2 * np.pi)
    variance = np.where(known, np.square(phase_sigma_rad, dtype=np.float32), np.inf).sum(axis=0)
    results = processor.empty((2, *variance.shape))
    unwrapper.unwrap(turns - np.floor(turns), variance, results[0], results[1])
    fused, confidence = to_host(results)
    confidence[~np.isfinite(variance)] = 0
    hypotheses = unwrapper.hypotheses
    range_m = fused * (SPEED_OF_LIGHT_M_S / (2 * hypotheses.beat_hz) / hypotheses.fused_span)
    range_m[(confidence < unwrapper.settings.min_confidence) | ~known.all(axis=0)] = np.nan
    return range_m, confidence


@inline
def _insert(ranked: Lanes, candidate: Lanes) -> tuple[Lanes, Lanes]:
    return min(ranked, candidate), max(ranked, candidate)


@inline
def _cheapest(residuals: tuple[Lanes, ...], offsets: np.ndarray, terms: int) -> tuple[Lanes, ...]:
    """The four lowest costs. Each has its hypothesis's index in place of its last ten bits.

    Positive floats order as their bits do, so integer min and max sort costs and indices at once.
    """
    first = second = third = fourth = spread(_NO_HYPOTHESIS)
    for index in range(len(offsets)):
        cost = spread(0.0)
        for term in range(terms):
            residual = residuals[term] + offsets[index, term]
            cost += residual * residual
        rest = (bits_of(cost) & ~_INDEX_BITS) | index
        first, rest = _insert(first, rest)
        second, rest = _insert(second, rest)
        third, rest = _insert(third, rest)
        fourth = min(fourth, rest)
    return first, second, third, fourth


@kernel
def _rank_hypotheses(
    turns: np.ndarray,
    variance: np.ndarray,
    whitening: tuple[np.ndarray, ...],
    offsets: np.ndarray,
    mean_wraps: np.ndarray,
    scales: tuple[float, float, float],
    max_fused: float,
    votes: np.ndarray,
    margin: tuple[int, int],
    start: int,
    stop: int,
) -> None:
    frequencies, _, width = turns.shape
    to_kernel_units, per_cost, per_variance = scales
    top, left = margin
    terms = len(whitening)  # A tuple's length is a constant, so loops over it unroll.
    for y in each_row(start, stop):
        for x in each_column(width):
            mean_turns = spread(0.0)
            for f in range(frequencies):
                mean_turns += load(turns, (f, y, x)) * (1 / frequencies)
            zero = spread(0.0)
            residuals = (zero, zero, zero, zero, zero, zero, zero)  # For up to eight frequencies.
            for term in range(terms - 1, -1, -1):
                residual = zero
                for f in range(frequencies):
                    residual += load(turns, (f, y, x)) * whitening[term][f]
                residuals = (residual,) + residuals[:6]  # noqa: RUF005 (numba cannot unpack here)
            ranked = _cheapest(residuals, offsets, terms)
            noise = load(variance, (y, x))
            may_vote = (noise < math.inf) & _in_row(x, width)
            for rank in range(votes.shape[1]):
                fused = mean_turns + look_up(mean_wraps, ranked[rank] & _INDEX_BITS)
                weight = exp(-per_cost * from_bits(ranked[rank]) - per_variance * noise)
                weight = where(may_vote & (fused <= max_fused), weight, 0.0)
                store(votes, (top + y, rank, 0, left + x), fused * to_kernel_units)
                store(votes, (top + y, rank, 1, left + x), weight)


@inline
def _in_row(x: int, width: int) -> Lanes:
    return lane_numbers() < width - x


@inline
def _bell(closeness: Lanes) -> Lanes:
    s = max(closeness, 0.0)
    root = s * (s * (s + _B) + _A)
    root *= root
    root *= root
    return root * root


@inline
def _any_near(votes: np.ndarray, y: int, rank: int, x: int, taps: int, centre: Lanes) -> bool:
    nearest = spread(math.inf)
    for tap in range(taps):
        nearest = min(nearest, abs(load_padded(votes, (y, rank, 0, x + tap)) - centre))
    return bool(mask_bits(nearest * nearest < _REACH))


@inline
def _density(
    votes: np.ndarray, falloff: np.ndarray, y: int, x: int, centre: Lanes, own_rank: int
) -> Lanes:
    """The weighted votes for `centre` in the window whose top left corner is (y, x)."""
    taps = len(falloff)
    total = spread(0.0)
    for rank in range(votes.shape[1]):
        for row in range(taps):
            # On a clean surface no runner-up comes near the winner, and looking is cheaper.
            if rank != own_rank and not _any_near(votes, y + row, rank, x, taps, centre):
                continue
            in_row = spread(0.0)
            for tap in range(taps):
                distance = load_padded(votes, (y + row, rank, 0, x + tap)) - centre
                weight = load_padded(votes, (y + row, rank, 1, x + tap))
                in_row += weight * _bell(falloff[row, tap] - distance * distance)
            total += in_row
    return total * _BELL_SCALE


@kernel
def _sum_columns(
    votes: np.ndarray, gaussian: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    """The vertical half of the blur that gives each window's total weight."""
    for y in each_row(start, stop):
        for x in each_column(sums.shape[1]):
            total = spread(0.0)
            for row in range(len(gaussian)):
                for rank in range(votes.shape[1]):
                    total += load_padded(votes, (y + row, rank, 1, x)) * gaussian[row]
            store(sums, (y, x), total)


@kernel
def _choose_by_density(
    votes: np.ndarray,
    margin: tuple[int, int],
    falloff: np.ndarray,
    gaussian: np.ndarray,
    to_turns: float,
    column_sums: np.ndarray,
    fused: np.ndarray,
    confidence: np.ndarray,
    start: int,
    stop: int,
) -> None:
    radius, left = margin
    for y in each_row(start, stop):
        for x in each_column(fused.shape[1]):
            corner = left + x - radius
            support = spread(0.0)
            for tap in range(len(gaussian)):
                support += load_padded(column_sums, (y, corner + tap)) * gaussian[tap]
            per_support = 1.0 / max(support, _LEAST_SUPPORT)
            winner = load_padded(votes, (y + radius, 0, 0, left + x))
            best = _density(votes, falloff, y, corner, winner, 0) * per_support
            for rank in range(1, votes.shape[1]):
                rival = load_padded(votes, (y + radius, rank, 0, left + x))
                # Distant hypotheses share no votes, so one with a majority cannot be beaten.
                if mask_bits((best < _MAJORITY) | (abs(rival - winner) < _APART)):
                    density = _density(votes, falloff, y, corner, rival, rank) * per_support
                    winner = where(density > best, rival, winner)
                    best = max(density, best)
            store(fused, (y, x), winner * to_turns)
            store(confidence, (y, x), min(best, 1.0))
