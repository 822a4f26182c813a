"""Plays a recording's inputs and topics into a graph."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.core.input import Driver, Input, check_exists
from streamer.core.message import Message
from streamer.core.node import Source
from streamer.transport.recording import REPEAT_NS, Recording

_LEAD_NS = 2 * REPEAT_NS
"""A jump lands this far before the start, so that a calibration comes first."""


class Replay(Driver):
    reads = "an .mcap recording"
    replays = True

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".mcap")

    def open(self, location: str, node: Input) -> None:
        self._recording = Recording(location)
        self._recording.counts = node.counts
        # Only the first pass of a loop skips anything.
        self._skip_ns = round(1e9 * node.playback.start_s) if node.playback else 0
        inputs = self._recording.inputs
        topics = {name: topic for name, (family, topic) in inputs.items() if family == node.family}
        if not topics:
            held = [f"a {family} input" for family, _ in inputs.values()] + self._recording.topics
            raise UsageError(f"{location} holds no {node.family} input, but: {', '.join(held)}.")
        if len(topics) > 1 and node.name not in topics:
            raise UsageError(
                f"{location} holds several {node.family} inputs, and none is called "
                f"'{node.name}'. Name the input node after one of: {', '.join(topics)}."
            )
        self._topic = topics.get(node.name) or next(iter(topics.values()))

    def read(self) -> Iterator[Message]:
        skip_ns, self._skip_ns = self._skip_ns, 0
        for message in self._skipping(skip_ns) if skip_ns > _LEAD_NS else self._from(None):
            self.progress = self._recording.progress
            yield message

    def _from(self, near_ns: int | None) -> Iterator[Message]:
        return (each.message for each in self._recording.read(self._topic, near_ns=near_ns))

    def _skipping(self, skip_ns: int) -> Iterator[Message]:
        """The first message, from which the start is measured, and then those near the start."""
        with contextlib.closing(self._from(None)) as messages:  # type: ignore[type-var]
            for first in messages:
                yield first
                if not first.timeless:
                    break
            else:
                return
        gap = True
        for message in self._from(first.t_ns + skip_ns - _LEAD_NS):
            if message.timeless:
                yield message
            elif message.t_ns > first.t_ns:
                yield message.replace(gap=True) if gap else message
                gap = False


class RecordedTopic(Source):
    """A topic that --record-topic kept in a recording."""

    path: Annotated[Path, Field(description="The .mcap file.")]
    topic: Annotated[str, Field(description="The topic's name.")]

    def open(self) -> None:
        check_exists(str(self.path))
        self._recording = Recording(self.path)
        self._recording.counts = self.counts

    def read(self) -> Iterator[Message]:
        return (recorded.message for recorded in self._recording.read(self.topic))
