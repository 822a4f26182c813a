"""One run of a graph, from opening its nodes to closing them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any

from streamer.core.devices import Device, Download
from streamer.core.edge import Edge
from streamer.core.errors import RunError, StreamerError
from streamer.core.graph import Graph, NodeEntry, split_target
from streamer.core.input import Input
from streamer.core.memory import keep_trimming, peak_memory_bytes
from streamer.core.node import Source
from streamer.core.node_runner import NodeRunner
from streamer.core.output import Output
from streamer.core.plan import Plan
from streamer.core.playback import Playback
from streamer.core.runner import Runner
from streamer.core.source_runner import SourceRunner
from streamer.core.statistics import Statistics
from streamer.core.waiting import Activity
from streamer.core.wiring import Wiring


class Run:
    """A graph that is ready to run once. Building it checks the graph, and opens nothing.

    `stop`, `set` and `statistics` may be called from any thread.
    """

    def __init__(
        self,
        graph: Graph,
        playback: Playback | None = None,
        outputs: Iterable[Output] = (),
        device: Device = "cpu",
        download: Download | None = None,
    ) -> None:
        self.device, self.download = device, download
        self.playback = playback or Playback()
        self.plan = Plan(graph, self.playback.live)
        self.on_start: Callable[[], object] = lambda: None
        """Called when everything is open, just before the sources start."""
        self._outputs = list(outputs)
        for output in self._outputs:
            output.attach(self)
            for topic, sink in output.sinks(self.plan).items():
                entry = NodeEntry(type(sink), graph.topics.get(topic, topic), {})
                self.plan.add(f"{output.name}:{topic}", sink, entry)
        self._activity = Activity(self._resolve_stall)
        self.runners: dict[str, Runner] = {}
        self._sources: list[SourceRunner] = []
        self._edges: list[Edge] = []
        self._connect()
        self._used = False
        self._tasks: list[asyncio.Task[None]] = []
        self._failure: BaseException | None = None
        self._started: tuple[float, float] | None = None
        self._ended: tuple[float, float] | None = None

    def _connect(self) -> None:
        wiring = Wiring(self.plan)
        for name, step in self.plan.steps.items():
            step.node.playback, step.node.device = self.playback, self.device
            reports_time = name in wiring.before_a_join
            if isinstance(step.node, Source):
                source = SourceRunner(step, self._activity, reports_time, self.playback)
                if isinstance(step.node, Input):
                    for output in self._outputs:
                        source.record = output.tap(step.node, step.live) or source.record
                self._sources.append(source)
                self.runners[name] = source
                continue
            self.runners[name] = runner = NodeRunner(step, self._activity, reports_time)
            runner.download = None if step.node.takes_gpu_arrays else self.download
            for feed, port in zip(step.feeds, step.ports.inputs, strict=True):
                producer = self.runners[feed.node]
                edge = Edge(
                    (feed.node, feed.port, name, port.name),
                    wiring.capacity(feed, step),
                    wiring.overflow(feed, step),
                    producer.for_room,
                    runner.for_input,
                )
                producer.outputs[feed.position].append(edge)
                runner.inputs.append(edge)
                self._edges.append(edge)

    async def execute(self) -> Statistics:
        """Run until the sources end or `stop` is called, and everything queued is through.

        Cancelling does not wait for the queues. However it ends, every node and output is closed.
        """
        if self._used:
            raise RuntimeError("A run can be executed only once. Prepare another.")
        self._used = True
        try:
            async with contextlib.AsyncExitStack() as stack:
                for runner in self.runners.values():
                    stack.push_async_callback(self._close, runner)
                await self._open(stack)
                await self._flow()
                if self.started and not self._failure:
                    for output in self._outputs:
                        output.finish()
        except StreamerError as error:
            self._failure = self._failure or error
        finally:
            for edge in self._edges:
                edge.abandon()
        if self._failure:
            raise self._failure
        return self.statistics()

    async def _open(self, stack: contextlib.AsyncExitStack) -> None:
        # Cheap refusals come first.
        for output in self._outputs:
            output.claim()
            stack.push_async_callback(self._close, output)
        for runner in self.runners.values():
            if not self._activity.stopping:
                await runner.open()
        for output in self._outputs:
            await output.ready()

    async def _close(self, thing: Runner | Output) -> None:
        try:
            await thing.close()
        except StreamerError as error:
            self._failure = self._failure or error

    async def _flow(self) -> None:
        if self._activity.stopping:
            return
        self.on_start()
        self._started = _clocks()
        self._activity.alive = len(self.runners)
        self._tasks = [asyncio.create_task(self._drive(each)) for each in self.runners.values()]
        trimming = asyncio.create_task(keep_trimming())
        try:
            await asyncio.gather(*self._tasks, return_exceptions=True)
        except asyncio.CancelledError:
            self.stop()
            raise
        finally:
            trimming.cancel()
            self._ended = _clocks()

    async def _drive(self, runner: Runner) -> None:
        try:
            with runner.blamed():
                await runner.run()
        except StreamerError as error:
            if not isinstance(runner, SourceRunner):
                return self._abort(error)
            # What the source gave before it failed is good, so let that through.
            self._failure = self._failure or error
            self._activity.stopping = True
            for source in self._sources:
                source.stop()
        self._activity.alive -= 1
        return self._activity.check()

    def _abort(self, error: StreamerError) -> None:
        self._failure = self._failure or error
        self.stop()
        for task in self._tasks:
            task.cancel()

    def _resolve_stall(self) -> None:
        if any(edge.blocks and edge.held_back and edge.grow() for edge in self._edges):
            return
        full = ", ".join(str(edge) for edge in self._edges if edge.blocks)
        awaited = ", ".join(
            str(edge)
            for runner in self.runners.values()
            for edge in runner.inputs
            if not (edge.entries or edge.closed) and any(each.entries for each in runner.inputs)
        )
        self._abort(
            RunError(
                f"The graph has stalled. Full: {full}. Awaited: {awaited}. The nodes before the "
                "awaited edge hold their outputs back for longer than the full ones can wait."
            )
        )

    def stop(self) -> None:
        """End the sources now. What they have already emitted still goes through."""
        self._activity.stopping = True
        for source in self._sources:
            source.stop()
        for output in self._outputs:
            output.interrupt()

    def set(self, target: str, value: Any) -> None:
        """Change the tunable parameter "NODE.PARAM" before that node's next message."""
        name, parameter = split_target(target, self.runners)
        self.runners[name].tune(parameter, value)

    @property
    def started(self) -> bool:
        return self._started is not None

    def statistics(self) -> Statistics:
        now = self._ended or _clocks()
        began = self._started or now
        elapsed_s = now[0] - began[0]
        return Statistics(
            elapsed_s=elapsed_s,
            cpu_s=now[1] - began[1],
            peak_memory_bytes=peak_memory_bytes(),
            nodes=tuple(runner.statistics(elapsed_s) for runner in self.runners.values()),
            edges=tuple(edge.statistics() for edge in self._edges),
        )


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()
