"""Reads an MCAP recording, whole or cut short, in file order."""

import io
import json
import logging
import struct
import zlib
from collections import Counter
from collections.abc import Container, Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgpack
from mcap import records
from mcap.exceptions import EndOfFile, InvalidMagic, McapError
from mcap.stream_reader import StreamReader, get_chunk_data_stream
from mcap.writer import MCAP0_MAGIC
from pydantic import Field

from streamer.core.errors import UsageError, unknown
from streamer.core.files import has_suffix
from streamer.core.input import Driver, Input, check_exists
from streamer.core.message import Message
from streamer.core.node import Source
from streamer.transport import wire

log = logging.getLogger(__name__)

VERSION = 1
_LARGEST_CHUNK_BYTES = 2**28
METADATA_NAME = "streamer"
ENCODING = "msgpack"
"""A payload is a msgpack list of the wire format's frames, without the topic."""


class Recorded(NamedTuple):
    topic: str
    seq: int
    message: Message


class Recording:
    """An MCAP file that `--record` wrote. It needs no index, so a cut file reads to the cut."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.progress = 0.0
        self.channels: dict[int, records.Channel] = {}
        self._warned = False
        metadata: dict[str, str] = {}
        for record in self._records():
            if isinstance(record, records.Metadata) and record.name == METADATA_NAME:
                metadata = record.metadata
            elif isinstance(record, records.Channel):
                self.channels[record.id] = record
            elif isinstance(record, records.Message):
                break
        if "version" not in metadata:
            raise UsageError(f"{path} is not a recording made by streamer, or is cut too short.")
        if metadata["version"] != str(VERSION):
            raise UsageError(
                f"{path} has recording format {metadata['version']}, and this streamer reads "
                f"{VERSION}. Upgrade streamer."
            )
        try:
            self.graph: dict[str, Any] = json.loads(metadata["graph"])
        except (KeyError, ValueError):
            raise UsageError(f"{path} is damaged: its graph cannot be read.") from None

    @property
    def inputs(self) -> dict[str, tuple[str, str]]:
        """The family and the topic of each recorded input, by the name of its node."""
        return {
            channel.metadata["input"]: (channel.metadata["family"], channel.topic)
            for channel in self.channels.values()
            if {"input", "family"} <= channel.metadata.keys()
        }

    @property
    def topics(self) -> list[str]:
        """The topics that were recorded beside the inputs."""
        return [each.topic for each in self.channels.values() if "input" not in each.metadata]

    def read(self, *topics: str) -> Iterator[Recorded]:
        """The messages of these topics, or of all."""
        wanted = {
            number: channel.topic
            for number, channel in self.channels.items()
            if not topics or channel.topic in topics
        }
        for topic in set(topics) - set(wanted.values()):
            raise unknown("topic", topic, (each.topic for each in self.channels.values()))
        # Checksums cover what is inside a chunk. These counts notice a chunk that is gone.
        next_seq: Counter[int] = Counter()
        messages: Counter[int] = Counter()
        for record in self._records(wanted):
            if isinstance(record, records.Statistics) and any(
                record.channel_message_counts.get(each, 0) != messages[each] for each in wanted
            ):
                raise UsageError(f"{self.path} is damaged: some of its messages cannot be found.")
            if isinstance(record, records.Message) and record.channel_id in wanted:
                try:
                    seq, message = wire.decode(msgpack.unpackb(record.data))
                except (ValueError, TypeError) as error:
                    raise UsageError(f"{self.path} is damaged. {error}") from error
                if message is None or (seq != next_seq[record.channel_id] and not message.gap):
                    raise UsageError(f"{self.path} is damaged: messages are missing before {seq}.")
                next_seq[record.channel_id] = seq + 1
                messages[record.channel_id] += 1
                yield Recorded(wanted[record.channel_id], seq, message)

    def _records(self, wanted: Container[int] = ()) -> Iterator[records.McapRecord]:
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            try:
                for record in StreamReader(_Exact(file, size), emit_chunks=True).records:  # type: ignore[arg-type]
                    self.progress = file.tell() / size
                    if isinstance(record, records.Chunk):
                        yield from self._unchunk(record, wanted)
                    else:
                        yield record
            except _CutError as cut:
                file.seek(max(0, size - len(MCAP0_MAGIC)))
                if size > len(MCAP0_MAGIC) and file.read() == MCAP0_MAGIC:
                    raise UsageError(f"{self.path} is damaged: a record overruns it.") from None
                yield from _whole_records(cut.chunk_start)
                if not self._warned:
                    log.warning("%s is cut short. Every whole message in it is read.", self.path)
                self._warned = True
            except InvalidMagic:
                raise UsageError(f"{self.path} is not an MCAP file.") from None
            except (McapError, ValueError, struct.error, zlib.error) as error:
                raise UsageError(f"{self.path} is damaged near byte {file.tell()}.") from error

    @staticmethod
    def _unchunk(chunk: records.Chunk, wanted: Container[int]) -> list[records.McapRecord]:
        """Each input of a rig reads the whole file, so the others' chunks must cost it little."""
        if chunk.compression:
            stream, length = get_chunk_data_stream(chunk, validate_crc=True)
            return list(_whole_records(stream.read(length)))
        found = list(_whole_records(chunk.data))
        if not all(
            isinstance(each, records.Message) and each.channel_id not in wanted for each in found
        ):
            get_chunk_data_stream(chunk, validate_crc=True)
        return found


class _CutError(EndOfFile):
    def __init__(self, chunk_start: bytes) -> None:
        self.chunk_start = chunk_start


class _Exact:
    """A file whose reads are whole or raise. mcap takes a short read for a complete record."""

    def __init__(self, file: "io.BufferedIOBase | _Slices", size: int) -> None:
        self._file = file
        self._left = size

    def read(self, length: int) -> bytes:
        if length > self._left:
            raise _CutError(self._file.read(min(self._left, _LARGEST_CHUNK_BYTES)))
        self._left -= length
        return self._file.read(length)


class _Slices:
    """Reads from memory without copying."""

    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)

    def read(self, length: int) -> Any:
        first, self._rest = self._rest[:length], self._rest[length:]
        return first


def _whole_records(data: bytes) -> Iterator[records.McapRecord]:
    """The channels and messages in a chunk's contents, or in as much of them as survived."""
    source = _Exact(_Slices(data), len(data))
    try:
        for record in StreamReader(source, skip_magic=True, emit_chunks=True).records:  # type: ignore[arg-type]
            if not isinstance(record, records.Channel | records.Message):
                return
            yield record
    except (McapError, ValueError, struct.error):
        return


class Replay(Driver):
    reads = "an .mcap recording"
    replays = True

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".mcap")

    def open(self, location: str, node: Input) -> None:
        self._recording = Recording(location)
        inputs = self._recording.inputs
        if not self._recording.channels:
            raise UsageError(f"{location} holds no whole message.")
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
        for recorded in self._recording.read(self._topic):
            self.progress = self._recording.progress
            yield recorded.message


class RecordedTopic(Source):
    """A topic that --record-topic kept in a recording."""

    path: Annotated[Path, Field(description="The .mcap file.")]
    topic: Annotated[str, Field(description="The topic's name.")]

    def open(self) -> None:
        check_exists(str(self.path))
        self._recording = Recording(self.path)

    def read(self) -> Iterator[Message]:
        return (recorded.message for recorded in self._recording.read(self.topic))
