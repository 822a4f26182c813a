"""In the first process: a node whose methods run in a worker."""

import contextlib
import dataclasses
import itertools
import logging
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from streamer.core.edge import Overflow
from streamer.core.errors import RunError, UsageError
from streamer.core.input import Undecoded
from streamer.core.message import Message
from streamer.core.parameters import parameters_of
from streamer.core.runner import Runner
from streamer.core.window import Window
from streamer.workers.host import MOST_AT_ONCE
from streamer.workers.link import needs_no_copy
from streamer.workers.process import WorkerProcess


class StandIn:
    """Mixed in ahead of the node's own class, which still gives its parameters and its ports."""

    inline = False
    takes_gpu_arrays = False

    def place(self, worker: WorkerProcess, runner: Runner, described: dict[str, Any]) -> None:
        self._worker, self._runner, self._described = worker, runner, described
        self._state: dict[str, Any] = {}

    def open(self) -> None:
        node: Any = self
        self._link, self._batch = self._worker.connect(), 1
        self._ready: deque[Any] = deque()
        given = {"playback": dataclasses.asdict(node.playback), "device": node.device}
        given["attributes"] = {"name": node.name} if "name" in vars(node) else {}
        given["parameters"] = self._described["parameters"] | self._tunable()
        try:
            self._unpacked(self._ask("open", self._described | given | {"path": sys.path})[0])
        except BaseException:
            self._disconnect()
            raise

    def close(self) -> None:
        try:
            if self._worker.is_alive:
                self._called("close")
        finally:
            self._disconnect()

    def _disconnect(self) -> None:
        self._ready.clear()
        self._worker.disconnect(self._link)

    def _tunable(self) -> dict[str, Any]:
        names = (name for name, each in parameters_of(type(self)).items() if each.tunable)
        return to_jsonable_python({name: getattr(self, name) for name in names})

    def _ask(self, verb: str, given: Any) -> list[Any]:
        self._send(verb, given)
        return self._answer(verb)

    def _send(self, verb: str, given: Any) -> None:
        with contextlib.suppress(ConnectionError):  # Its answer tells of that.
            self._link.send([verb, given])

    def _answer(self, verb: str) -> list[Any]:
        try:
            results, state, records, busy_s = self._link.receive()
        except (EOFError, OSError):
            raise RunError(self._worker.obituary()) from None
        self._runner.node.counts.update(state.pop("counts", {}))
        self._state |= state
        if verb == "process":  # The runner does not time a call that it only awaits.
            self._runner.busy_ns += round(1e9 * busy_s)
        for name, level, text in records:
            logging.getLogger(name).log(level, "%s", text)
        return [self._taken(each) for each in results]

    def _taken(self, packed: Any) -> Any:
        """Messages are unpacked at once, while the link still knows their memory."""
        match packed:
            case ["message", message]:
                return self._link.unpacked(message)
            case ["undecoded", message]:
                return Undecoded(self._taken(message))
            case ["tuple" | "list" as kind, *parts]:
                return (tuple if kind == "tuple" else list)(map(self._taken, parts))
            case ["error", is_usage, text]:
                return (UsageError if is_usage else RunError)(text)
        return packed

    def _unpacked(self, result: Any) -> Any:
        if isinstance(result, Exception):
            raise result
        return self._more() if isinstance(result, str) and result == "more" else result

    def _more(self) -> Iterator[Any]:
        while True:
            results = deque(self._ask("next", None))
            while results:
                if isinstance(result := results.popleft(), str):
                    return
                yield self._unpacked(result)

    def _called(self, name: str, *arguments: Any, changes: dict[str, Any] | None = None) -> Any:
        return self._unpacked(self._ask("call", [name, arguments, changes or {}])[0])

    async def process(self, *given: Any) -> Any:
        if not self._ready:
            calls = [given, *([each] for each in self._upcoming())]
            if all(isinstance(e, Message) and needs_no_copy(e) for call in calls for e in call):
                self._send_calls(calls)  # Quicker than handing it to a thread.
            else:
                await self._runner.in_thread(self._send_calls, calls)
            await self._link.readable()
            self._ready.extend(self._answer("process"))
            self._batch = min(2 * len(self._ready), MOST_AT_ONCE)
        result = self._ready.popleft()
        return given[0] if isinstance(result, str) and result == "same" else self._unpacked(result)

    def _upcoming(self) -> Iterator[Message]:
        """Those that are sure to be the next calls' arguments, and so can go along now."""
        runner, (edge, *others) = self._runner, self._runner.inputs
        port = runner.step.ports.inputs[0]
        if others or port.windowed or edge.overflow is not Overflow.WAIT or runner.download:
            return iter(())
        if runner.step.restart:  # If the worker died, no one could say which was to blame.
            return iter(())
        queued = (entry[0] for entry in itertools.islice(edge.entries, self._batch - 1))
        return itertools.takewhile(lambda e: not e.gap and isinstance(e, port.carries), queued)

    def _send_calls(self, calls: list[Any]) -> None:
        def packed(argument: Message | Window[Any] | None) -> Any:
            flat = argument.flattened() if isinstance(argument, Window) else argument
            return None if flat is None else self._link.packed(flat)

        self._send("process", [list(map(packed, call)) for call in calls])

    def read(self) -> Iterator[Any]:
        yield from self._called("read", list(self.unused_outputs))  # type: ignore[attr-defined]

    def wanted_inputs(self) -> tuple[str, ...]:
        return tuple(self._state["wanted"])

    def input_ended(self, port: str) -> Any:
        return self._called("input_ended", port)

    def retune(self) -> None:
        self._called("retune", changes=self._tunable())

    def flush(self) -> Any:
        return self._called("flush")

    def reset(self) -> None:
        self._called("reset")

    def finish(self) -> None:
        self._called("finish")

    @property
    def progress(self) -> float | None:
        return self._state.get("progress")

    @property
    def period_ns(self) -> int:
        return int(self._state["period_ns"])
