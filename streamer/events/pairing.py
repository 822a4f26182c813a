"""Gives each frame its exposure on the event clock, online, from times alone."""

import itertools
import logging
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamer.core.clocks import Unwrapper
from streamer.core.errors import UsageError
from streamer.events.anchoring import MOST_SHIFT, Anchor, usual_step_us
from streamer.events.pulses import Edge
from streamer.events.tracking import Exposure, Tracker
from streamer.events.trigger_choice import PairingSettings, Reading, read_line

log = logging.getLogger(__name__)

_FIRST_FRAMES = 24
_FIRST_SPAN_US = 1_000_000
_PATIENCE_US = 2_000_000
_MOST_EDGES = 4096
_IN_STEP = 0.01
"""The largest difference in rate between a frame camera and its own pulses."""
_RETRY_US = 50_000


class Pairing:
    """Add what `needs_frames` asks for, and take `exposures`, one for each frame in order.

    It looks at the first 24 frames or second before it begins, and after that needs the triggers
    of 1.35 periods past each exposure's start. The result does not depend on how they are cut up.
    """

    def __init__(self, settings: PairingSettings, counts: Counter[str], name: str = "sync") -> None:
        self._settings, self._counts, self._name = settings, counts, name
        self._offset_us = settings.offset_us
        self._frames: deque[tuple[int, int | None]] = deque()
        self._lines: dict[int, deque[Edge]] = defaultdict(lambda: deque(maxlen=_MOST_EDGES))
        self._tracker: Tracker | None = None
        self._channel: int | None = None
        self._began_us: int | None = None
        self._complete_us = self._retry_us = -math.inf
        self._frames_ended = self._complained = False
        self.assumed = False
        """Whether the first frame was only assumed to belong to the first pulse."""

    def add_frame(
        self, t_us: int, on_event_clock: bool = False, length_us: int | None = None
    ) -> None:
        if on_event_clock and self._offset_us is None and self._settings.first_pulse is None:
            self._offset_us = 0
        self._frames.append((t_us, length_us))

    def add_triggers(self, t: np.ndarray, ids: np.ndarray, values: np.ndarray) -> None:
        for t_us, channel, value in zip(t.tolist(), ids.tolist(), values.tolist(), strict=True):
            if self._tracker is None:
                self._lines[channel].append(Edge(t_us, int(value > 0)))
            elif channel == self._channel:
                self._tracker.add(Edge(t_us, int(value > 0)))

    def advance(self, start_us: int, complete_us: float) -> None:
        """Every trigger in [start_us, complete_us) has been added. Infinity ends the triggers."""
        self._began_us = start_us if self._began_us is None else self._began_us
        self._complete_us = complete_us
        if self._tracker:
            self._tracker.advance(complete_us)

    def end_frames(self) -> None:
        self._frames_ended = True

    @property
    def needs_frames(self) -> bool:
        if self._frames_ended or self._tracker:
            return not self._frames_ended and not self._frames
        frames = self._frames
        enough = len(frames) >= 3 and frames[-1][0] - frames[0][0] >= _FIRST_SPAN_US
        return len(frames) < _FIRST_FRAMES and not enough

    def exposures(self, hurry: bool = False) -> Iterator[Exposure]:
        """Those that are now known. With `hurry`, begin on as few as three pulses."""
        if (
            self._tracker is None
            and self._frames
            and not self.needs_frames
            and self._complete_us > self._retry_us
        ):
            self._begin(hurry)
        while self._tracker and self._frames:
            if (found := self._tracker.exposure(*self._frames[0])) is None:
                return
            self._frames.popleft()
            yield found
        if self._tracker and self._frames_ended:
            self._tracker.no_more_frames()

    def _begin(self, hurry: bool) -> None:
        frames_us = np.array([t_us for t_us, _ in itertools.islice(self._frames, _FIRST_FRAMES)])
        step_us = usual_step_us(frames_us)
        spare = MOST_SHIFT + max(self._settings.first_pulse or 0, 0)
        span_us = frames_us[-1] - frames_us[0] + spare * step_us
        readings, waiting = self._read_lines(frames_us, span_us, hurry)
        in_step = [channel for channel, each in readings.items() if each.anchor.misfit < _IN_STEP]
        if readings and (in_step or not waiting):
            channel = min(readings, key=lambda each: (readings[each].anchor.misfit, each))
            self._lock(int(frames_us[0]), channel, readings[channel])
            self._explain(channel, readings[channel], in_step if self._offset_us is None else [])
        elif self._offset_us is not None:
            if hurry or self._complete_us >= frames_us[0] + self._offset_us + span_us:
                log.info("No pulses go with the frames, so their own times are used.")
                unaided = Reading(Anchor(self._offset_us, 0, assumed=False), 1, 0, step_us)
                self._lock(int(frames_us[0]), None, unaided)
        elif self._complete_us == math.inf:
            raise UsageError(self._complaint(step_us))
        elif not waiting:
            self._retry_us = self._complete_us + _RETRY_US * bool(self._lines)
            if self._complete_us > (self._began_us or 0) + _PATIENCE_US and not self._complained:
                self._complained = True
                log.warning("%s", self._complaint(step_us))

    def _read_lines(
        self, frames_us: np.ndarray, span_us: float, hurry: bool
    ) -> tuple[dict[int, Reading], bool]:
        """The inputs that go with the frames, and whether others have yet to be seen for long."""
        readings, waiting, offset_us = {}, False, self._offset_us
        for channel, edges in self._lines.items():
            if self._settings.channel not in (None, channel):
                continue
            if offset_us is None:  # From its second pulse, since a lone one may be a stray.
                until_us = edges[min(3, len(edges) - 1)].t_us + span_us
            else:
                until_us = frames_us[0] + offset_us + span_us
            if self._complete_us < until_us and not (hurry and len(edges) >= 6):
                waiting = True
                continue
            first = [edge for edge in edges if edge.t_us < until_us]
            if found := read_line(first, frames_us, self._began_us or 0, offset_us, self._settings):
                readings[channel] = found
        # A few strays alone go with any frames, while the pulses may be yet to come.
        if self._complete_us < math.inf and not hurry:
            enough = min(len(frames_us), 6)
            readings = {c: each for c, each in readings.items() if len(self._lines[c]) >= enough}
        return readings, waiting

    def _lock(self, frame_us: int, channel: int | None, reading: Reading) -> None:
        self._channel, self.assumed = channel, reading.anchor.assumed
        self._tracker = Tracker(frame_us, reading, None if channel is None else self._counts)
        for edge in () if channel is None else self._lines[channel]:
            self._tracker.add(edge)
        self._tracker.advance(self._complete_us)
        self._lines.clear()

    def _explain(self, channel: int, reading: Reading, in_step: list[int]) -> None:
        name, level = self._name, ("low", "high")[reading.active]
        log.info("Exposures are the %s pulses on trigger input %d.", level, channel)
        if len(in_step) > 1:
            log.warning("Inputs %s all keep step. Choose with --set %s.channel=N.", in_step, name)
        if reading.polarity_in_doubt:
            log.warning("That they are %s is a guess. Say so with --set %s.polarity.", level, name)
        if reading.anchor.assumed:
            log.info(
                "Nothing shows which pulse is the first frame's, so it is taken to be the first. "
                "If that is wrong, use --set %s.first_pulse=N.", name,
            )  # fmt: skip

    def _complaint(self, frame_step_us: float) -> str:
        name, seen = self._name, []
        for channel, edges in sorted(self._lines.items()):
            rising = np.array([edge.t_us for edge in edges if edge.value])
            rate_hz = 1e6 / max(usual_step_us(rising), 1)
            seen.append(f"{len(edges)} edges on input {channel}, at {rate_hz:.4g} Hz")
        if not seen:
            return (
                "The events have no triggers. Check the cable, and that the trigger input is on. "
                f"If the two clocks are one, use --set {name}.offset_us=0."
            )
        where = "" if self._settings.channel is None else f" on input {self._settings.channel}"
        return (
            f"No pulses{where} keep step with the frames, which come at "
            f"{1e6 / max(frame_step_us, 1):.4g} Hz. There are {'; '.join(seen)}. Check that the "
            f"timestamps are in µs, or use --set {name}.channel=N or --set {name}.first_pulse=N."
        )


def pair_frames(
    frames_us: np.ndarray,
    t: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    start_us: int | None = None,
    **settings: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's exposure on the event clock, int64 (N, 2), and which are inferred, bool (N,).

    `frames_us` is on the frame camera's clock, and the other arrays are the triggers. `start_us`,
    when the event stream began, helps to tell the polarity. `settings` are as for `events.sync`.
    """
    pairing, unwrapped = Pairing(PairingSettings(**settings), Counter()), Unwrapper()
    for frame_us in np.asarray(frames_us).tolist():
        if (t_ns := unwrapped(round(1000 * frame_us))) is None:
            raise UsageError(f"The frames' times fall to {frame_us}, and no wrap explains that.")
        pairing.add_frame(t_ns // 1000)
    pairing.end_frames()
    found: list[Exposure] = []
    for start in range(0, len(t), 256):
        part = slice(start, start + 256)
        pairing.add_triggers(t[part], ids[part], values[part])
        pairing.advance(int(t[0]) if start_us is None else start_us, int(t[part][-1]))
        found += pairing.exposures()
    pairing.advance(0, math.inf)
    table = np.array([*found, *pairing.exposures()], np.int64).reshape(-1, 3)
    return table[:, :2], table[:, 2] > 0
