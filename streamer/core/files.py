"""Rules about files that every reader and writer shares."""

import itertools
import logging
import lzma
import os
import re
import tokenize
import zipfile
import zlib
from pathlib import Path

from streamer.core.errors import UsageError

log = logging.getLogger(__name__)

_LONGEST_NAME = 255

DAMAGED_ARRAY = (
    *(ValueError, TypeError, LookupError, EOFError, OverflowError, MemoryError, RuntimeError),
    *(SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)
"""What numpy, zipfile and scipy raise on a damaged file of arrays, beside OSError."""


def has_suffix(location: str | Path, *suffixes: str) -> bool:
    return Path(location).suffix.lower() in suffixes


def numbers_in(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"[0-9]+", name)]


def numbered_files(folder: Path, suffix: str) -> list[Path]:
    """The folder's files with this suffix, by number. Hidden ones, such as macOS adds, are not."""
    paths = [
        path
        for path in folder.iterdir()
        if has_suffix(path, suffix) and not path.name.startswith(".")
    ]
    return sorted(paths, key=lambda path: (numbers_in(path.stem), path.name))


def positions_in_series(paths: list[Path]) -> list[int]:
    """Each file's place in the series, from 0, leaving room for those that are missing.

    Names count as a series if their last numbers rise and some are consecutive. Other numbers,
    such as timestamps, only give the order.
    """
    numbers = [(numbers_in(path.stem) or [0])[-1] for path in paths]
    steps = [after - before for before, after in itertools.pairwise(numbers)]
    if min(steps, default=0) != 1:
        return list(range(len(paths)))
    for path, step in zip(paths, steps, strict=False):
        if step > 1:
            log.warning("%d file(s) are missing after %s, which leaves a gap.", step - 1, path)
    return [number - numbers[0] for number in numbers]


def check_writable(path: Path) -> None:
    """Raise UsageError unless `path` could be written, after creating the folders above it."""
    if any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
        raise UsageError(f"Cannot write {path}: the name is too long.")
    existing = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    if existing != path and not existing.is_dir():
        raise UsageError(f"Cannot write {path}, because {existing} is not a folder.")
    if not os.access(existing, os.W_OK):
        raise UsageError(f"Cannot write {path}: there is no permission for {existing}.")


def claim_file(path: Path, overwrite: bool) -> None:
    """Raise UsageError unless a file can be written at `path` without unasked loss."""
    check_writable(path)
    if path.is_dir():
        raise UsageError(f"Cannot write the file {path}, because it is a folder.")
    if path.is_file() and path.stat().st_size and not overwrite:
        raise UsageError(f"{path} already exists. Choose another name, or add --overwrite.")
