"""Fields of a FlatBuffers table by number. Offsets that lead outside the bytes raise."""

import struct
from collections.abc import Iterator
from typing import Self

import flatbuffers
import numpy as np


class Table(flatbuffers.table.Table):
    @classmethod
    def root(cls, data: bytes, start: int = 0) -> Self:
        return cls(data, start + struct.unpack_from("<I", data, start)[0])

    def _offset(self, field: int) -> int:
        return int(self.Offset(4 + 2 * field))

    def number(self, field: int, code: str) -> int:
        """`code` is struct's. 0 if it is absent."""
        offset = self._offset(field)
        return struct.unpack_from(f"<{code}", self.Bytes, self.Pos + offset)[0] if offset else 0

    def array(self, field: int, dtype: np.dtype) -> np.ndarray:
        if not (offset := self._offset(field)):
            return np.empty(0, dtype)
        return np.frombuffer(self.Bytes, dtype, self.VectorLen(offset), self.Vector(offset))

    def tables(self, field: int) -> Iterator[Self]:
        for index in range(len(self.array(field, np.dtype("<u4")))):
            yield self.root(self.Bytes, self.Vector(self._offset(field)) + 4 * index)
