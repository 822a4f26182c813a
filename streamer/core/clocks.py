"""Relations between clocks that tick at slightly different rates."""

import math
import time

from streamer.core.message import UNSET, Message


class ClockFit:
    """A running straight line from one clock to another in the same unit, that forgets slowly.

    `memory` is in samples. Until they span a good deal more than `settling`, the clocks are taken
    to tick alike, so that a few close and noisy samples cannot tilt the line.
    """

    def __init__(self, memory: float, settling: float) -> None:
        self._keep = 1 - 1 / memory
        self._stiffness = settling**2
        self._origin: tuple[int, int] | None = None
        self._weight = self._mean = self._lead = self._spread = self._tilt = 0.0

    def __bool__(self) -> bool:
        return self._origin is not None

    def add(self, source: int, target: int) -> None:
        # Differences from the first sample, since a float cannot hold Unix time to the nanosecond.
        self._origin = origin = self._origin or (source, target - source)
        x, lead = source - origin[0] - self._mean, target - source - origin[1] - self._lead
        self._weight = self._keep * self._weight + 1
        old = 1 - 1 / self._weight
        self._mean += x / self._weight
        self._lead += lead / self._weight
        self._spread = self._keep * self._spread + old * x * x
        self._tilt = self._keep * self._tilt + old * x * lead

    @property
    def drift(self) -> float:
        """How much faster the target clock runs, as a fraction."""
        return self._tilt / (self._spread + self._stiffness)

    def __call__(self, source: int) -> int:
        assert self._origin is not None
        lead = self._lead + self.drift * (source - self._origin[0] - self._mean)
        return source + self._origin[1] + round(lead)


class HostClock:
    """Maps a camera's clock to Unix time, from when its data arrives.

    Data is only ever late, so the line goes through the promptest arrival of each second. What is
    left is the camera's least latency, which cannot be seen from here.
    """

    _SPAN_NS = 10**9

    def __init__(self) -> None:
        self._restart(0)

    def _restart(self, t_ns: int) -> None:
        self._fit = ClockFit(memory=30, settling=self._SPAN_NS)
        self._since_ns = t_ns
        self._promptest: tuple[int, int] | None = None

    def __bool__(self) -> bool:
        return self._promptest is not None

    def observe(self, t_ns: int, arrival_ns: int) -> None:
        if self._promptest is None or abs(self(t_ns) - arrival_ns) > 10 * self._SPAN_NS:
            self._restart(t_ns)  # The first sample, or one of the clocks was set.
        elif t_ns - self._since_ns >= self._SPAN_NS:
            self._fit.add(*self._promptest)
            self._since_ns, self._promptest = t_ns, None
        best = self._promptest
        if best is None or arrival_ns - t_ns < best[1] - best[0]:
            self._promptest = (t_ns, arrival_ns)

    def __call__(self, t_ns: int) -> int:
        assert self._promptest is not None
        latest_ns = t_ns + self._promptest[1] - self._promptest[0]
        return min(self._fit(t_ns), latest_ns) if self._fit else latest_ns


class Unwrapper:
    """Undoes the wraps of a counter of microseconds or nanoseconds, of any number of bits."""

    _LONGEST_STEP = 1000
    """Across a wrap, in usual steps."""

    def __init__(self) -> None:
        self.wraps = 0
        self._added_ns = 0
        self._last_ns: int | None = None
        self._step_ns = math.inf

    def __call__(self, t_ns: int) -> int | None:
        """The time that goes on rising, or None if it has fallen and no wrap explains it."""
        last_ns, self._last_ns = self._last_ns, t_ns
        if last_ns is not None and t_ns < last_ns:
            ranges_ns = (unit << (last_ns // unit).bit_length() for unit in (1, 1000))
            range_ns = min(ranges_ns)
            if range_ns + t_ns - last_ns > min(self._LONGEST_STEP * self._step_ns, range_ns / 4):
                return None
            self._added_ns += range_ns
            self.wraps += 1
        elif last_ns is not None and t_ns > last_ns:
            self._step_ns = t_ns - last_ns
        return t_ns + self._added_ns


class Continuity:
    """Keeps a live stream's time rising when its clock starts again, with the outage in it."""

    _SAME_CLOCK_NS = 10**9

    def __init__(self) -> None:
        self._offset_ns, self._interrupted = 0, False
        self._last: tuple[int, int] | None = None

    def interrupt(self) -> None:
        self._interrupted = True

    def continued(self, message: Message) -> Message:
        now_ns = time.monotonic_ns()
        if self._interrupted and self._last:
            end_ns, heard_ns = self._last
            t_ns, due_ns = message.t_ns + self._offset_ns, end_ns + now_ns - heard_ns
            if not end_ns < t_ns < due_ns + self._SAME_CLOCK_NS:
                # In whole microseconds, which is what events count.
                self._offset_ns = -(-(due_ns - message.t_ns) // 1000) * 1000
        self._interrupted = False
        if self._offset_ns:
            message = message.shifted(self._offset_ns).replace(host_ns=message.host_ns)
        self._last = max(message.end_ns, self._last[0] if self._last else UNSET), now_ns
        return message
