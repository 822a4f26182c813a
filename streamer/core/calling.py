"""Turns arriving messages into the arguments of `process`, according to the node's ports."""

from typing import Any

from streamer.core.edge import Edge, Overflow
from streamer.core.errors import UsageError
from streamer.core.message import Message
from streamer.core.plan import Step
from streamer.core.window import Window


class Arguments:
    """For optional ports, or a single one: each message alone, with None on the other ports."""

    def __init__(self, step: Step, edges: list[Edge]) -> None:
        self.step = step
        self.edges = edges

    def accept(self, port: int, message: Message, position: int) -> list[Any] | None:
        """The arguments of the call that this message leads to, if it leads to one.

        `position` is how many messages its edge was offered before it.
        """
        return [message if index == port else None for index in range(len(self.edges))]

    def detached(self, output: Message) -> Message:
        """`output`, made independent of memory that later arguments will reuse."""
        return output

    def restart(self) -> None:
        """Called at a gap."""

    def finish(self) -> None:
        """Called at the end of the input."""

    def check_sufficient(self) -> None:
        """Raise UsageError if an input that has ended was too short for even one call."""


class Simultaneous(Arguments):
    """For several required ports: one message from each, all with the same `t_ns`."""

    def __init__(self, step: Step, edges: list[Edge]) -> None:
        super().__init__(step, edges)
        self._held: dict[int, Message] = {}

    def accept(self, port: int, message: Message, position: int) -> list[Any] | None:
        if port in self._held or any(each.t_ns != message.t_ns for each in self._held.values()):
            self.finish()
        self._held[port] = message
        if len(self._held) < len(self.edges):
            return None
        return [self._held.pop(index) for index in range(len(self.edges))]

    def finish(self) -> None:
        self.step.node.counts["unmatched"] += len(self._held)
        self._held.clear()


class Windowed(Arguments):
    """For a Window port: every full window whose first message's index is a multiple of stride.

    The index is the message's field `index` if it has one, and otherwise counts what this edge
    was offered, so that its drops do not shift the windows.
    """

    def __init__(self, step: Step, edges: list[Edge]) -> None:
        super().__init__(step, edges)
        self._window: Window[Message] = Window((step.timing.history or 0) + 1)
        self._filled = self._called = False
        self._longest = 0

    def accept(self, port: int, message: Message, position: int) -> list[Any] | None:
        window, edge, stride = self._window, self.edges[0], self.step.timing.stride
        window.push(message)
        index = vars(message).get("index", position)
        if len(window) < window.length:
            return None
        self._filled = True
        if (index + 1 - window.length) % stride:
            return None
        # A node that is quick enough to be inline is not behind just because a burst has come.
        behind = max(stride, edge.capacity.burst) if self.step.node.inline else stride
        if edge.overflow is not Overflow.WAIT and edge.unbroken(behind):
            self.step.node.counts["skipped_outputs"] += 1  # A newer window is already complete.
            return None
        self._called = True
        return [window]

    def detached(self, output: Message) -> Message:
        return self._window.detached(output)

    def restart(self) -> None:
        if not self._filled:
            self.step.node.counts["too_few_for_a_window"] += len(self._window)
        self._filled = False
        self._longest = max(self._longest, len(self._window))
        self._window.clear()

    def finish(self) -> None:
        self.restart()

    def check_sufficient(self) -> None:
        if self._called or self.step.live:
            return
        if self._longest == self._window.length:
            raise UsageError("No whole window begins at a multiple of `stride`. Lower `stride`.")
        raise UsageError(
            f"Its window is {self._window.length} messages, and the input has at most "
            f"{self._longest} in a row. Lower `window`, or give it a longer input."
        )


def arguments_for(step: Step, edges: list[Edge]) -> Arguments:
    first = step.ports.inputs[0]
    if first.windowed:
        return Windowed(step, edges)
    if len(edges) > 1 and not first.optional:
        return Simultaneous(step, edges)
    return Arguments(step, edges)
