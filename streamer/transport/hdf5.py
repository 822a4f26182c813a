"""Saves each topic as an HDF5 group, with its arrays stacked along time."""

import json
from pathlib import Path

import h5py
import numpy as np

from streamer.core.errors import RunError
from streamer.core.files import claim_file
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.output import Output
from streamer.core.plan import Plan
from streamer.transport import wire

VERSION = 1
_CHUNK_BYTES = 2**16


class Hdf5File(Output):
    name = "save"

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self._path = path
        self._overwrite = overwrite
        self._topics: dict[str, _Topic] = {}
        self._file: h5py.File | None = None

    def sinks(self, plan: Plan) -> dict[str, Node]:
        self._topics = {topic: _Topic() for topic in plan.topics}
        return dict(self._topics)

    def claim(self) -> None:
        claim_file(self._path, self._overwrite)

    def open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = h5py.File(self._path, "w")
        self._file.attrs["v"] = VERSION
        for name, topic in self._topics.items():
            topic.group = self._file.require_group(name)

    async def close(self) -> None:
        if self._file is not None:
            self._file.close()


class _Topic(Node):
    def __init__(self) -> None:
        self.group: h5py.Group = None
        self._datasets: dict[str, h5py.Dataset] = {}
        self._seq = 0

    def process(self, message: Message) -> None:
        header, arrays = wire.describe(message, self._seq)
        rows = arrays if message.ragged else {name: each[None] for name, each in arrays.items()}
        if message.ragged:
            rows["lengths"] = np.array([max(map(len, arrays.values()), default=0)])
        rows["t_ns"] = np.array([message.t_ns])
        rows["host_ns"] = np.array([message.host_ns])
        rows["header"] = np.array([json.dumps(header, default=wire.plain)], h5py.string_dtype())
        if not self._seq:
            self._datasets = {name: self._create(name, array) for name, array in rows.items()}
        self._check(rows)
        for name, array in rows.items():
            dataset = self._datasets[name]
            start = len(dataset)
            dataset.resize(start + len(array), axis=0)
            if array.size:
                dataset[start:] = array
        self._seq += 1

    def _create(self, name: str, array: np.ndarray) -> h5py.Dataset:
        shape = array.shape[1:]
        chunk = tuple(max(1, length) for length in shape)
        rows = max(1, _CHUNK_BYTES // (array.itemsize * int(np.prod(chunk))))
        return self.group.create_dataset(
            name, (0, *shape), array.dtype, maxshape=(None, *chunk), chunks=(rows, *chunk)
        )

    def _check(self, rows: dict[str, np.ndarray]) -> None:
        stored = {name: (each.shape[1:], each.dtype) for name, each in self._datasets.items()}
        if stored != {name: (each.shape[1:], each.dtype) for name, each in rows.items()}:
            raise RunError(
                f"The arrays of message {self._seq} differ in shape or type from those before it, "
                "so they cannot be stacked. Save this topic to a folder."
            )
