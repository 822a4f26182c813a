"""Joins a writer of some other program's format to a run."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from streamer.core.errors import RunError, UsageError
from streamer.core.files import check_writable
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.output import Output
from streamer.core.plan import Plan


class Exporter(Output):
    """Define `write`, and perhaps `release`. They are called one at a time, off the event loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def sinks(self, plan: Plan) -> dict[str, Node]:
        return {topic: _Topic(self, topic) for topic in plan.topics if self.takes(topic, plan)}

    def takes(self, topic: str, plan: Plan) -> bool:
        return True

    def write(self, topic: str, message: Message) -> None:
        raise NotImplementedError

    def release(self) -> None:
        """Called however the run ends."""

    async def close(self) -> None:
        def released() -> None:
            with self.alone():
                self.release()

        await asyncio.to_thread(released)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise RunError(f"Cannot write the {self.name} output: {error}.") from error


def claim_folder(path: Path) -> None:
    """Another program's folder is never written into, as it could then hold two exports."""
    check_writable(path)
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UsageError(f"{path} already exists. Choose a new folder, or remove that one.")


class _Topic(Node):
    def __init__(self, exporter: Exporter, topic: str) -> None:
        self._exporter, self._topic = exporter, topic

    def process(self, message: Message) -> None:
        with self._exporter.alone():
            self._exporter.write(self._topic, message)
