"""The folders of the HS-ERGB and BS-ERGB data sets."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import DAMAGED_ARRAY


class Layout(NamedTuple):
    events: str
    images: str
    keys: tuple[str, str, str, str]
    """Of t, x, y and p in each .npz file."""
    steps_per_pixel: int


HS_ERGB = Layout("events_aligned", "images_corrected", ("t", "x", "y", "p"), 1)
BS_ERGB = Layout("events", "images", ("timestamp", "x", "y", "polarity"), 32)


def layout_of(folder: Path) -> Layout | None:
    for layout in (HS_ERGB, BS_ERGB):
        if any((folder / layout.events).glob("*.[nN][pP][zZ]")):
            return layout
    return None


def read_columns(path: Path, *keys: str) -> list[np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            held = stored.files
            columns = [np.ravel(stored[key]) for key in keys if key in held]
    except (OSError, *DAMAGED_ARRAY) as error:
        raise UsageError(f"{path} is damaged, or is no .npz file: {error}") from None
    if len(columns) < len(keys):
        raise UsageError(f"{path} must hold {', '.join(keys)}, and holds: {', '.join(held)}.")
    if any(each.dtype.kind not in "biuf" or len(each) != len(columns[0]) for each in columns):
        raise UsageError(f"In {path}, {', '.join(keys)} must be lists of numbers of one length.")
    return columns
