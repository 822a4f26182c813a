"""Pairs any two streams by time."""

from collections import deque
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

from pydantic import Field

from streamer.core.message import Message
from streamer.core.node import Node, Timing

L = TypeVar("L", bound=Message)
R = TypeVar("R", bound=Message)


class Pair(NamedTuple, Generic[L, R]):
    left: L
    right: R


class Join(Node):
    """Gives each left message the nearest right one, restamped so that a node can take both."""

    inline = True
    spans_gaps = True

    tolerance_ms: Annotated[float, Field(ge=0, description="The most that they may differ.")]
    clock: Annotated[
        Literal["sensor", "host"], Field(description="sensor, or host for two cameras' streams.")
    ] = "sensor"

    def timing(self) -> Timing:
        return Timing(history=None, delay_ns=round(1e6 * self.tolerance_ms))

    def open(self) -> None:
        self._lefts: deque[Message] = deque()
        self._rights: deque[Message] = deque()
        self._used: Message | None = None
        self._gap = False

    def _time_ns(self, message: Message) -> int:
        return message.t_ns if self.clock == "sensor" else message.host_ns

    def wanted_inputs(self) -> tuple[str, ...]:
        if self.clock == "sensor":
            return ()
        return ("right",) if self._lefts else ("left",)

    def process(self, left: L | None, right: R | None) -> list[Pair[L, R]]:
        if left is not None:
            self._lefts.append(left)
        if right is not None:
            self._gap |= right.gap
            self._rights.append(right)
        # In stream order, a left message shows that no earlier right one is still to come.
        passed_ns = left.t_ns - 1e6 * self.tolerance_ms if left and self.clock == "sensor" else None
        pairs = []
        while self._lefts and (
            self._passed(self._lefts[0])
            or (passed_ns is not None and self._lefts[0].t_ns < passed_ns)
        ):
            pairs += self._settle(self._lefts.popleft())
        while len(self._rights) > 2:
            self._forget()
        return pairs  # type: ignore[return-value]

    def _passed(self, left: Message) -> bool:
        return bool(self._rights) and self._time_ns(self._rights[-1]) >= self._time_ns(left)

    def _settle(self, left: Message) -> list[Pair[Message, Message]]:
        def distance_ns(right: Message) -> int:
            return abs(self._time_ns(right) - self._time_ns(left))

        self._gap |= left.gap
        right = min(self._rights, key=distance_ns, default=None)
        if right is None or distance_ns(right) > 1e6 * self.tolerance_ms:
            self.counts["unmatched_left"] += 1
            return []
        while self._rights[0] is not right:
            self._forget()
        self._used = right
        gap, self._gap = self._gap, False
        stamps = {"t_ns": left.t_ns, "host_ns": left.host_ns, "gap": gap}
        return [Pair(left.replace(**stamps), right.replace(**stamps))]

    def _forget(self) -> None:
        self.counts["unmatched_right"] += self._rights.popleft() is not self._used

    def flush(self) -> list[Pair[Message, Message]]:
        pairs = [pair for left in self._lefts for pair in self._settle(left)]
        while self._rights:
            self._forget()
        return pairs
