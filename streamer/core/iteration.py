"""A run's output as something to loop over, with `for` or `async for`."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from typing import Any

from streamer.core.errors import unknown
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.output import Output
from streamer.core.plan import Plan
from streamer.core.runtime import Run
from streamer.core.statistics import Statistics


class _Handover(Node):
    inline = True

    def __init__(self, queue: asyncio.Queue[Message]) -> None:
        self._queue = queue

    async def process(self, message: Message) -> None:
        await self._queue.put(message)
        await self._queue.join()  # Anything newer stays on the edge, where drops are counted.


class _Reader(Output):
    name = "stream"

    def __init__(self, output: str | None) -> None:
        self.queue: asyncio.Queue[Message] = asyncio.Queue()
        self._output = output

    def sinks(self, plan: Plan) -> dict[str, Node]:
        output = self._output or next(iter(plan.topics), None) or list(plan.steps)[-1]
        if output not in plan.topics and output.partition(".")[0] not in plan.steps:
            raise unknown("topic or node", output, {*plan.topics, *plan.steps})
        return {output: _Handover(self.queue)}


class Stream:
    """The messages of one output of a graph, which runs while they are being read.

    Leaving the loop ends the run and closes everything. After `break` in `async for` that happens
    when the loop collects the iterator; `contextlib.aclosing(aiter(stream))` makes it prompt.
    """

    def __init__(self, output: str | None, prepare: Callable[[Output], Run]) -> None:
        self._output = output
        self._prepare = prepare
        self._renew()

    def _renew(self) -> None:
        self._reader = _Reader(self._output)
        self._run = self._prepare(self._reader)
        self._used = False

    def set(self, target: str, value: Any) -> None:
        """Change the tunable parameter "NODE.PARAM" before that node's next message."""
        self._run.set(target, value)

    def stop(self) -> None:
        """End the sources. The loop ends once it has had what they already emitted."""
        self._run.stop()

    def statistics(self) -> Statistics:
        return self._run.statistics()

    async def __aiter__(self) -> AsyncIterator[Message]:
        if self._used:
            self._renew()
        self._used = True
        run, queue = self._run, self._reader.queue
        running = asyncio.create_task(run.execute())
        running.add_done_callback(lambda _: queue.put_nowait(_END))
        try:
            while (message := await queue.get()) is not _END:
                queue.task_done()
                yield message
            await running
        finally:
            if not running.done():
                run.stop()
                running.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await running

    def __iter__(self) -> Iterator[Message]:
        return iterate_in_thread(self.__aiter__())


_END = Message()


def iterate_in_thread(items: AsyncIterator[Any]) -> Iterator[Any]:
    """Drive an async generator on a loop of its own, so that a notebook's loop does not matter."""
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
    step: asyncio.Task[Any] | None = None

    async def advance() -> Any:
        nonlocal step
        step = asyncio.current_task()
        return await anext(items, _END)

    async def serve() -> None:
        finished = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), finished))
        await finished.wait()
        if step and step.cancel():  # The caller was interrupted while it waited for an item.
            await asyncio.wait([step])
        await items.aclose()  # type: ignore[attr-defined]

    served: Future[None] = Future()

    def main() -> None:
        try:
            served.set_result(asyncio.run(serve()))
        except BaseException as error:
            served.set_exception(error)

    def finish() -> None:
        if not served.done():
            loop.call_soon_threadsafe(finished.set)
            served.result()

    threading.Thread(target=main, name="streamer", daemon=True).start()
    loop, finished = started.result()
    _unfinished.add(finish)
    try:
        while (item := asyncio.run_coroutine_threadsafe(advance(), loop).result()) is not _END:
            yield item
    finally:
        _unfinished.discard(finish)
        finish()


_unfinished: set[Callable[[], None]] = set()


def _finish_all() -> None:
    for finish in list(_unfinished):
        finish()


# An iterator that is still open at exit must close its run while threads can still be used.
# `atexit` is too late for that: by then Python is already waiting for the nodes' threads.
threading._register_atexit(_finish_all)  # type: ignore[attr-defined]
