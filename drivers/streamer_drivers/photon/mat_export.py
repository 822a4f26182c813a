"""Reads a SwissSPAD2's older exports: info.json and part_N.mat."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import DAMAGED_ARRAY
from streamer.photon.layouts import UNPACKED
from streamer_drivers.mapping import spans
from streamer_drivers.photon.file_driver import FileDriver
from streamer_drivers.photon.mat_elements import check_real_numbers, ends_early
from streamer_drivers.photon.series import Part, files_of, holds, placed

log = logging.getLogger(__name__)

_VARIABLE = "OUTPUT"
_INFO = "info.json"


class MatExport(FileDriver):
    """`OUTPUT` is (H, W, T). Version 7.3 is HDF5, and is streamed. Older parts load whole."""

    reads = "a folder of part_N.mat files, or one of them"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return holds(_folder_for_info(location), ".mat")

    def _survey(self, location: str) -> tuple[str, list[Part]]:
        location = _folder_for_info(location)
        paths = files_of(location, ".mat")
        if len(paths) > 1 and _is_cut_short(paths[-1]):
            log.warning("The last part, %s, is cut short and is left out.", paths.pop())
        shapes = {path: _shape_of(path) for path in paths}
        height, width, _ = shapes[paths[0]]
        self._check_size(paths[0], height, width)
        for path, shape in shapes.items():
            if shape[:2] != (height, width):
                raise UsageError(
                    f"{path} has frames of {shape[0]}×{shape[1]}, and those of {paths[0].name} "
                    f"are {height}×{width}."
                )
        parts = placed({path: shape[2] for path, shape in shapes.items()})
        if Path(location).is_dir():
            _compare_with_info(Path(location), len(parts))
        for chunk in self._chunks(parts[0]):
            self._counts(chunk, paths[0])
            break
        return UNPACKED, parts

    def _chunks(self, part: Part) -> Iterator[np.ndarray]:
        import h5py
        import scipy.io

        with _explained(part.path), contextlib.ExitStack() as stack:
            # MATLAB's order is Fortran's, so either way the stored axes are (T, W, H).
            if h5py.is_hdf5(part.path):
                stored = stack.enter_context(h5py.File(part.path, "r"))[_VARIABLE]
            else:
                check_real_numbers(part.path, _VARIABLE)
                stored = scipy.io.loadmat(part.path, variable_names=[_VARIABLE])[_VARIABLE].T
            if stored.ndim == 2:
                stored = stored[()][np.newaxis]
            for span in spans(part.frames, stored.nbytes // max(part.frames, 1) or 1):
                yield stored[span.start : span.stop].transpose(0, 2, 1)


def _folder_for_info(location: str) -> str:
    return str(Path(location).parent) if Path(location).name.lower() == _INFO else location


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    from scipy.io.matlab import MatReadError

    try:
        yield
    except (MatReadError, OSError, UnboundLocalError, *DAMAGED_ARRAY) as error:
        raise UsageError(f"{path} is damaged, or not a MATLAB file: {error}") from None


def _shapes_in(path: Path) -> dict[str, tuple[int, ...]]:
    import h5py
    import scipy.io

    with _explained(path):
        if not h5py.is_hdf5(path):
            return {name: shape for name, shape, _ in scipy.io.whosmat(path)}
        with h5py.File(path, "r") as file:
            return {name: getattr(item, "shape", ())[::-1] for name, item in file.items()}


def _shape_of(path: Path) -> tuple[int, ...]:
    shapes = _shapes_in(path)
    if _VARIABLE not in shapes:
        held = ", ".join(shapes) or "nothing"
        raise UsageError(f"{path} has no variable {_VARIABLE}. It holds: {held}.")
    if len(shape := shapes[_VARIABLE]) not in (2, 3):
        raise UsageError(f"{_VARIABLE} in {path} has the shape {shape}, not (H, W, frames).")
    return (*shape, 1)[:3]  # MATLAB drops a last axis of length 1.


def _is_cut_short(path: Path) -> bool:
    """HDF5 checks its own length."""
    import h5py

    try:
        _shapes_in(path)
    except UsageError:
        return True
    return not h5py.is_hdf5(path) and ends_early(path)


def _compare_with_info(folder: Path, parts: int) -> None:
    """Parts that are missing at either end leave no hole in the numbers."""
    for path in folder.iterdir():
        if path.name.lower() == _INFO:
            try:
                info = json.loads(path.read_bytes())
            except ValueError as error:
                log.warning("%s is not valid JSON, and is not used: %s.", path, error)
                return
            listed = info.get("no_parts") if isinstance(info, dict) else None
            if isinstance(listed, int) and listed != parts:
                log.warning("%s lists %d parts, and %d are read.", path, listed, parts)
