"""Finds the numbered files of a recording, and places each one's frames in time."""

import itertools
import logging
import os
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix, numbers_in
from streamer.core.input import SIMULATOR

log = logging.getLogger(__name__)


class Part(NamedTuple):
    """One file of a recording."""

    path: Path
    frames: int
    first: int = 0
    """The number of its first frame."""
    missing_before: int = 0
    """How many files are missing just before it."""
    gap: bool = False


def holds(location: str, *suffixes: str) -> bool:
    """Whether this is such a file, or a folder with some."""
    path = Path(location)
    if location == SIMULATOR or "://" in location:
        return False
    if not path.is_dir():
        return has_suffix(path, *suffixes)
    # A Kinect's folder has a p0.bin, which is no reason to take it for ours.
    return any(file.name.lower() != "p0.bin" for file in _files_in(path, suffixes))


def files_of(location: str, *suffixes: str) -> list[Path]:
    """The file itself, or those in the folder and in its numbered folders, in order of number."""
    root = Path(location)
    if not root.is_dir():
        return [root]
    paths = list(_files_in(root, suffixes))
    numbered = [path for path in paths if numbers_in(path.stem)]
    if len({path.parent for path in paths}) == len(paths) and not numbered:
        numbered = paths  # Each is alone in its folder, whose number gives the order.
    if not numbered:
        raise UsageError(f"The files in {root} have no numbers to put them in order. Name one.")
    if left_out := sorted(set(paths) - set(numbered)):
        log.warning("%d file(s) with no number are left out: %s.", len(left_out), left_out[0])
    seen: dict[Path, Path] = {}
    for path in sorted(numbered):
        if _pattern(other := seen.setdefault(path.parent, path)) != _pattern(path):
            raise UsageError(
                f"{path.parent} holds two series, with {other.name} and {path.name}. "
                "Give each a folder of its own."
            )
    return sorted(numbered, key=lambda path: (_place(path.parent), numbers_in(path.stem), path))


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    if not os.access(folder, os.R_OK | os.X_OK):
        raise UsageError(f"There is no permission to read the folder {folder}.")
    for path in folder.iterdir():
        if path.name.startswith("."):  # Such as the twin that macOS gives each file.
            continue
        if has_suffix(path, *suffixes):
            yield path
        elif numbers_in(path.name) and path.is_dir():
            yield from _files_in(path, suffixes)


def _pattern(path: Path) -> str:
    return re.sub(r"[0-9]+", "#", path.stem.lower())


def _place(folder: Path) -> list[tuple[list[int], str]]:
    return [(numbers_in(name), name) for name in folder.parts]


def placed(frames_in: dict[Path, int]) -> list[Part]:
    """The files in their order. A missing one takes the time of the usual number of frames."""
    paths, lengths = list(frames_in), list(frames_in.values())
    usual = max(statistics.multimode(lengths[:-1] or lengths))
    parts, first = [], 0
    for path, missing in zip(paths, _missing_before(paths), strict=True):
        if missing:
            log.warning("%d file(s) are missing before %s, which leaves a gap.", missing, path)
        first += missing * usual
        parts.append(Part(path, frames_in[path], first, missing, missing > 0))
        first += frames_in[path]
    return parts


def _missing_before(paths: list[Path]) -> list[int]:
    """Files are numbered straight through their folders, or afresh in each."""
    folders = {
        folder: [_number(path.stem) for path in group]
        for folder, group in itertools.groupby(paths, lambda path: path.parent)
    }
    runs = list(folders.values())
    if all(before[-1] < after[0] for before, after in itertools.pairwise(runs)):
        return _skipped([number for run in runs for number in run])
    lowest, ends = min(run[0] for run in runs), [run[-1] for run in runs]
    # A folder's last file is only known to be missing if most folders go further.
    usual_end = max(statistics.multimode(ends))
    agreed = ends.count(usual_end) > len(ends) / 2
    skipped_folders = _skipped([_number(folder.name) for folder in folders])
    counted = any(_is_series(run) for run in runs) or max(map(len, runs)) == 1
    missing, lost_at_end = [], 0
    for run, skipped in zip(runs, skipped_folders, strict=True):
        if counted:
            missing.append(lost_at_end + skipped * (usual_end - lowest + 1) + run[0] - lowest)
            missing += [max(after - before - 1, 0) for before, after in itertools.pairwise(run)]
            lost_at_end = max(usual_end - run[-1], 0) if agreed else 0
        else:
            missing += [skipped * max(map(len, runs))] + [0] * (len(run) - 1)
    return missing


def _number(name: str) -> int:
    return (numbers_in(name) or [0])[-1]


def _is_series(numbers: list[int]) -> bool:
    """Numbers of which none are consecutive, such as timestamps, only give an order."""
    steps = [after - before for before, after in itertools.pairwise(numbers)]
    return 1 in steps or steps == [2]


def _skipped(numbers: list[int]) -> list[int]:
    if not _is_series(numbers):
        return [0] * len(numbers)
    return [0, *(max(after - before - 1, 0) for before, after in itertools.pairwise(numbers))]
