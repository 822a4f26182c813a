"""Gives each frame its exposure on the event clock, online, from times alone."""

import logging
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamer.core.clocks import Unwrapper
from streamer.core.errors import UsageError
from streamer.core.parameters import Configurable
from streamer.events.anchoring import MOST_SHIFT, Anchor, anchor, usual_step_us
from streamer.events.pulses import Edge, Line, without_glitches
from streamer.events.tracking import Exposure, Tracker

log = logging.getLogger(__name__)

_FIRST_FRAMES = 24
_FIRST_SPAN_US = 1_000_000
_PATIENCE_US = 2_000_000
_RETRY_US = 50_000


class PairingSettings(Configurable):
    channel: Annotated[
        Annotated[int, Field(ge=0, le=255)] | None,
        Field(
            description="The trigger input. By default, the one that keeps step with the frames."
        ),
    ] = None
    polarity: Annotated[
        Literal["auto", "high", "low"], Field(description="The line's level while exposing.")
    ] = "auto"
    first_pulse: Annotated[
        int | None,
        Field(description="The first frame's pulse, from 0. Negative if it came before."),
    ] = None
    offset_us: Annotated[
        int | None, Field(description="The event clock less the frame clock, where it is known.")
    ] = None
    glitch_us: Annotated[
        Annotated[float, Field(ge=0)] | None, Field(description="Shorter spikes are ignored.")
    ] = None


class Pairing:
    """Add what `needs_frames` asks for, and take `exposures`, one for each frame in order.

    It looks at the first 24 frames or second before it begins, and after that needs the triggers
    of 1.35 periods past each exposure's start. The result does not depend on how they are cut up.
    """

    def __init__(self, settings: PairingSettings, counts: Counter[str], name: str = "sync") -> None:
        self._settings, self._counts, self._name = settings, counts, name
        self._offset_us = settings.offset_us
        self._frames: deque[tuple[int, int | None]] = deque()
        self._lines: dict[int, Line] = defaultdict(Line)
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
                self._lines[channel].add(t_us, int(value > 0))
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
        if self._tracker is None and self._frames and not self.needs_frames:
            self._begin(hurry)
        while self._tracker and self._frames:
            if (found := self._tracker.exposure(*self._frames[0])) is None:
                return
            self._frames.popleft()
            yield found
        if self._tracker and self._frames_ended:
            self._tracker.no_more_frames()

    def _begin(self, hurry: bool) -> None:
        if self._began_us is None and self._complete_us < math.inf:
            return
        if self._complete_us < self._retry_us:
            return
        frames_us = np.array([t_us for t_us, _ in self._frames][:_FIRST_FRAMES])
        step_us, extra = (
            usual_step_us(frames_us),
            MOST_SHIFT + max(self._settings.first_pulse or 0, 0),
        )
        span_us = frames_us[-1] - frames_us[0] + extra * step_us
        if (
            self._offset_us is not None
            and self._complete_us < frames_us[0] + self._offset_us + span_us
            and not hurry
        ):
            return
        found: list[tuple[Anchor, int, int, float, float]] = []
        waiting = False
        for channel, line in self._lines.items():
            if self._settings.channel not in (None, channel):
                continue
            if self._offset_us is None and self._complete_us < line.edges[0].t_us + span_us:
                waiting |= not hurry or line.seen < 6
                if not hurry or line.seen < 6:
                    continue
            if candidate := self._try(line, frames_us, span_us):
                found.append((candidate[0], channel, *candidate[1:]))
        in_step = any(each[0].misfit < 0.05 for each in found)
        if found and (in_step or not waiting):
            self._lock(frames_us, *min(found, key=lambda each: (each[0].misfit, each[1])))
        elif self._offset_us is not None:
            log.info("No pulses go with the frames, so their own times are used.")
            self._lock(frames_us, Anchor(self._offset_us, 0, False), None, 1, 0, step_us)
        elif self._complete_us == math.inf:
            raise UsageError(self._complaint(step_us))
        elif not waiting:
            self._retry_us = self._complete_us + _RETRY_US * bool(self._lines)
            if self._complete_us > (self._began_us or 0) + _PATIENCE_US and not self._complained:
                self._complained = True
                log.warning("%s", self._complaint(step_us))

    def _try(
        self, line: Line, frames_us: np.ndarray, span_us: float
    ) -> tuple[Anchor, int, float, float] | None:
        """The anchor, active level, glitch length and period, if this line goes with the frames."""
        settings, first = self._settings, Line()
        until_us = span_us + (
            line.edges[0].t_us if self._offset_us is None else frames_us[0] + self._offset_us
        )
        first.edges += (edge for edge in line.edges if edge.t_us < until_us)
        glitch_us = first.glitch_us() if settings.glitch_us is None else settings.glitch_us
        edges, _ = without_glitches(list(first.edges), glitch_us)
        if not edges:
            return None
        levels = {"high": [1], "low": [0]}.get(settings.polarity) or (
            [first.active_level(edges, self._began_us or 0)] if self._offset_us is None else [1, 0]
        )
        best = None
        for active in levels:
            starts_us = np.array([edge.t_us for edge in edges if edge.value == active])
            fit = (
                anchor(frames_us, starts_us, self._offset_us, settings.first_pulse)
                if len(starts_us)
                else None
            )
            if fit and (best is None or fit.misfit < best[0].misfit):
                best = (
                    fit,
                    active,
                    glitch_us,
                    min(usual_step_us(starts_us), usual_step_us(frames_us)),
                )
        return best

    def _lock(
        self,
        frames_us: np.ndarray,
        fit: Anchor,
        channel: int | None,
        active: int,
        glitch_us: float,
        period_us: float,
    ) -> None:
        self._channel, self.assumed = channel, fit.assumed
        period_us = period_us if math.isfinite(period_us) else _FIRST_SPAN_US * 10
        self._tracker = Tracker(
            int(frames_us[0]), fit.offset_us, active, glitch_us, period_us, self._counts
        )
        self._tracker.quiet = channel is None
        for edge in () if channel is None else self._lines[channel].edges:
            self._tracker.add(edge)
        self._tracker.advance(self._complete_us)
        self._lines.clear()
        if channel is not None:
            log.info(
                "Exposures are the %s pulses on trigger input %d.", ("low", "high")[active], channel
            )
        if fit.assumed:
            log.info(
                "Nothing shows which pulse is the first frame's, so it is taken to be the first. "
                "If that is wrong, use --set %s.first_pulse=N.", self._name,
            )  # fmt: skip

    def _complaint(self, frame_step_us: float) -> str:
        name, seen = self._name, []
        for channel, line in sorted(self._lines.items()):
            rising = np.array([edge.t_us for edge in line.edges if edge.value])
            rate_hz = 1e6 / max(usual_step_us(rising), 1)
            seen.append(f"{line.seen} edges on input {channel}, at {rate_hz:.4g} Hz")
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
