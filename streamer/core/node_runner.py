"""The task of a node that has inputs."""

import asyncio
import contextlib
import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import Any

from streamer.core.calling import arguments_for
from streamer.core.edge import earliest
from streamer.core.errors import UsageError
from streamer.core.message import UNSET, Message, seal
from streamer.core.runner import Runner

log = logging.getLogger(__name__)

_EXHAUSTED = object()
_SILENCE_S = 2.0


class NodeRunner(Runner):
    """Takes messages in order of stream time, calls the node, and stamps what it returns."""

    async def run(self) -> None:
        self._gaps: set[int] = set()
        if not (self.step.live and len(self.inputs) > 1):
            return await self._keep_running()
        watch = asyncio.create_task(self._watch_for_silence())
        try:
            return await self._keep_running()
        finally:
            watch.cancel()

    async def _keep_running(self) -> None:
        while True:
            taken = sum(edge.delivered for edge in self.inputs)
            try:
                return await self._run()
            except Exception as error:
                # If no message is to blame, the same would happen again.
                if not self.step.restart or taken == sum(edge.delivered for edge in self.inputs):
                    raise
                self.node.counts["restarts"] += 1
                if (count := self.node.counts["restarts"]) & (count - 1) == 0:  # 1, 2, 4, 8...
                    log.warning("Restart %d of '%s', after: %r", count, self.step.name, error)
            await self.in_thread(self._reopen)
            self._gaps.update(range(len(self.outputs)))

    def _reopen(self) -> None:
        self._opened = False
        with contextlib.suppress(Exception):  # It has already failed.
            self.node.close()
        self.node.open()
        self._opened = True
        self.node.reset()

    async def _run(self) -> None:
        self._ended: set[str] = set()
        node, inputs, timing = self.node, self.inputs, self.step.timing
        process = node.process  # type: ignore[attr-defined]
        self._arguments = arguments = arguments_for(self.step, inputs)
        self._times_ns: deque[int] = deque(maxlen=timing.delay + 1)
        self._cause: Any = None
        self._born_ns = 0
        accepted = [port.carries for port in self.step.ports.inputs]
        joins = len(inputs) > 1
        plain = not joins and not self.step.ports.inputs[0].windowed
        one_output = len(self.outputs) == 1
        latencies_ns = self.latencies_ns
        # Calling a generator or a coroutine function runs none of it, so that needs no thread.
        awaits = inspect.iscoroutinefunction(process)
        inline = node.inline or awaits or inspect.isgeneratorfunction(process)

        while True:
            if joins and await self._note_ended_inputs():
                continue
            port = self._next_port() if joins else 0
            if port is None or not inputs[port].entries:
                if all(edge.closed for edge in inputs):
                    break
                if self.reports_time:
                    self._report_time()
                for edge in inputs if joins else ():
                    edge.held_back = bool(edge.entries)
                await self.for_input.sleep()
                continue
            message, _, born_ns = entry = inputs[port].take()
            if not isinstance(message, accepted[port]):
                if message.type_name == accepted[port].__name__:  # Received, but incomplete.
                    node.counts["malformed"] += 1
                    continue
                raise UsageError(f"It takes {accepted[port].__name__}, not {message.type_name}.")
            position = inputs[port].last_index  # Read now: the awaits below let the edge move on.
            if self.download and (arrays := message.gpu_arrays()):
                copies = await self.in_thread(self._timed, self.download, (list(arrays.values()),))
                message = message.replace(**dict(zip(arrays, copies, strict=True)))
                entry = (message, seal(message), born_ns)
            gap = message.gap and not node.spans_gaps
            if gap:
                arguments.restart()
            started_ns = perf_counter_ns()
            given = (message,) if plain else arguments.accept(port, message, position)
            if gap:
                self.busy_ns += perf_counter_ns() - started_ns
                await self._restart()
                started_ns = perf_counter_ns()
            if self.changes:
                await self._call(self.apply_changes)
                started_ns = perf_counter_ns()
            result: Any = process(*given) if inline and given else None
            done_ns = perf_counter_ns()
            self.busy_ns += done_ns - started_ns

            if given:
                self._cause = message if joins else given[0]
                self._born_ns = born_ns
                if not inline:
                    result = await self._call(process, *given)
                    done_ns = perf_counter_ns()
                elif awaits:
                    result = await result
                    done_ns = perf_counter_ns()
                if result is message and one_output and not self._gaps:
                    if self.offer(0, entry):  # Passed on unchanged, so already stamped and sealed.
                        await self.make_room(0)
                elif result is not None:
                    await self._emit_all(result)
                    done_ns = perf_counter_ns()
                latencies_ns.append(done_ns - born_ns)
            if self.reports_time:
                self._times_ns.append(message.t_ns)
                self._report_time()

        arguments.finish()
        await self._flush()
        if not (self.activity.stopping or node.counts["restarts"]):
            arguments.check_sufficient()
            await self._call(node.finish)
        self.end_outputs()

    def _next_port(self) -> int | None:
        wanted = self.node.wanted_inputs()
        ports = [index for index, port in enumerate(self.step.ports.inputs) if port.name in wanted]
        if not any(self.inputs[each].entries or not self.inputs[each].closed for each in ports):
            ports = list(range(len(self.inputs)))
        first = earliest([self.inputs[each] for each in ports])
        return None if first is None else ports[first]

    async def _note_ended_inputs(self) -> bool:
        """Tell the node of one input that has ended, if there is one that it has not heard of."""
        for port, edge in zip(self.step.ports.inputs, self.inputs, strict=True):
            if (
                edge.closed
                and not edge.entries
                and port.name not in self._ended
                and self._cause is not None
            ):
                self._ended.add(port.name)
                await self._emit_all(await self._call(self.node.input_ended, port.name))
                return True
        return False

    async def _watch_for_silence(self) -> None:
        """A camera that stalls cannot be told from one that is slow, so this only says so."""
        while True:
            before = [edge.delivered for edge in self.inputs]
            await asyncio.sleep(_SILENCE_S)
            held = [edge for edge in self.inputs if edge.held_back]
            silent = [edge for edge in self.inputs if not (edge.entries or edge.closed)]
            if held and silent and before == [edge.delivered for edge in self.inputs]:
                log.warning(
                    "Nothing has come on %s for %g s, while %d messages wait on %s. Check that "
                    "camera and its cable. What waits is dropped, and counted, past 256 MiB.",
                    ", ".join(map(str, silent)), _SILENCE_S, len(held[0].entries), held[0],
                )  # fmt: skip
                while before == [edge.delivered for edge in self.inputs]:
                    await asyncio.sleep(_SILENCE_S)

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.node.inline:
            return self._timed(function, arguments)
        return await self.in_thread(self._timed, function, arguments)

    def _timed(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        started_ns = perf_counter_ns()
        try:
            return function(*arguments)
        except StopIteration as error:  # A future cannot carry it, and would never complete.
            raise RuntimeError("the node raised StopIteration") from error
        finally:
            self.busy_ns += perf_counter_ns() - started_ns

    async def _flush(self) -> None:
        if self._cause is not None:
            await self._emit_all(await self._call(self.node.flush))

    async def _restart(self) -> None:
        await self._flush()
        await self._call(self.node.reset)
        self._gaps.update(range(len(self.outputs)))

    async def _emit_all(self, result: Any) -> None:
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, Iterator):
            # One at a time, so that a node with much to say is held back by its edges.
            while (each := await self._call(next, result, _EXHAUSTED)) is not _EXHAUSTED:
                await self._emit(each)
        else:
            for each in result if isinstance(result, list) else [result]:
                await self._emit(each)

    async def _emit(self, result: Any) -> None:
        for port, message in self.by_port(result):
            message = self._stamped(port, self._arguments.detached(message))
            if self.offer(port, (message, seal(message), self._born_ns)):
                await self.make_room(port)

    def _stamped(self, port: int, message: Message) -> Message:
        cause = self._cause
        t_ns = cause.t_ns if message.t_ns == UNSET else message.t_ns
        host_ns = cause.host_ns + t_ns - cause.t_ns if message.host_ns == UNSET else message.host_ns
        gap = message.gap or port in self._gaps
        self._gaps.discard(port)
        return message.replace(t_ns=t_ns, host_ns=host_ns, gap=gap)

    def _report_time(self) -> None:
        """Tell joins downstream the earliest time that this node can still emit."""
        timing = self.step.timing
        if timing.delay and self._times_ns:
            horizon_ns = self._times_ns[0]
        else:
            horizon_ns = min(
                edge.entries[0][0].t_ns if edge.entries else edge.horizon_ns for edge in self.inputs
            )
            if len(self.inputs) > 1 or timing.delay_ns:  # It may be holding the last message.
                horizon_ns = min(horizon_ns, self._times_ns[-1]) if self._times_ns else horizon_ns
        self.advance(horizon_ns - timing.delay_ns)
