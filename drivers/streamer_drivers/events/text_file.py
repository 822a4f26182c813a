"""Reads events from text and CSV files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.core.input import SIMULATOR, Driver, Input
from streamer.events.input import EventInput
from streamer.events.messages import DECODED, EventBatch, check_geometry
from streamer_drivers.events.ergb_folder import nearest_pixel
from streamer_drivers.events.text_table import TextTable, TimeUnit, microseconds, unit_in
from streamer_drivers.frames.image_files import image_size
from streamer_drivers.frames.image_list import listed_images

_RPG, _METAVISION = "txyp", "xypt"
_NAMES = {
    "t": r"(t|ts|time|time_?stamps?)(_\w+)?",
    "x": r"x(_\w+)?|col|column",
    "y": r"y(_\w+)?|row",
    "p": r"p|pol|polarity|on",
}
_GEOMETRY = re.compile(r"\W*(?:geometry\W*)?(\d+)[x,;\s]+(\d+)\W*$")
_FRAME_LISTS = ("images.txt", "timestamps.txt", "timestamp.txt")


class TextFile(Driver):
    reads = "a .txt or .csv file of events, or a folder with events.txt"
    encoding = DECODED

    columns: Annotated[
        str | None, Field(description="Their order, such as t,x,y,p, with _ for one to skip.")
    ] = None
    time_unit: TimeUnit = None
    chunk_bytes: Annotated[int, Field(ge=1, le=2**26, description="Bytes read at a time.")] = 2**20

    @classmethod
    def accepts(cls, location: str) -> bool:
        path = Path(location)
        if path.is_dir():
            return location != SIMULATOR and (path / "events.txt").is_file()
        return has_suffix(path, ".txt", ".csv", ".tsv") and path.name.lower() not in _FRAME_LISTS

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, EventInput)
        self._path = Path(location, "events.txt") if Path(location).is_dir() else Path(location)
        self._node = node.name
        self._table = TextTable(self._path, least_columns=4)
        if (sample := next(self._table.chunks(), None)) is not None:
            self._order = self._given_order() or self._named_order() or self._usual_order(sample)
            self._unit = self.time_unit or self._usual_unit(sample[:, self._order.index("t")])
        self._size = node.geometry(*self._stated_size())
        check_geometry(*self._size)

    def read(self) -> Iterator[EventBatch]:
        for rows in self._table.chunks(self.chunk_bytes):
            self.progress = self._table.progress
            t, x, y, p = (rows[:, self._order.index(name)] for name in "txyp")
            if not _is_polarity(p):
                raise UsageError(
                    f"{self._path} gives a polarity of {p[~np.isin(p, (-1, 0, 1))][0]:g}, where "
                    f"0, 1 or -1 belongs. {self._ask_for_columns}"
                )
            t_us = microseconds(t, self._unit, self._path)
            yield EventBatch(t_us, nearest_pixel(x), nearest_pixel(y), p > 0, *self._size)

    @property
    def _ask_for_columns(self) -> str:
        return f"Give the order with --set {self._node}.columns=t,x,y,p and _ for a column to skip."

    def _given_order(self) -> str | None:
        if self.columns is None:
            return None
        order = re.sub(r"[\s,;]", "", self.columns.lower())
        if sorted(order.replace("_", "")) != sorted(_RPG) or len(order) != self._table.width:
            raise UsageError(
                f"'{self.columns}' does not name the {self._table.width} columns of {self._path}. "
                f"{self._ask_for_columns}"
            )
        return order

    def _named_order(self) -> str | None:
        order = "".join(
            next((key for key, pattern in _NAMES.items() if re.fullmatch(pattern, name)), "_")
            for name in self._table.names
        )
        if sorted(order.replace("_", "")) == sorted(_RPG):
            return order
        if order.strip("_"):
            raise UsageError(
                f"The header of {self._path} ({', '.join(self._table.names)}) does not name t, x, "
                f"y and p once each. {self._ask_for_columns}"
            )
        return None

    def _usual_order(self, sample: np.ndarray) -> str:
        fitting = [
            order
            for order in (_RPG, _METAVISION)
            if sample.shape[1] == len(order)
            and _is_polarity(sample[:, order.index("p")])
            and np.sum(np.diff(sample[:, order.index("t")]) < 0) <= len(sample) / 10
        ]
        if len(fitting) != 1:
            raise UsageError(
                f"{self._path} has no header, and its columns are not clearly t,x,y,p or x,y,p,t. "
                f"{self._ask_for_columns}"
            )
        return fitting[0]

    def _usual_unit(self, times: np.ndarray) -> str:
        names = self._table.names
        if names and (unit := unit_in(names[self._order.index("t")])):
            return unit
        whole = bool(np.all(times == np.rint(times)))
        if whole == (self._order.replace("_", "") == _METAVISION):
            return "us" if whole else "s"
        raise UsageError(
            f"{self._path} does not say the unit of its times, such as {times[-1]:.15g}. Give it "
            f"with --set {self._node}.time_unit=us, or s, ms or ns."
        )

    def _stated_size(self) -> tuple[int | None, int | None]:
        for line in self._table.preamble:
            if found := _GEOMETRY.match(line):
                return int(found[1]), int(found[2])
        listing = self._path.with_name("images.txt")
        if listing.is_file() and (images := listed_images(listing)[0]) and images[0].is_file():
            return image_size(images[0])
        return None, None


def _is_polarity(values: np.ndarray) -> bool:
    return bool(np.all((values == 0) | (np.abs(values) == 1)))
