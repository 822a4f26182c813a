"""The text files that give images their times."""

import re
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer_drivers.events.text_table import TextTable, microseconds, open_text, unit_in

_ENTRY = re.compile(r'"?(-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)"?[\s,;]+"?([^"]*\.\w+)"?[\s,;]*')


def listed_images(path: Path, unit: str | None = None) -> tuple[list[Path], np.ndarray]:
    """The paths and the int64 µs in an `images.txt`, whose lines are seconds and a path."""
    paths: list[Path] = []
    times = []
    with open_text(path) as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if entry := _ENTRY.fullmatch(line):
                times.append(float(entry[1].replace(",", ".")))
                paths.append(path.parent / entry[2].replace("\\", "/"))
            elif line.strip(",;") and line[0] != "#" and (paths or line[0].isdigit()):
                raise UsageError(
                    f"{path}, line {number}: {line[:80]!r} is not a time and the path of an image."
                )
    return paths, microseconds(np.array(times), unit or "s", path)


def timestamps_us(path: Path, unit: str | None, node: str) -> np.ndarray:
    """The int64 µs in a `timestamps.txt`, as they are: a clock that wraps is not unwound."""
    table = TextTable(path)
    if table.width > 1:
        raise UsageError(
            f"{path} has {table.width} columns. It must hold one time on each line, with a point "
            "for any decimals."
        )
    times = np.concatenate([np.empty(0), *(rows[:, 0] for rows in table.chunks())])
    unit = unit or next(map(unit_in, table.names), None)
    if unit is None and len(times) > 1 and 0 < np.median(np.diff(times)) < 1:
        raise UsageError(
            f"The times in {path} are less than 1 apart, so they are not microseconds. Give their "
            f"unit with --set {node}.time_unit=s."
        )
    return microseconds(times, unit or "us", path)
