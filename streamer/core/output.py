"""The interface through which publishers and files attach to a run."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.core.errors import UsageError
from streamer.core.input import Input
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.plan import Plan

if TYPE_CHECKING:
    from streamer.core.runtime import Run


class Output:
    """Somewhere that a run's messages go. Its methods are listed in the order of their use."""

    name = "output"

    def sinks(self, plan: Plan) -> dict[str, Node]:
        """A node to receive each topic that this output wants."""
        return {}

    def attach(self, run: "Run") -> None:
        """For an output that watches or steers the run."""

    def tap(self, node: Input, live: bool) -> Callable[[Message], None] | None:
        """What to call, on the input's thread, with each of its undecoded messages."""
        return None

    def claim(self) -> None:
        """Raise UsageError if the output cannot be used. Must not change any file."""

    async def ready(self) -> None:
        """Return when the sources may start."""

    def finish(self) -> None:
        """Called if the run went well, after the last message."""

    def interrupt(self) -> None:
        """The run was told to stop, so stop waiting for anyone outside it."""

    async def close(self) -> None:
        """Finish writing and release everything. Called however the run ends, if `claim` was."""


class FileOutput(Output):
    """Touches the disk only once it has something to write, so a refused run harms no file."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        self.overwrite = overwrite
        self.created = False
        self._creating = threading.Lock()

    def create(self) -> None:
        """Make the files, replacing any that are there."""
        raise NotImplementedError

    def ensure_created(self) -> None:
        with self._creating:
            if not self.created:
                try:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    self.create()
                except OSError as error:
                    raise UsageError(f"Cannot write {self.path}: {error}.") from error
                self.created = True

    def finish(self) -> None:
        self.ensure_created()  # Or an earlier run's files would pass for this one's.
