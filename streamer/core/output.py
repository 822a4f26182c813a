"""The interface through which publishers and files attach to a run."""

from collections.abc import Callable

from streamer.core.input import Input
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.plan import Plan


class Output:
    """Somewhere that a run's messages go. Its methods are listed in the order of their use."""

    name = "output"

    def sinks(self, plan: Plan) -> dict[str, Node]:
        """A node to receive each topic that this output wants."""
        return {}

    def tap(self, node: Input, live: bool) -> Callable[[Message], None] | None:
        """What to call, on the input's thread, with each of its undecoded messages."""
        return None

    def claim(self) -> None:
        """Raise UsageError if the output cannot be used. Must not change any file."""

    def open(self) -> None:
        """Create files. By now every input, node and output has been found good."""

    async def ready(self) -> None:
        """Return when the sources may start."""

    def interrupt(self) -> None:
        """The run was told to stop, so stop waiting for anyone outside it."""

    async def close(self) -> None:
        """Finish writing and release everything. Called however the run ends, if `claim` was."""
