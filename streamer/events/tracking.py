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
from streamer.events.trigger_choice import Reading

log = logging.getLogger(__name__)

_MEMORY_FRAMES = 2000
_SETTLING_US = 300_000
_RECENT = 15
_LONGEST_PERIOD_US = 10**7
_STEADY_US = 3
_MISSES_BEFORE_RELOCKING = 12
_LOGGED_REPAIRS = 20


class Exposure(NamedTuple):
    start_us: int
    end_us: int
    inferred: bool


class Tracker:
    """Repairs are logged and added to `counts`, which is None where no pulses are expected."""

    def __init__(self, frame_us: int, reading: Reading, counts: Counter[str] | None) -> None:
        self._active, self._glitch_us, self._counts = reading.active, reading.glitch_us, counts
        self._first_period_us = min(reading.period_us, _LONGEST_PERIOD_US)
        self._anchor(frame_us, frame_us + reading.anchor.offset_us)
        self._misses_us: deque[int] = deque(maxlen=_RECENT)
        self._raw: list[Edge] = []
        self._edges: deque[Edge] = deque()
        self._steps_us: deque[int] = deque(maxlen=_RECENT)
        self._lengths_us: deque[int] = deque(maxlen=_RECENT)
        self._last_start_us: int | None = None
        self._last_end_us: int | None = None
        self._known_us: float = -math.inf
        self._misses = self._repairs = 0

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
        end = start and self._end_of(start, longest_us)
        if start is None or self._is_stray(start, end, expected_us):
            return self._without_start(frame_us, expected_us, length_us)
        self._pass(start.t_us)
        self._note_start(self._edges.popleft().t_us)
        self._misses_us.append(abs(start.t_us - expected_us))
        self.fit.add(frame_us, start.t_us)
        self._misses = 0
        if end is None:
            self._report("lost_edges", start.t_us)
            return self._settled(start.t_us, start.t_us + self._length_us(length_us), inferred=True)
        while (edge := self._edges.popleft()) != end:
            if edge.value == self._active:
                self._report("glitches", edge.t_us)
        self._lengths_us.append(end.t_us - start.t_us)
        return self._settled(start.t_us, end.t_us, inferred=False)

    def _end_of(self, start: Edge, longest_us: float) -> Edge | None:
        """The edge at the usual length, even past a dropout, or else the next if it is an end."""
        if self._steady(self._lengths_us):
            usual_us = start.t_us + median_low(self._lengths_us)
            if usual := self._nearest(1 - self._active, usual_us, _STEADY_US):
                return usual
        after = next((edge for edge in self._edges if edge.t_us > start.t_us), None)
        ends = after and after.value != self._active and after.t_us - start.t_us <= longest_us
        return after if ends else None

    def _is_stray(self, start: Edge, end: Edge | None, expected_us: int) -> bool:
        """Whether a pulse is both much further off than any other, and of an unusual length."""
        if not (end and len(self._misses_us) == _RECENT and self._steady(self._lengths_us)):
            return False
        unusual = abs(end.t_us - start.t_us - median_low(self._lengths_us)) > _STEADY_US
        far_us = 4 * max(self._misses_us) + 2 * self._glitch_us
        return unusual and abs(start.t_us - self._on_the_beat(expected_us)) > far_us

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
            self._report("relocks", start_us)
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
        period_us = sum(usual) / len(usual) if usual else self.period_us
        beats = round((expected_us - self._last_start_us) / period_us)
        beat_us = self._last_start_us + round(beats * period_us)
        return beat_us if abs(beat_us - expected_us) <= TOLERANCE * period_us else expected_us

    @staticmethod
    def _steady(values: deque[int]) -> bool:
        usual = median_low(values) if values else 0
        close = sum(abs(each - usual) <= _STEADY_US for each in values)
        return close > max(0.6 * len(values), 1)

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
        if self._counts is None:
            return
        self._counts[kind] += 1
        self._repairs += 1
        level = logging.INFO if self._repairs <= _LOGGED_REPAIRS else logging.DEBUG
        log.log(level, "Repaired at %.6f s: one of the %s.", t_us / 1e6, kind.replace("_", " "))
