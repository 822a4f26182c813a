"""Tables of numbers in text files, as programs and spreadsheets save them."""

import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, TextIO

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError

log = logging.getLogger(__name__)

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
TimeUnit = Annotated[
    Literal["s", "ms", "us", "ns"] | None, Field(description="The unit of the file's times.")
]

_MOST_HEADER_LINES = 100
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ERROR_CELL = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
"""What spreadsheets write for a failed formula, which must not pass for a comment."""
_BRACKETED = re.compile(r"\s*[\[(](\w+)[\])]")
_UNITS = {"s": "s", "sec": "s", "seconds": "s", "ms": "ms", "ns": "ns"} | dict.fromkeys(
    ("us", "µs", "μs", "usec", "microseconds"), "us"
)


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def unit_in(name: str) -> str | None:
    """The unit at the end of a column's name, such as `t_us`."""
    return _UNITS.get(name.rpartition("_")[2])


def microseconds(times: np.ndarray, unit: str, path: Path) -> np.ndarray:
    t_us = np.rint(times * MICROSECONDS[unit])
    if len(t_us) and np.abs(t_us).max() > 9e15:
        raise UsageError(
            f"{path} holds the time {np.abs(times).max():g}, which in {unit} is centuries. "
            "Give the unit with the input's time_unit parameter: s, ms, us or ns."
        )
    return t_us.astype(np.int64)


def _is_row(line: str, least_columns: int) -> bool:
    """Whether a line is data. One with a spoilt cell is, so that it is reported and not skipped."""
    cells = re.findall(r'[^\s,;"]+', _ERROR_CELL.sub("nan", line))
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    if sum(numbers) < max(1, least_columns - 1) or cells[0][0] in "#%":
        return False
    return numbers[0] or (least_columns > 1 and numbers.count(False) == 1)


class TextTable:
    """Rows of at least `least_columns` numbers, below any titles and a header."""

    def __init__(self, path: Path, least_columns: int = 1) -> None:
        self.path = path
        self.progress = 0.0
        self.preamble: list[str] = []
        first = ""
        with open_text(path) as file:
            for line in itertools.islice(iter(lambda: file.readline(4096), ""), _MOST_HEADER_LINES):
                if _is_row(line, least_columns):
                    first = line.strip()
                    break
                self.preamble.append(line)
        if not first and any(re.search(r"[\d\0]", line) for line in self.preamble):
            raise UsageError(
                f"{path} does not begin with rows of {least_columns} or more numbers. It must be "
                "UTF-8 text, with commas, semicolons or spaces between the columns."
            )
        # Where something else parts the columns, a comma is a decimal mark.
        decimal_comma = ";" in first or bool(re.search(r"\d\s+[-\d]", first))
        self._plain = str.maketrans(';",', "  ." if decimal_comma else "   ")
        self.width = max(least_columns, len(first.translate(self._plain).split())) if first else 0

    @property
    def names(self) -> list[str]:
        """The header's names in lower case, with `t [s]` as `t_s`. Empty if there is no header."""
        for line in reversed(self.preamble):
            line = _BRACKETED.sub(r"_\1", line.lower().replace('"', "")).strip("#% \n")
            parts = re.split(r"[,;\t]" if re.search(r"[,;\t]", line) else r"\s+", line)
            names = ["_".join(part.split()) for part in parts]
            if any(names) and len(names) >= self.width and not any(names[self.width :]):
                return names[: self.width]
        return []

    def chunks(self, characters: int = 2**20) -> Iterator[np.ndarray]:
        """float64 (rows, width), about that many characters at a time."""
        total_bytes, number = self.path.stat().st_size, len(self.preamble) + 1
        with open_text(self.path) as file:
            for _ in self.preamble:
                file.readline(4096)
            while self.width and (text := file.read(characters) + file.readline(4096)):
                self.progress = file.buffer.tell() / total_bytes
                lines = _ERROR_CELL.sub("nan", text).translate(self._plain).split("\n")
                if 0 < len(lines[-1].split()) < self.width:
                    log.warning("%s is cut in its last line. Every whole one is read.", self.path)
                    lines.pop()
                if (rows := self._parsed(lines)) is None:
                    bad = next(i for i, line in enumerate(lines) if self._parsed([line]) is None)
                    shown = text.split("\n")[bad][:80]
                    raise UsageError(
                        f"{self.path}, line {number + bad}: {shown!r} is not {self.width} "
                        "number(s). Correct or remove the line, or any column that is not numbers."
                    )
                number += len(lines) - 1
                if len(rows):
                    yield rows

    def _parsed(self, lines: list[str]) -> np.ndarray | None:
        if not any(line.partition("#")[0].strip() for line in lines):
            return np.empty((0, self.width))
        try:
            rows = np.loadtxt(lines, ndmin=2)
        except ValueError:
            return None
        return rows if rows.shape[1] == self.width and np.isfinite(rows).all() else None
