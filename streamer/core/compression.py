"""Unpacks the compressed blocks of files, which may be cut, damaged or far too large."""

import contextlib
from typing import TypeVar

import lz4.frame
import zstandard

Data = TypeVar("Data", bytes, memoryview)
_PIECE_BYTES = 2**22


def decompressed(stored: Data, codec: str, most_bytes: int) -> Data | bytes:
    """As much as can be had. `codec` is "lz4", "zstd", or "" for none."""
    if not codec:
        return stored
    parts, left = [], most_bytes
    if codec == "lz4":  # Its own file object takes twice as long.
        decoder, given = lz4.frame.LZ4FrameDecompressor(), iter([stored])

        def read(size: int) -> bytes:
            return b"" if decoder.eof else bytes(decoder.decompress(next(given, b""), size))
    else:
        read = zstandard.ZstdDecompressor().stream_reader(stored).read
    with contextlib.suppress(RuntimeError, zstandard.ZstdError):
        while left and (part := read(min(left, max(_PIECE_BYTES, 4 * len(stored))))):
            parts.append(part)
            left -= len(part)
    return b"".join(parts)
