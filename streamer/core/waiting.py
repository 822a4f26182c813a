"""How a node's task waits for an edge, and how we notice that every task is doing so."""

import asyncio
from collections.abc import Callable


class Activity:
    """Counts the tasks that can still make progress without help from another."""

    def __init__(self, on_stall: Callable[[], None]) -> None:
        self.on_stall = on_stall
        self.alive = 0
        self.asleep = 0
        self.stopping = False
        """Whether the sources were told to stop, as against coming to their end."""

    def check(self) -> None:
        if self.alive and self.asleep == self.alive:
            self.on_stall()


class Sleeper:
    """One task's bed. Whoever changes what it waits for wakes it, and it looks again."""

    __slots__ = ("_activity", "future")

    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self.future: asyncio.Future[None] | None = None

    def sleep(self) -> asyncio.Future[None]:
        self.future = future = asyncio.get_running_loop().create_future()
        self._activity.asleep += 1
        self._activity.check()
        return future

    def wake(self) -> None:
        future, self.future = self.future, None
        if future is not None and not future.cancelled():
            self._activity.asleep -= 1
            future.set_result(None)
