"""Walks an MCAP file's chunks with no index, past any damage, and up to any cut.

mcap's own readers stop at the first fault, and give nothing of a file that was not finished.
"""

import io
import re
import struct
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Metadata
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC

from streamer.compute.buffers import BufferPool
from streamer.core import limits
from streamer.core.compression import decompressed
from streamer.core.errors import UsageError

_RECORD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<BQ16xQII")
"""The opcode, the length, then the contents' size and checksum, and the codec's name's length."""
_MESSAGE = struct.Struct("<BQH20x")
_MESSAGE_INDEX = struct.Struct("<BQ2xI")
_LIKE_A_CHUNK = re.compile(rb"\x06(?=.{4}\0{4}.{20}\0{4}.{4}[\0\3\4]\0{3})", re.DOTALL)
_HEAD_BYTES, _SCAN_BYTES = 64, 2**20
_LARGEST_CHUNK_BYTES = limits.MESSAGE_BYTES + 2**22


class _Chunk(NamedTuple):
    codec: bytes
    size: int
    checksum: int
    start: int
    stop: int


def _chunk_at(head: bytes, offset: int) -> _Chunk | None:
    """Only if its lengths agree, which other bytes all but never do."""
    if len(head) < _CHUNK.size:
        return None
    opcode, length, size, checksum, letters = _CHUNK.unpack_from(head)
    codec, start = head[_CHUNK.size :][:letters], _CHUNK.size + letters + 8
    stored = int.from_bytes(head[start - 8 : start], "little")
    agree = length + _RECORD.size == start + stored and (codec or stored == size)
    if opcode != Opcode.CHUNK or codec not in (b"", b"lz4", b"zstd") or not agree:
        return None
    fits = max(size, stored) <= _LARGEST_CHUNK_BYTES
    return _Chunk(codec, size, checksum, offset + start, offset + start + stored) if fits else None


class McapFile:
    def __init__(self, path: Path, name: str) -> None:
        """`metadata` is the record called `name`, if that comes first."""
        self.path, self.size = path, path.stat().st_size
        self.metadata: dict[str, str] = {}
        self.cut, self._pool = False, BufferPool()
        self.damaged_at: set[int] = set()
        with path.open("rb") as file:
            head = io.BytesIO(file.read(2 * limits.GRAPH_FILE_BYTES))
        if not head.getvalue().startswith(MCAP0_MAGIC):
            raise UsageError(f"{path} is not an MCAP file.")
        try:
            found = StreamReader(head, emit_chunks=True, record_size_limit=self.size).records
            _, second = next(found), next(found)
        except (McapError, ValueError, OverflowError, struct.error, StopIteration):
            second = None
        if isinstance(second, Metadata) and second.name == name:
            self.metadata = second.metadata
        self.first = self.position = head.tell()

    def messages(
        self, channels: Container[int], start: int = 0
    ) -> Iterator[tuple[int, memoryview]]:
        """Each one's channel and payload, from the first chunk that begins at or after `start`."""
        with self.path.open("rb") as file:
            offset = self.first if start <= self.first else _next_chunk(file, start)
            while offset is not None:
                self.position = file.seek(offset)
                head = file.read(_HEAD_BYTES)
                if chunk := _chunk_at(head, offset):
                    yield from self._inside(file, chunk, channels)
                    offset = chunk.stop
                elif length := _length_between_chunks(head):
                    offset += length
                elif head.startswith(_RECORD.pack(Opcode.DATA_END, 4)):
                    return
                elif len(head) < _HEAD_BYTES:
                    self.cut = True
                    return
                else:
                    self.damaged_at.add(offset)
                    offset = _next_chunk(file, offset + 1)

    def _inside(
        self, file: BinaryIO, chunk: _Chunk, channels: Container[int]
    ) -> list[tuple[int, memoryview]]:
        file.seek(chunk.start)
        stored = self._pool.empty(
            (max(0, min(chunk.stop, self.size) - chunk.start),), np.uint8
        ).data
        stored = stored[: file.readinto(stored)]  # type: ignore[attr-defined]
        contents = decompressed(stored, chunk.codec.decode(), chunk.size)
        found = list(_whole_messages(memoryview(contents)))
        wanted = [each for each in found if each[0] in channels]
        # Each input of a rig reads the whole file, so the others' chunks must cost it little.
        if (
            chunk.stop > self.size
            or (found and not wanted)
            or zlib.crc32(contents) == chunk.checksum
        ):
            return wanted
        self.damaged_at.add(chunk.start)
        return []


def _length_between_chunks(head: bytes) -> int:
    """Of an index or a note, which are what our writer puts there. 0 for anything else."""
    if len(head) < _MESSAGE_INDEX.size:
        return 0
    opcode, length, entries = _MESSAGE_INDEX.unpack_from(head)
    is_index = opcode == Opcode.MESSAGE_INDEX and length == entries + 6
    is_note = opcode == Opcode.METADATA and head[13:].startswith(b"streamer.") and length < 2**20
    return _RECORD.size + length if is_index or is_note else 0


def _next_chunk(file: BinaryIO, offset: int) -> int | None:
    while len(block := (file.seek(offset), file.read(_SCAN_BYTES + _HEAD_BYTES))[1]) > _CHUNK.size:
        for found in _LIKE_A_CHUNK.finditer(block):
            if _chunk_at(block[found.start() : found.start() + _HEAD_BYTES], 0):
                return offset + found.start()
        offset += _SCAN_BYTES
    return None


def _whole_messages(contents: memoryview) -> Iterator[tuple[int, memoryview]]:
    offset = 0
    while offset + _MESSAGE.size <= len(contents):
        opcode, length, channel = _MESSAGE.unpack_from(contents, offset)
        stop = offset + _RECORD.size + length
        if stop > len(contents) or opcode not in (Opcode.MESSAGE, Opcode.CHANNEL):
            return
        if opcode == Opcode.MESSAGE:
            yield channel, contents[offset + _MESSAGE.size : stop]
        offset = stop
