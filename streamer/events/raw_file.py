"""Prophesee's RAW files: a text header, then encoded words."""

import logging
import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamer.core.errors import UsageError
from streamer.events.messages import LARGEST_SIDE, WORD_DTYPES

if TYPE_CHECKING:
    from streamer.events.decoder import EventArrays, TriggerArrays

log = logging.getLogger(__name__)

_LONGEST_HEADER = 2**16
# Older headers just stop, and the first word may begin with "%". So a line must look like one.
_LINE = re.compile(rb"(?:% ?\r?\n)*% ([\t -~][\t -~\x80-\xff]*)\r?\n")
_EVT_VERSIONS = {"2.0": "EVT2", "2.1": "EVT21", "3.0": "EVT3"}
_SYSTEMS = {
    **dict.fromkeys((21, 23, 25, 28, 29, 33, 34, 35, 41), ("EVT2", 640, 480)),
    40: ("EVT3", 640, 480),
    **dict.fromkeys((26, 31, 39), ("EVT2", 1280, 720)),
    **dict.fromkeys((30, 46, 48, 49, 50), ("EVT3", 1280, 720)),
}
# As in OpenEB: EVT2.1 from an older system, with no word on endianness, has its halves swapped.
_FIRST_LITTLE_ENDIAN_SYSTEM = 55


class RawHeader(NamedTuple):
    encoding: str
    width: int | None
    height: int | None
    size_bytes: int


def read_header(path: Path) -> RawHeader:
    """Also warns if the file ends in the middle of a word."""
    fields, size = header_fields(path)
    if not fields:
        raise UsageError(f"{path} is not a Prophesee RAW file: it has no header of '% ' lines.")
    try:
        header = _interpreted(fields, size)
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
    if (path.stat().st_size - size) % np.dtype(WORD_DTYPES[header.encoding]).itemsize:
        log.warning("%s is cut in the middle of a word. Every whole one is read.", path)
    return header


def read_raw(path: str | PathLike[str]) -> "tuple[EventArrays, TriggerArrays]":
    """All of a file's events (t, x, y, p) and triggers (t, id, value), at 13 bytes an event."""
    from streamer.events.decoder import EventDecoder

    header = read_header(Path(path))
    width, height = header.width or LARGEST_SIDE, header.height or LARGEST_SIDE
    decoder = EventDecoder(header.encoding, width, height)
    events, triggers, _ = decoder.decode(np.fromfile(path, np.uint8, offset=header.size_bytes))
    if decoder.outside:
        log.warning("%s: %d events outside the sensor are left out.", path, decoder.outside)
    return events, triggers


def header_fields(path: Path) -> tuple[dict[str, str], int]:
    """The '% ' lines that begin a RAW or DAT file, by lower-case key, and their size in bytes."""
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER)
    fields: dict[str, str] = {}
    size = 0
    while line := _LINE.match(start, size):
        size = line.end()
        key, _, value = line[1].decode(errors="replace").strip().partition(" ")
        if key == "end" and not value:
            break
        fields[key.lower()] = value.strip()
    return fields, size


def _interpreted(fields: dict[str, str], size: int) -> RawHeader:
    system = _number(fields, "system_id")
    encoding, width, height = _SYSTEMS.get(system or 0, (None, None, None))
    name, *options = fields.get("format", "").split(";")
    fields = fields | {key.strip(): value for key, _, value in (o.partition("=") for o in options)}
    if "geometry" in fields:
        fields = (
            dict(zip(("width", "height"), fields["geometry"].split("x"), strict=False)) | fields
        )
    encoding = name.strip().upper() or encoding
    if "evt" in fields and (not name or encoding in WORD_DTYPES):
        encoding = _EVT_VERSIONS.get(fields["evt"], f"EVT{fields['evt'].removesuffix('.0')}")
    if encoding is None:
        raise ValueError("its header names no encoding, and no system that we know.")
    if encoding not in _EVT_VERSIONS.values():
        raise ValueError(f"its encoding is {encoding}. We read EVT3, EVT2 and EVT2.1.")
    old = system is not None and 0 < system < _FIRST_LITTLE_ENDIAN_SYSTEM
    if encoding == "EVT21" and fields.get("endianness", "legacy" if old else "") == "legacy":
        encoding = "EVT21_LEGACY"
    width, height = _number(fields, "width") or width, _number(fields, "height") or height
    if max(width or 0, height or 0) > LARGEST_SIDE:
        raise ValueError(f"it says {width}×{height}, and a side is at most {LARGEST_SIDE} pixels.")
    return RawHeader(encoding, width, height, size)


def _number(fields: dict[str, str], key: str) -> int | None:
    if key not in fields:
        return None
    if not fields[key].strip().isdecimal():
        raise ValueError(f"its header gives {fields[key]!r} for {key}, which is not a number.")
    return int(fields[key])
