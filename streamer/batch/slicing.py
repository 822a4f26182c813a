"""Decides where an input can be cut, and by how much its slices must overlap."""

import bisect
import contextlib
import math
from typing import NamedTuple

from streamer.core.errors import UsageError
from streamer.core.graph import Graph
from streamer.core.input import Input, Undecoded
from streamer.core.message import Message
from streamer.core.plan import Plan
from streamer.core.playback import Playback
from streamer.core.runtime import Run
from streamer.export.output import Exporter
from streamer.running import run

_SLICES_PER_WORKER = 4
_LEAST_MARGINS = 4
"""In a slice, or most of the work would be done twice."""
_LONGEST_SLICE_NS = 60 * 10**9


class Slice(NamedTuple):
    """It plays from `start_s` for `duration_s`, and keeps what is stamped within `kept_ns`."""

    start_s: float = 0.0
    duration_s: float | None = None
    kept_ns: tuple[float, float] = (-math.inf, math.inf)


def why_whole(plan: Plan) -> str | None:
    """Why each input of this graph must be run from end to end, if it must."""
    if sum(not step.feeds for step in plan.steps.values()) > 1:
        return "it has several inputs"
    for name, step in plan.steps.items():
        if step.timing.history is None and not step.timing.forgets:
            return f"'{name}' depends on all that came before"
    return None


def stateless_topics(plan: Plan) -> set[str]:
    """Those with no node before them that declares a history."""
    remembers: dict[str, bool] = {}
    for name, step in plan.steps.items():
        remembers[name] = step.timing.history != 0 or any(remembers[e.node] for e in step.feeds)
    return {topic for topic, feed in plan.topics.items() if not remembers[feed.node]}


class _Probe(Exporter):
    """Stops a run once it has the times of each windowed topic's first two messages."""

    name = "probe"

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.times_ns: dict[str, list[int]] = {topic: [] for topic in plan.topics}
        self._awaited = plan.topics.keys() - stateless_topics(plan)

    def attach(self, run: Run) -> None:
        self._run = run

    def write(self, topic: str, message: Message) -> None:
        self.times_ns[topic] = [*self.times_ns[topic], message.t_ns][:2]
        if all(len(self.times_ns[each]) == 2 for each in self._awaited or [topic]):
            self._run.stop()


class Survey:
    """The times of an input's messages, from one quick reading of it."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._plan = graph, Plan(graph)
        (node,) = (e.node for e in self._plan.steps.values() if isinstance(e.node, Input))
        node.playback, self._times_ns = Playback(), []
        origin_ns, self._end_ns = None, 0
        node.open()
        with contextlib.closing(node):
            for result in node.read():
                first = None if result is None else result[0]
                if first is not None and not first.timeless:
                    origin_ns = first.t_ns if origin_ns is None else origin_ns
                    if not isinstance(result, Undecoded):
                        self._times_ns.append(first.t_ns)
                        self._end_ns = first.end_ns
        if origin_ns is None or not self._times_ns:
            raise UsageError(f"{node.source} holds no message.")
        self._origin_ns, self.rises = origin_ns, self._times_ns == sorted(self._times_ns)
        self.length_ns = self._end_ns - self._times_ns[0]

    def margin_ns(self) -> int:
        """A first guess, from the start of a run. A seam that differs makes it grow."""
        probe = _Probe(self._plan)
        with contextlib.suppress(UsageError):  # A slice will meet it again, if it is real.
            run(self._graph, probe, duration_s=max(self.length_ns / _LEAST_MARGINS / 1e9, 1e-6))
        seconds_ns = [each[1] for each in probe.times_ns.values() if len(each) == 2]
        return 2 * (max(seconds_ns, default=self._end_ns) - self._times_ns[0])

    def cuts_ns(self, workers: int, margin_ns: int) -> list[int]:
        wanted = max(_SLICES_PER_WORKER * workers, -(-self.length_ns // _LONGEST_SLICE_NS))
        count = max(1, min(wanted, self.length_ns // max(_LEAST_MARGINS * margin_ns, 1)))
        return [self._times_ns[0] + self.length_ns * n // count for n in range(1, count)]

    def slices(self, cuts_ns: list[int], margin_ns: int) -> list[Slice]:
        found = []
        for first_ns, stop_ns in zip([-math.inf, *cuts_ns], [*cuts_ns, math.inf], strict=True):
            start_ns = self._start_before(first_ns - margin_ns)
            ends = stop_ns + margin_ns <= self._end_ns
            duration_s = (stop_ns + margin_ns - start_ns) / 1e9 if ends else None
            found.append(Slice((start_ns - self._origin_ns) / 1e9, duration_s, (first_ns, stop_ns)))
        return found

    def _start_before(self, t_ns: float) -> float:
        if self._end_ns > self._times_ns[-1]:  # Messages that cover a span can be cut anywhere.
            return max(t_ns, self._origin_ns)
        # A window that counts its messages from the start must still fall where it did.
        index = max(0, bisect.bisect_right(self._times_ns, t_ns) - 1)
        index -= index % math.prod(step.timing.stride for step in self._plan.steps.values())
        return self._times_ns[index] if index else self._origin_ns
