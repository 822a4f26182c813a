"""What corrects one camera's phases, and its file. docs/itof.md gives the format."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import DAMAGED_ARRAY
from streamer.tof.lens import whole_intrinsics

FORMAT = "streamer-itof"
VERSION = 1
_ARRAYS = ("frequency_hz", "offset_rad", "harmonics", "cyclic_rad", "drift_rad_per_c")


def cyclic_terms(phase_rad: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """(..., harmonics, 2): the cosine and the sine of each multiple of the phase."""
    angles = phase_rad[..., None] * harmonics
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


@dataclass(frozen=True, eq=False)
class ItofCalibration:
    """True phase = measured − cyclic(measured) − offset − drift × (temperature − reference)."""

    frequency_hz: np.ndarray
    """(F,)."""
    offset_rad: np.ndarray
    """(F, H, W), NaN where a pixel never saw the wall."""
    harmonics: np.ndarray
    """(F, K)."""
    cyclic_rad: np.ndarray
    """(F, K, 2), the coefficients of `cyclic_terms`."""
    drift_rad_per_c: np.ndarray
    """(F,)."""
    reference_c: float | None
    """None if the recordings showed no change of temperature."""
    intrinsics: dict[str, float]

    def cyclic_error_rad(self, index: int, phase_rad: np.ndarray) -> np.ndarray:
        terms = cyclic_terms(phase_rad, self.harmonics[index])
        return np.einsum("...kc,kc->...", terms, self.cyclic_rad[index])

    def write(self, file: BinaryIO) -> None:
        header = {"format": FORMAT, "version": VERSION}
        header |= {"reference_c": self.reference_c, "intrinsics": self.intrinsics}
        np.savez(file, header=json.dumps(header), **{n: getattr(self, n) for n in _ARRAYS})

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as raw, np.load(raw) as file:
                header = json.loads(str(file["header"]))
                if header["format"] != FORMAT:
                    raise ValueError(header["format"])
                if header["version"] != VERSION:
                    raise UsageError(
                        f"{path} has format version {header['version']}, and we read {VERSION}."
                    )
                arrays = {name: np.asarray(file[name], float) for name in _ARRAYS}
            reference_c = None if header["reference_c"] is None else float(header["reference_c"])
            intrinsics = whole_intrinsics(header["intrinsics"])
            loaded = cls(**arrays, reference_c=reference_c, intrinsics=intrinsics)
            loaded._check()
        except UsageError:
            raise
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        except DAMAGED_ARRAY:
            raise UsageError(
                f"{path} is not a whole file from `streamer calibrate itof`."
            ) from None
        return loaded

    def _check(self) -> None:
        (count,), (rows, _, _) = self.frequency_hz.shape, self.offset_rad.shape
        shapes = (rows, self.drift_rad_per_c.shape, self.cyclic_rad.shape, len(self.harmonics))
        if shapes != (count, (count,), (*self.harmonics.shape, 2), count):
            raise ValueError("the arrays' shapes differ")
