"""The TOML file that describes a SwissSPAD2's firmware."""

from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field, StrictInt

from streamer.photon.layouts import LAYOUTS, UNPACKED
from streamer_drivers.profiles import Table, read_profile

BUNDLED = Path(__file__).with_name("swissspad2.toml")
VERSION = 1

# FrontPanel gives each kind of endpoint a range of addresses.
_WireIn = Annotated[int, Field(ge=0, le=0x1F), BeforeValidator(lambda key: int(key, 0))]
_WireOut = Annotated[StrictInt, Field(ge=0x20, le=0x3F)]
_Trigger = Annotated[StrictInt, Field(ge=0x40, le=0x5F)]
_Bit = Annotated[StrictInt, Field(ge=0, le=31)]
_Side = Annotated[StrictInt, Field(ge=1, le=4096)]


class Pipe(Table, frozen=True):
    address: Annotated[StrictInt, Field(ge=0xA0, le=0xBF)]
    block_bytes: Annotated[StrictInt, Field(ge=2, le=16384)]
    frames_per_read: Annotated[StrictInt, Field(ge=1, le=4096)] = 1
    timeout_ms: Annotated[StrictInt, Field(ge=1, le=60_000)] = 250


class Frames(Table, frozen=True):
    layout: Literal["unpacked", "packed", "swissspad2-half", "swissspad2-full"]
    bits: Annotated[StrictInt, Field(ge=1, le=16)]
    rows: _Side
    columns: _Side
    column_banks: _Side = 1

    @property
    def dtype(self) -> np.dtype:
        return np.dtype("<u2" if self.bits > 8 else "u1")

    @property
    def stored_shape(self) -> tuple[int, int]:
        columns = self.columns if self.layout == UNPACKED else self.columns // 8
        return LAYOUTS[self.layout].frame_shape or (self.rows, columns)

    @property
    def size_bytes(self) -> int:
        return self.stored_shape[0] * self.stored_shape[1] * self.dtype.itemsize

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.columns % self.column_banks:
            raise ValueError("columns must be a multiple of column_banks")
        if self.layout != UNPACKED:
            if (self.bits, self.column_banks) != (1, 1):
                raise ValueError(f"the layout {self.layout} needs bits = 1 and column_banks = 1")
            if self.rows * self.columns != 8 * self.size_bytes:
                raise ValueError(f"{self.layout} frames cannot be {self.rows}×{self.columns}")
        return self


class Profile(Table, frozen=True):
    version: int
    bit_file: Path | None = None
    rate_hz: Annotated[float, Field(gt=0, le=1e9)] | None = None
    triggers: list[tuple[_Trigger, _Bit]]
    overrun_flag: tuple[_WireOut, _Bit] | None = None
    wire_ins: dict[_WireIn, Annotated[StrictInt, Field(ge=0, lt=2**32)]]
    pipe: Pipe
    frames: Frames

    @property
    def read_bytes(self) -> int:
        return self.pipe.frames_per_read * self.frames.size_bytes

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.read_bytes % self.pipe.block_bytes:
            raise ValueError(f"a read of {self.read_bytes} bytes is no multiple of block_bytes")
        return self


def load_profile(path: Path) -> Profile:
    return read_profile(path, Profile, VERSION)
