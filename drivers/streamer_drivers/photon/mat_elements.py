"""Checks on MATLAB's version 5 files that scipy leaves out. Other versions pass them."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

_HEADER_BYTES, _HEAD_BYTES = 128, 1024
_ORDERS = {b"IM": "<", b"MI": ">"}
_COMPRESSED = 15
_NUMBER_CLASSES, _COMPLEX_FLAG = range(6, 16), 0x800
_NUMBER_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)


def _variables(path: Path) -> Iterator[tuple[str, int, bytes, int]]:
    """Each one's byte order, type, first stored bytes, and the place where it should end."""
    with path.open("rb") as file:
        order, end = _ORDERS.get(file.read(_HEADER_BYTES)[-2:]), _HEADER_BYTES
        while order and (tag := file.read(8)):
            kind, size = struct.unpack(f"{order}II", tag.ljust(8, b"\0"))
            end += 8 + size
            yield order, kind, file.read(_HEAD_BYTES), end
            file.seek(end)


def ends_early(path: Path) -> bool:
    return any(end > path.stat().st_size for *_, end in _variables(path))


def _element(order: str, head: bytes, start: int) -> tuple[int, bytes, int]:
    """Its type, its data, and where the next begins. Up to four bytes can share the tag."""
    kind, size = struct.unpack_from(f"{order}II", head, start)
    if kind >> 16:
        return kind & 0xFFFF, head[start + 4 :][: kind >> 16], start + 8
    return kind, head[start + 8 :][:size], start + 8 + size + -size % 8


def check_real_numbers(path: Path, name: str) -> None:
    """Raise ValueError unless the variable holds them. scipy crashes on an unknown type."""
    for order, kind, head, _ in _variables(path):
        if kind == _COMPRESSED:
            head = zlib.decompressobj().decompress(head, _HEAD_BYTES)[8:]
        try:
            (flags,) = struct.unpack_from(f"{order}I", head, 8)
            *_, after_shape = _element(order, head, 16)
            _, found, after_name = _element(order, head, after_shape)
            stored_as = _element(order, head, after_name)[0] if found == name.encode() else None
        except struct.error:  # An object, or damage that scipy does notice.
            continue
        real = flags & 0xFF in _NUMBER_CLASSES and not flags & _COMPLEX_FLAG
        if stored_as is not None and not (real and stored_as in _NUMBER_TYPES):
            raise ValueError(f"{name} is not an array of real numbers")
