"""Reads Prophesee RAW files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.files import has_suffix
from streamer.core.input import Driver, Input
from streamer.events.input import EventInput
from streamer.events.messages import EventWords
from streamer.events.raw_file import read_header


class RawFile(Driver):
    reads = "a Prophesee .raw file"

    chunk_bytes: Annotated[int, Field(ge=1, le=2**26, description="Bytes read at a time.")] = 2**19

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".raw") and Path(location).is_file()

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, EventInput)
        self._path = Path(location)
        self._header = read_header(self._path)
        self._size = node.geometry(self._header.width, self._header.height)
        self.encoding = self._header.encoding

    def read(self) -> Iterator[EventWords]:
        total_bytes = self._path.stat().st_size
        with self._path.open("rb") as file:
            file.seek(self._header.size_bytes)
            while data := file.read(self.chunk_bytes):
                self.progress = file.tell() / total_bytes
                yield EventWords(np.frombuffer(data, np.uint8), self.encoding, *self._size)
