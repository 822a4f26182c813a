"""What all nodes need while they run: a thread, outputs, tuning and counters."""

import asyncio
import contextlib
import copy
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from streamer.core.devices import Download
from streamer.core.edge import Edge, Entry, Overflow
from streamer.core.errors import NodeError, RunError, StreamerError, UsageError, unknown
from streamer.core.message import Message
from streamer.core.parameters import parameters_of
from streamer.core.plan import Step
from streamer.core.statistics import NodeStatistics
from streamer.core.waiting import Activity, Sleeper

T = TypeVar("T")
_LATENCY_SAMPLES = 4096


class Runner:
    """Runs one node as one asyncio task."""

    def __init__(self, step: Step, activity: Activity, reports_time: bool) -> None:
        self.step = step
        self.node = step.node
        self.activity = activity
        self.inputs: list[Edge] = []
        self.outputs: list[list[Edge]] = [[] for _ in step.ports.outputs]
        self.for_input = Sleeper(activity)
        self.for_room = Sleeper(activity)
        self.reports_time = reports_time
        self.download: Download | None = None
        """Set for a node that needs on the host what may reach it on a GPU."""
        self.emitted = [0] * len(self.outputs)
        self.busy_ns = 0
        self.latencies_ns: deque[int] = deque(maxlen=_LATENCY_SAMPLES)
        self.changes: deque[tuple[str, Any]] = deque()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=step.name)
        self._opened = False

    async def run(self) -> None:
        raise NotImplementedError

    def in_thread(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the node's name on whatever is raised."""
        try:
            yield
        except StreamerError as error:
            kind = UsageError if isinstance(error, UsageError) else RunError
            raise kind(f"Node '{self.step.name}': {error}") from error
        except (Exception, SystemExit) as error:
            raise NodeError(self.step.name, error) from error

    async def open(self) -> None:
        def open_node() -> None:
            self.node.open()
            self._opened = True

        with self.blamed():
            await self.in_thread(open_node)

    async def close(self) -> None:
        """Close the node, after whatever call its thread is still in."""
        try:
            with self.blamed():
                await self.in_thread(lambda: self.node.close() if self._opened else None)
        finally:
            self._thread.shutdown(wait=False)

    def tune(self, name: str, value: Any) -> None:
        """Check a new value now, from any thread, and apply it before the next message."""
        parameters = parameters_of(type(self.node))
        if name not in parameters:
            raise unknown("parameter", name, parameters, f" on node '{self.step.name}'")
        if not parameters[name].tunable or name in self._fixed():
            raise UsageError(f"{self.step.name}.{name} cannot change while the graph runs.")
        value = parameters[name].checked(value)
        trial = copy.copy(self.node)
        vars(trial).update([*self.changes.copy(), (name, value)])
        trial.validate()
        self.changes.append((name, value))

    def _fixed(self) -> tuple[str, ...]:
        """Rings and edges are sized from these."""
        return ("window", "stride") if any(p.windowed for p in self.step.ports.inputs) else ()

    def apply_changes(self) -> None:
        while self.changes:
            setattr(self.node, *self.changes.popleft())
        self.node.retune()

    def by_port(self, result: Any) -> list[tuple[int, Message]]:
        """The messages in one thing that the node returned, each with its port's index."""
        ports = self.step.ports.outputs
        if result is None:
            return []
        results = result if isinstance(result, tuple) else (result,)
        if len(results) == len(ports) and all(
            each is None or isinstance(each, port.carries)
            for each, port in zip(results, ports, strict=True)
        ):
            return [(index, each) for index, each in enumerate(results) if each is not None]
        declared = ", ".join(port.carries.__name__ for port in ports) or "None"
        found = ", ".join(type(each).__name__ for each in results)
        raise TypeError(f"it returned {found}, but its annotation says {declared}")

    def offer(self, port: int, entry: Entry) -> bool:
        """Put a message on each edge of a port. Returns True if `make_room` must follow."""
        self.emitted[port] += 1
        crowded = False
        for edge in self.outputs[port]:
            crowded |= edge.put(entry)
        return crowded

    async def make_room(self, port: int) -> None:
        for edge in self.outputs[port]:
            if edge.overflow is not Overflow.WAIT:
                await asyncio.sleep(0)  # The consumer may only need a turn on the loop.
            while edge.blocks:
                await self.for_room.sleep()

    def advance(self, horizon_ns: int) -> None:
        for edges in self.outputs:
            for edge in edges:
                edge.advance(horizon_ns)

    def end_outputs(self) -> None:
        for edges in self.outputs:
            for edge in edges:
                edge.close()

    def statistics(self, elapsed_s: float) -> NodeStatistics:
        received = sum(edge.delivered for edge in self.inputs)
        emitted = max(self.emitted, default=0)
        latencies = np.array(self.latencies_ns.copy()) / 1e6
        median, p99 = np.percentile(latencies, [50, 99]).tolist() if len(latencies) else [None] * 2
        return NodeStatistics(
            name=self.step.name,
            received=received,
            emitted=emitted,
            rate_hz=(emitted if self.outputs else received) / elapsed_s if elapsed_s else 0.0,
            busy_s=self.busy_ns / 1e9,
            latency_median_ms=median,
            latency_p99_ms=p99,
            counts={name: count for name, count in dict(self.node.counts).items() if count},
            progress=getattr(self.node, "progress", None),
        )
