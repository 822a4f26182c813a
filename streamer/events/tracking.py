"""Follows the pulses of one trigger input, frame by frame, with a running fit of the two clocks."""

import logging
import math
from collections import Counter, deque
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from streamer.core.clocks import ClockFit
from streamer.events.anchoring import TOLERANCE
from streamer.events.pulses import Edge, without_glitches

log = logging.getLogger(__name__)

_MEMORY_FRAMES = 2000
_SETTLING_US = 300_000
_RECENT = 15
_STEADY_US = 3
_MISSES_BEFORE_RELOCKING = 12
_LOGGED_REPAIRS = 20


class Exposure(NamedTuple):
    start_us: int
    end_us: int
    inferred: bool


class Tracker:
    """`active` is the line's level while exposing. Repairs are logged and added to `counts`."""

    def __init__(
        self,
        frame_us: int,
        offset_us: int,
        active: int,
        glitch_us: float,
        period_us: float,
        counts: Counter[str],
    ) -> None:
        self._active, self._glitch_us, self._counts = active, glitch_us, counts
        self._first_period_us = period_us
        self._anchor(frame_us, frame_us + offset_us)
        self._raw: list[Edge] = []
        self._edges: deque[Edge] = deque()
        self._steps_us: deque[int] = deque(maxlen=_RECENT)
        self._lengths_us: deque[int] = deque(maxlen=_RECENT)
        self._last_start_us: int | None = None
        self._last_end_us: int | None = None
        self._known_us: float = -math.inf
        self._misses = self._repairs = 0
        self.quiet = False
        """Set where no pulses are expected, so that none is reported lost."""

    def _anchor(self, frame_us: int, start_us: int) -> None:
        self.fit = ClockFit(_MEMORY_FRAMES, _SETTLING_US)
        self.fit.add(frame_us, start_us)

    @property
    def period_us(self) -> float:
        return median_low(self._steps_us) if len(self._steps_us) > 2 else self._first_period_us

    def add(self, edge: Edge) -> None:
        self._raw.append(edge)

    def advance(self, complete_us: float) -> None:
        """Every edge before this time has been added."""
        settled = len(self._raw)
        self._known_us = complete_us
        while settled and self._known_us - self._raw[settled - 1].t_us <= self._glitch_us:
            settled -= 1  # It may yet turn out to be part of a spike.
            self._known_us = min(self._known_us, self._raw[settled].t_us)
        clean, spikes = without_glitches(self._raw[:settled], self._glitch_us)
        for _ in range(spikes):
            self._report("glitches", self._raw[0].t_us)
        self._edges += clean
        del self._raw[:settled]

    def exposure(self, frame_us: int, length_us: int | None = None) -> Exposure | None:
        """The next frame's exposure, or None if more edges are needed to tell."""
        expected_us, period_us = self.fit(frame_us), self.period_us
        tolerance_us = TOLERANCE * period_us
        length_us = median_low(self._lengths_us) if self._lengths_us else length_us
        longest_us = max(period_us, 1.5 * (length_us or 0))
        if self._known_us < expected_us + tolerance_us + longest_us and self._known_us < math.inf:
            return None
        start = self._nearest(self._active, expected_us, tolerance_us)
        if start is None:
            return self._without_start(frame_us, expected_us, length_us)
        self._pass(start.t_us)
        self._note_start(self._edges.popleft().t_us)
        self.fit.add(frame_us, start.t_us)
        self._misses = 0
        after = self._edges[0] if self._edges else None
        if after and after.value != self._active and after.t_us - start.t_us <= longest_us:
            self._lengths_us.append(self._edges.popleft().t_us - start.t_us)
            return self._settled(start.t_us, after.t_us, inferred=False)
        self._report("lost_edges", start.t_us)
        return self._settled(start.t_us, start.t_us + self._length_us(length_us), inferred=True)

    def _without_start(self, frame_us: int, expected_us: int, length_us: int | None) -> Exposure:
        start_us, length_us = self._on_the_beat(expected_us), self._length_us(length_us)
        skipped = self._pass(start_us - TOLERANCE * self.period_us)
        end = self._nearest(1 - self._active, start_us + length_us, TOLERANCE * self.period_us)
        if end and self._edges[0] == end:
            self._edges.popleft()
            self._report("lost_edges", end.t_us)
            start_us = end.t_us - length_us if self._steady(self._lengths_us) else start_us
            return self._settled(min(start_us, end.t_us), end.t_us, inferred=True)
        self._report("frames_without_a_pulse", start_us)
        self._misses += skipped > 0
        nearest = self._nearest(self._active, expected_us, self.period_us)
        if self._misses >= _MISSES_BEFORE_RELOCKING and nearest:
            log.warning(
                "A clock has jumped. From %.3f s, frames may be paired wrongly.", start_us / 1e6
            )
            self._counts["relocks"] += 1
            self._anchor(frame_us, nearest.t_us)
            self._misses = 0
        return self._settled(start_us, start_us + length_us, inferred=True)

    def _settled(self, start_us: int, end_us: int, inferred: bool) -> Exposure:
        if inferred and self._last_end_us is not None:
            start_us, end_us = max(start_us, self._last_end_us), max(end_us, self._last_end_us)
        self._last_end_us = end_us
        return Exposure(start_us, end_us, inferred)

    def _length_us(self, known_us: int | None) -> int:
        """The usual exposure or, before there is one, that of the next whole pulse."""
        if known_us is not None:
            return known_us
        pairs = pairwise(self._edges)
        return next((b.t_us - a.t_us for a, b in pairs if a.value == self._active != b.value), 0)

    def _on_the_beat(self, expected_us: int) -> int:
        """Steady pulses tell the time of a missing one better than a frame's jittery stamp does."""
        if self._last_start_us is None or not self._steady(self._steps_us):
            return expected_us
        usual = [step for step in self._steps_us if abs(step - self.period_us) <= _STEADY_US]
        period_us = sum(usual) / len(usual)
        beats = round((expected_us - self._last_start_us) / period_us)
        beat_us = self._last_start_us + round(beats * period_us)
        return beat_us if abs(beat_us - expected_us) <= TOLERANCE * period_us else expected_us

    @staticmethod
    def _steady(values: deque[int]) -> bool:
        usual = median_low(values) if values else 0
        return sum(abs(each - usual) <= _STEADY_US for each in values) > 0.6 * len(values)

    def _nearest(self, value: int, t_us: int, tolerance_us: float) -> Edge | None:
        best = None
        for edge in self._edges:
            if edge.t_us > t_us + tolerance_us:
                break
            if edge.value == value and abs(edge.t_us - t_us) <= tolerance_us:
                best, tolerance_us = edge, abs(edge.t_us - t_us)
        return best

    def _pass(self, t_us: float) -> int:
        """Drop the edges before a time, and return how many pulses began among them."""
        pulses = 0
        while self._edges and self._edges[0].t_us < t_us:
            edge = self._edges.popleft()
            if edge.value == self._active:
                pulses += 1
                self._note_start(edge.t_us)
                self._report("pulses_without_a_frame", edge.t_us)
        return pulses

    def _note_start(self, t_us: int) -> None:
        if self._last_start_us is not None:
            self._steps_us.append(t_us - self._last_start_us)
        self._last_start_us = t_us

    def no_more_frames(self) -> None:
        self._pass(math.inf)

    def _report(self, kind: str, t_us: int) -> None:
        """The first few are shown. All are counted, and logged for whoever asks for details."""
        if self.quiet:
            return
        self._counts[kind] += 1
        self._repairs += 1
        level = logging.INFO if self._repairs <= _LOGGED_REPAIRS else logging.DEBUG
        log.log(level, "Repaired at %.6f s: one of the %s.", t_us / 1e6, kind.replace("_", " "))
