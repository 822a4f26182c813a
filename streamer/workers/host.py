"""In a worker: makes one node, and calls it as its stand-in asks."""

import contextlib
import logging
import sys
import time
import traceback
from collections import deque
from collections.abc import Iterator
from typing import Any

from streamer.compute.processors import to_host
from streamer.core.errors import StreamerError, UsageError
from streamer.core.input import Undecoded
from streamer.core.message import Message
from streamer.core.node import Source
from streamer.core.playback import Playback
from streamer.core.registry import find_node
from streamer.core.window import Window
from streamer.workers.link import Link

MOST_AT_ONCE = 32
_BATCH_S = 0.002
"""Quick calls share one trip between the processes, for this long."""
_BATCH_BYTES = 2**24
_END = object()


class Logs(logging.Handler):
    """Keeps records for the next answer, so that the first process logs them as its own."""

    def __init__(self) -> None:
        super().__init__()
        self._records: deque[tuple[str, int, str]] = deque(maxlen=1000)

    def emit(self, record: logging.LogRecord) -> None:
        self._records.append((record.name, record.levelno, record.getMessage()))

    def taken(self) -> list[tuple[str, int, str]]:
        with self.lock:  # type: ignore[union-attr]
            return [self._records.popleft() for _ in range(len(self._records))]


class Host:
    def __init__(self, link: Link, logs: Logs) -> None:
        self._link, self._logs = link, logs
        self._node: Any = None
        self._results: Iterator[Any] = iter(())
        self._is_open = False
        self._bytes = 0

    def serve(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._link.send(self._answer(*self._link.receive()))
        if self._is_open:  # So that a camera is stopped, even after the first process was killed.
            self._node.close()

    def _answer(self, verb: str, given: Any) -> list[Any]:
        results: list[Any] = []
        began_s, self._bytes = time.perf_counter(), 0
        try:
            for result in getattr(self, f"_{verb}")(given):
                results.append(result)
                if time.perf_counter() - began_s > _BATCH_S or self._bytes > _BATCH_BYTES:
                    break
        except BaseException as error:
            results.append(["error", isinstance(error, UsageError), _described(error)])
        return [results, self._state(), self._logs.taken(), time.perf_counter() - began_s]

    def _state(self) -> dict[str, Any]:
        node = self._node
        if not self._is_open:
            return {}
        counts = dict(node.counts)
        node.counts.clear()
        if isinstance(node, Source):
            return {"counts": counts, "progress": node.progress, "period_ns": node.period_ns}
        return {"counts": counts, "wanted": node.wanted_inputs()}

    def _open(self, given: dict[str, Any]) -> Iterator[Any]:
        sys.path[:] = given["path"]
        self._node = node = find_node(given["uses"])(**given["parameters"])
        node.playback, node.device = Playback(**given["playback"]), given["device"]
        vars(node).update(given["attributes"])
        self._windowed = any(port.windowed for port in node.ports().inputs)
        node.open()
        self._is_open = True
        yield None

    def _call(self, given: list[Any]) -> Iterator[Any]:
        name, arguments, changes = given
        vars(self._node).update(changes)
        self._is_open &= name != "close"
        if name == "read":
            self._node.unused_outputs.update(arguments.pop())
        yield self._packed(getattr(self._node, name)(*arguments))

    def _process(self, calls: list[list[Any]]) -> Iterator[Any]:
        # All are unpacked, also those that time will not allow, so that each is let go.
        unpacked = [[each and self._link.unpacked(each) for each in call] for call in calls]
        for messages in unpacked:
            result = self._node.process(*(map(Window.of, messages) if self._windowed else messages))
            if result is not None and result is messages[0]:
                yield "same"
                continue
            yield (packed := self._packed(result))
            if packed == "more":
                return

    def _next(self, _: None) -> Iterator[Any]:
        live = getattr(self._node, "live", False) or not getattr(self._node, "replayable", True)
        # A camera's next result would hold this one back.
        for _call in range(1 if live else MOST_AT_ONCE):
            if (result := next(self._results, _END)) is _END:
                yield "end"
                return
            yield self._packed(result)

    def _packed(self, result: Any) -> Any:
        match result:
            case None:
                return None
            case Message():
                result = result.replace(**{k: to_host(v) for k, v in result.gpu_arrays().items()})
                self._bytes += sum(each.nbytes for each in result.arrays().values())
                return ["message", self._link.packed(result)]
            case Undecoded():
                return ["undecoded", self._packed(result.message)]
            case tuple() | list():
                return [
                    "tuple" if isinstance(result, tuple) else "list",
                    *map(self._packed, result),
                ]
            case Iterator():
                self._results = result
                return "more"
        raise TypeError(f"it returned {type(result).__name__}, which is no message")


def _described(error: BaseException) -> str:
    if isinstance(error, StreamerError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error}\n  in {place.name}, {place.filename}:{place.lineno}"
