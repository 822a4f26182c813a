"""Writes a recording's files."""

import json
import math
import pickle
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgpack
from mcap.records import ChunkIndex
from mcap.writer import CompressionType, Writer

from streamer.core.errors import UsageError
from streamer.core.message import UNSET, Message
from streamer.transport import wire
from streamer.transport.recording import ENCODING, METADATA_NAME, REPEAT_NS, VERSION, part_path

Compression = Literal["none", "lz4", "zstd"]


@dataclass(frozen=True)
class Storing:
    compress: Compression = "none"
    """Raw sensor data is mostly noise: compressing it costs much of a core and saves little."""
    split_mb: float = math.inf
    split_s: float = math.inf

    def __post_init__(self) -> None:
        if self.compress.upper() not in CompressionType.__members__:
            raise UsageError(f"--compress takes none, lz4 or zstd, not {self.compress}.")
        if not (self.split_mb > 0 and self.split_s > 0):
            raise UsageError("--split-mb and --split-s must be above 0.")


@dataclass
class Channel:
    topic: str
    metadata: dict[str, str]
    calibration: Message | None = field(default=None, init=False)
    calibrated_ns: int = field(default=UNSET, init=False)
    """When that was last stored. UNSET if not yet in this part."""
    began_ns: int = field(default=UNSET, init=False)


class _ChunkIndices:
    """On disk, in place of the list that mcap's writer would let grow until the end."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._count = 0

    def append(self, index: ChunkIndex) -> None:
        pickle.dump(index, self.file)
        self._count += 1

    def __iter__(self) -> Iterator[ChunkIndex]:
        self.file.seek(0)
        return (pickle.load(self.file) for _ in range(self._count))


class PartWriter:
    """Each part can be read alone, and gets its name only once it holds a message."""

    def __init__(
        self, path: Path, graph: dict[str, Any], channels: list[Channel], storing: Storing
    ) -> None:
        self._path, self._channels, self._storing = path, channels, storing
        described = {n: {"topic": e.topic} | e.metadata for n, e in enumerate(channels, 1)}
        self._head = {"version": str(VERSION), "id": uuid.uuid4().hex}
        self._head |= {"graph": json.dumps(graph, default=str), "channels": json.dumps(described)}
        self._number = -1
        self._file: BinaryIO | None = None
        self._unnamed: Path | None = None

    def add(self, channel: Channel, seq: int, message: Message) -> None:
        if message.timeless:
            channel.calibration, channel.calibrated_ns = message, UNSET
            return
        storing = self._storing
        if self._file and (
            self._bytes >= 1e6 * storing.split_mb
            or (
                channel.began_ns != UNSET
                and message.t_ns - channel.began_ns >= 1e9 * storing.split_s - 500
            )
        ):
            self._end_part()
        if not self._file:
            self._begin_part()
        if channel.began_ns == UNSET:
            channel.began_ns = message.t_ns
        if channel.calibration and not 0 <= message.t_ns - channel.calibrated_ns < REPEAT_NS:
            self._store(channel, 0, channel.calibration)
            channel.calibrated_ns = message.t_ns
        self._store(channel, seq, message)
        if self._unnamed:
            self.flush()

    def _store(self, channel: Channel, seq: int, message: Message) -> None:
        now_ns = time.time_ns()
        host_ns = now_ns if message.host_ns == UNSET else max(0, message.host_ns)
        payload = msgpack.packb(wire.encode(message, seq))
        number = next(n for n, each in enumerate(self._channels, 1) if each is channel)
        self._writer.add_message(number, now_ns, payload, host_ns, seq % 2**32)

    @property
    def _bytes(self) -> int:
        return self._file.tell() if self._file else 0

    def _begin_part(self) -> None:
        self._number += 1
        self._name = part_path(self._path, self._number).resolve()
        self._unnamed = self._name.with_name(f".{self._name.name}.new")
        self._indices = _ChunkIndices(self._name.parent)
        self._file = self._unnamed.open("wb")
        compression = CompressionType[self._storing.compress.upper()]
        self._writer = writer = Writer(self._file, compression=compression)
        vars(writer)["_Writer__chunk_indices"] = self._indices
        writer.start(library="sensor-streamer")
        writer.add_metadata(METADATA_NAME, self._head | {"part": str(self._number)})
        for channel in self._channels:
            writer.register_channel(channel.topic, ENCODING, 0, channel.metadata)
            channel.calibrated_ns = channel.began_ns = UNSET

    def flush(self) -> None:
        if self._file:
            self._writer.flush()
        if self._unnamed:
            self._unnamed.replace(self._name)
            self._unnamed = None

    def _end_part(self) -> None:
        self.flush()
        self._writer.finish()
        self.close()

    def finish(self, losses: dict[str, str]) -> None:
        if not self._file:
            self._begin_part()
        self.flush()
        if losses:
            self._writer.add_metadata(f"{METADATA_NAME}.lost", losses)
        self._end_part()

    def close(self) -> None:
        file, self._file = self._file, None
        if self._unnamed:
            self._unnamed.unlink(missing_ok=True)
        if file:
            with self._indices.file:
                file.close()
