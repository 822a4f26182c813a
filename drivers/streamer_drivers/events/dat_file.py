"""Reads Prophesee DAT files: a text header, a type byte, a size byte, then 8-byte records."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.core.input import Driver, Input
from streamer.events.input import EventInput
from streamer.events.messages import DECODED, LARGEST_SIDE, EventBatch
from streamer.events.raw_file import header_fields

log = logging.getLogger(__name__)

_EVENT_TYPES = (0, 12)
_TRIGGER_TYPE = 14
_RECORD_BYTES = 8


class DatFile(Driver):
    reads = "a Prophesee .dat file"
    encoding = DECODED

    chunk_events: Annotated[int, Field(ge=1, le=2**23, description="Read at a time.")] = 2**16

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".dat") and Path(location).is_file()

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, EventInput)
        self._path = path = Path(location)
        fields, header_bytes = header_fields(path)
        kind = np.fromfile(path, np.uint8, 2, offset=header_bytes).tolist()
        if not fields or len(kind) < 2:
            raise UsageError(
                f"{path} is not a Prophesee DAT file, which begins with '% ' lines, a type and "
                "a size."
            )
        if kind[0] not in (*_EVENT_TYPES, _TRIGGER_TYPE) or kind[1] != _RECORD_BYTES:
            raise UsageError(
                f"{path} holds records of type {kind[0]} and {kind[1]} bytes. We read those of "
                "8 bytes: events (type 0 or 12) and triggers (14)."
            )
        self._holds_triggers = kind[0] == _TRIGGER_TYPE
        self._first_byte = header_bytes + 2
        self._size = node.geometry(_side(path, fields, "width"), _side(path, fields, "height"))
        if (path.stat().st_size - self._first_byte) % _RECORD_BYTES:
            log.warning("%s is cut in the middle of a record. Every whole one is read.", path)

    def read(self) -> Iterator[EventBatch]:
        total_bytes = self._path.stat().st_size
        previous_us = None
        with self._path.open("rb") as file:
            file.seek(self._first_byte)
            while len(data := file.read(self.chunk_events * _RECORD_BYTES)) >= _RECORD_BYTES:
                self.progress = file.tell() / total_bytes
                records = np.frombuffer(data, "<u4", len(data) // _RECORD_BYTES * 2)
                t_us = _unwrapped(records[::2], previous_us)
                previous_us = int(t_us[-1])
                yield self._batch(t_us, records[1::2].copy())

    def _batch(self, t_us: np.ndarray, words: np.ndarray) -> EventBatch:
        if self._holds_triggers:
            none = t_us[:0]
            edges = (t_us, words >> 8 & 0x3F, words & 1)
            return EventBatch(none, none, none, none, *self._size, *edges)
        return EventBatch(t_us, words & 0x3FFF, words >> 14 & 0x3FFF, words >> 28, *self._size)


def _side(path: Path, fields: dict[str, str], key: str) -> int | None:
    if key not in fields:
        return None
    if not (fields[key].isdecimal() and int(fields[key]) <= LARGEST_SIDE):
        raise UsageError(
            f"{path} gives {fields[key]!r} as its {key}, and a side is 1 to {LARGEST_SIDE} pixels."
        )
    return int(fields[key])


def _unwrapped(clock_us: np.ndarray, previous_us: int | None) -> np.ndarray:
    """int64 times from a 32-bit clock, which has wrapped wherever it falls by half its range."""
    t_us = clock_us.astype(np.int64)
    turns, last_us = divmod(int(t_us[0]) if previous_us is None else previous_us, 2**32)
    if max(last_us, t_us.max()) - min(last_us, t_us.min()) > 2**31:
        steps_us = np.diff(t_us, prepend=last_us)
        t_us += np.cumsum((steps_us < -(2**31)).astype(np.int64) - (steps_us > 2**32 - 4096)) << 32
    t_us += turns << 32
    return t_us
