"""The TOML file that describes a camera. docs/itof-inputs.md gives the format."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field, StrictInt

from streamer.core.errors import UsageError, unknown
from streamer.tof.itof.input import ItofInput
from streamer.tof.itof.messages import MOST_TAPS
from streamer_drivers.profiles import Table, read_profile

_BUNDLED = Path(__file__).with_name("profiles")
_Side = Annotated[StrictInt, Field(ge=1, le=8192)]

ProfileName = Annotated[
    str | Path | None, Field(description="A bundled camera's name, or your own .toml file.")
]


class Profile(Table, frozen=True):
    version: int
    width: _Side
    height: _Side
    packing: Literal["16le", "16be", "12p"] = "16le"
    bits: Annotated[StrictInt, Field(ge=2, le=16)] = 16
    shift: Annotated[StrictInt, Field(ge=0, le=14)] = 0
    signed: bool
    interleaved: bool = False
    row_bytes: StrictInt | None = None
    header_bytes: Annotated[StrictInt, Field(ge=0, le=2**24)] = 0
    saturation_bit: Annotated[StrictInt, Field(ge=0, le=15)] | None = None
    saturation_codes: tuple[Annotated[StrictInt, Field(ge=0, lt=2**16)], ...] = ()
    tap_degrees: Annotated[list[float], Field(min_length=2, max_length=MOST_TAPS)]
    frequency_hz: float | list[float] | None = None
    taps: Annotated[StrictInt, Field(ge=2, le=MOST_TAPS)] | None = None
    mirrored: bool = False
    upside_down: bool = False
    fourcc: Annotated[str, Field(pattern=r"^[ -~]{4}$")] | None = None

    @property
    def buffer_taps(self) -> int:
        """How many taps one buffer holds."""
        return len(self.tap_degrees) if self.interleaved else 1

    @property
    def used_row_bytes(self) -> int:
        samples = self.width * self.buffer_taps
        return samples * 3 // 2 if self.packing == "12p" else 2 * samples

    @property
    def buffer_bytes(self) -> int:
        return self.header_bytes + self.height * (self.row_bytes or self.used_row_bytes)

    def modulation(self, node: ItofInput) -> tuple[list[float], list[float]]:
        shape = (self.taps, self.height, self.width)
        return node.modulation(shape, self.frequency_hz, self.tap_degrees)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.bits + self.shift > (12 if self.packing == "12p" else 16):
            raise ValueError(f"bits and shift do not fit in a word of the packing {self.packing}")
        if self.packing == "12p" and self.width * self.buffer_taps % 2:
            raise ValueError("the packing 12p needs an even number of samples in a row")
        if self.row_bytes is not None and not self.used_row_bytes <= self.row_bytes <= 2**20:
            raise ValueError(f"row_bytes must be from {self.used_row_bytes} to {2**20}")
        if self.taps and self.taps % len(self.tap_degrees):
            raise ValueError("taps must be a multiple of the number of tap_degrees")
        return self


def bundled_profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.toml"))}


def load_profile(name: str | Path) -> Profile:
    path = bundled_profiles().get(str(name), Path(name))
    if not path.suffix and not path.is_file():
        raise unknown("profile", str(name), bundled_profiles())
    return read_profile(path, Profile, version=1)


def required_profile(name: str | Path | None, node: ItofInput) -> Profile:
    if name is None:
        raise UsageError(
            f"{node.source} does not say how its taps are stored. Add --set {node.name}.profile="
            f"NAME, with one of {', '.join(bundled_profiles())}, or your own .toml file."
        )
    return load_profile(name)
