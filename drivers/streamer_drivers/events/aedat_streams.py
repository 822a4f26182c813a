"""The streams of an AEDAT4 file: a header, then compressed FlatBuffers, each of one stream.

The `aedat` package does not check offsets, so that damage to a file aborts the process.
"""

import logging
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from pydantic import Field

from streamer.core.compression import decompressed
from streamer.core.errors import UsageError
from streamer.core.limits import HEADER_BYTES, MESSAGE_BYTES
from streamer_drivers.events.flatbuffer import Table

log = logging.getLogger(__name__)

CameraNumber = Annotated[
    int | None, Field(ge=0, description="Which camera of a file that holds several, from 0.")
]


_MAGIC = b"#!AER-DAT4.0\r\n"
_PACKET = struct.Struct("<iI")
"""Its stream and its size."""
_CODECS = {0: "", 1: "lz4", 2: "lz4", 3: "zstd", 4: "zstd"}
_KINDS = {"EVTS": "events", "FRME": "frame", "TRIG": "triggers", "IMUS": "imus"}
_EVENT = np.dtype({"names": [*"txyp"], "formats": ["<i8", "<u2", "<u2", "u1"], "itemsize": 16})
TRIGGER = np.dtype([("t", "<i8"), ("source", "u1")])
_DEPTHS = {0: "u1", 2: "<u2"}
"""By the low three bits of OpenCV's code for a type of pixel. The rest count channels, from 0."""
_DAMAGE = (struct.error, ValueError, LookupError, TypeError, ElementTree.ParseError)


class Picture(NamedTuple):
    pixels: np.ndarray
    """Grey, BGR or BGRA."""
    t_us: int
    exposure_us: tuple[int, int]
    """Its start and end, or zeros."""


def _events(packet: Table) -> np.ndarray:
    return packet.array(0, _EVENT)


def _triggers(packet: Table) -> np.ndarray:
    return np.array([(e.number(0, "q"), e.number(1, "B")) for e in packet.tables(0)], TRIGGER)


def _frame(packet: Table) -> Picture:
    t_us, start_us, end_us = (packet.number(field, "q") for field in (0, 3, 4))
    if not 0 <= min(t_us, start_us, end_us) <= max(t_us, start_us, end_us) < 2**52:
        raise ValueError("a time is out of range")
    channels, depth = divmod(packet.number(5, "B"), 8)
    shape = (packet.number(7, "H"), packet.number(6, "H"), {0: 1, 2: 3, 3: 4}[channels])
    if not all(shape):
        raise ValueError("a frame is empty")
    pixels = packet.array(10, np.dtype("u1")).view(_DEPTHS[depth]).reshape(shape)
    return Picture(pixels, t_us, (start_us, end_us))


def _described(xml: bytes) -> dict[int, dict[str, Any]]:
    streams = {}
    for stream in ElementTree.fromstring(xml).iterfind("node[@name='outInfo']/node"):
        keys = {each.get("key"): each.text or "" for each in stream.iter("attr")}
        kind, size = keys["typeIdentifier"], (keys.get("sizeX", 0), keys.get("sizeY", 0))
        described = {"type": _KINDS.get(kind, kind), "size": tuple(map(int, size))}
        streams[int(stream.attrib["name"])] = described
    return streams


class AedatStreams:
    def __init__(self, location: str) -> None:
        self._location, self._warned = location, False
        with Path(location).open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise UsageError(f"Cannot read {location} as AEDAT4: it does not begin as one.")
            head = file.read(min(int.from_bytes(file.read(4), "little"), HEADER_BYTES))
            self._first = file.tell()
        try:
            header = Table.root(head)
            self._codec, self._end = _CODECS[header.number(0, "i")], header.number(1, "q")
            self._streams = _described(header.array(2, np.dtype("u1")).tobytes())
        except _DAMAGE:
            raise UsageError(f"Cannot read {location} as AEDAT4: its header is damaged.") from None

    def ids(self, kind: str) -> list[int]:
        """Those of the streams of "events", "frame" or "triggers"."""
        return sorted(key for key, stream in self._streams.items() if stream["type"] == kind)

    def choose(self, kind: str, camera: int | None, node: str) -> int:
        ids = self.ids(kind)
        if not ids:
            held = ", ".join(sorted({stream["type"] for stream in self._streams.values()}))
            raise UsageError(f"{self._location} has no stream of type {kind}, only: {held}.")
        if (camera is None and len(ids) > 1) or (camera or 0) >= len(ids):
            raise UsageError(
                f"{self._location} has {len(ids)} stream(s) of type {kind}. Choose one with "
                f"--set {node}.camera=N, from 0 to {len(ids) - 1}."
            )
        return ids[camera or 0]

    def size(self, stream: int) -> tuple[int, int]:
        width, height = self._streams[stream]["size"]
        return width, height

    def packets(self, stream: int) -> Iterator[Any]:
        """The contents of one stream's packets. Those of the others are not unpacked."""
        read = {"events": _events, "triggers": _triggers, "frame": _frame}
        for offset, stored in self._stored(stream):
            data = decompressed(stored, self._codec, MESSAGE_BYTES)
            try:
                if int.from_bytes(data[:4], "little") != len(data) - 4:
                    raise ValueError("it is not whole")
                yield read[self._streams[stream]["type"]](Table.root(data, 4))
            except _DAMAGE:
                raise UsageError(f"{self._location} is damaged near byte {offset}.") from None

    def _stored(self, stream: int) -> Iterator[tuple[int, bytes]]:
        """Up to the file's table of contents, which one that was never closed lacks."""
        offset, size = self._first, Path(self._location).stat().st_size
        with Path(self._location).open("rb") as file:
            while offset != (self._end if self._end > 0 else size):
                file.seek(offset)
                number, length = _PACKET.unpack(file.read(_PACKET.size).ljust(_PACKET.size, b"\0"))
                start, offset = offset, offset + _PACKET.size + length
                if start + _PACKET.size <= size and (
                    number not in self._streams or 0 < self._end < offset
                ):
                    raise UsageError(f"{self._location} is damaged near byte {start}.")
                if offset > size:
                    if not self._warned:
                        log.warning("%s is cut short. Every whole packet is read.", self._location)
                    self._warned = True
                    return
                if number == stream:
                    yield start, file.read(length)
