"""Saves each topic as an HDF5 group, with its arrays stacked along time."""

import contextlib
import json
import math
import resource
import shutil
import time
from collections.abc import Iterator

import h5py
import numpy as np

from streamer.core.errors import RunError
from streamer.core.files import claim_file
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.output import FileOutput
from streamer.core.plan import Plan
from streamer.transport import wire

VERSION = 1
_CHUNK_BYTES = 2**16
_SPARE_BYTES = 64 * 2**20
"""More than HDF5 holds back in its caches."""
_FLUSH_INTERVAL_S = 0.5


class Hdf5File(FileOutput):
    """HDF5 does not recover from a failed write, so this stops while the disk still has room."""

    name = "save"

    def sinks(self, plan: Plan) -> dict[str, Node]:
        self._topics = list(plan.topics)
        return {topic: _Topic(self, topic) for topic in plan.topics}

    def claim(self) -> None:
        claim_file(self.path, self.overwrite)

    def create(self) -> None:
        self._file = h5py.File(self.path, "w")
        self._file.attrs["v"] = VERSION
        for topic in self._topics:
            self._file.require_group(topic)
        self._flushed_s = -math.inf

    @contextlib.contextmanager
    def writing(self, topic: str, size_bytes: int) -> Iterator[h5py.Group]:
        self.ensure_created()
        room_bytes = shutil.disk_usage(self.path).free
        if (limit_bytes := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) >= 0:
            room_bytes = min(room_bytes, limit_bytes - self._file.id.get_filesize())
        if room_bytes < size_bytes * len(self._topics) + _SPARE_BYTES:
            raise RunError(f"There is no more room for {self.path}. What it holds is intact.")
        yield self._file[topic]
        if time.monotonic() > self._flushed_s + _FLUSH_INTERVAL_S:
            self._file.flush()  # So that the file opens even if the process is killed.
            self._flushed_s = time.monotonic()

    async def close(self) -> None:
        if self.created:
            try:
                self._file.close()
            except (OSError, RuntimeError) as error:
                raise RunError(f"Cannot finish writing {self.path}: {error}.") from error


class _Topic(Node):
    def __init__(self, output: Hdf5File, topic: str) -> None:
        self._output, self._topic = output, topic
        self._datasets: dict[str, h5py.Dataset] = {}
        self._seq = 0

    def process(self, message: Message) -> None:
        header, arrays = wire.describe(message, self._seq)
        ragged = message.ragged_arrays()
        rows = {name: each if name in ragged else each[None] for name, each in arrays.items()}
        if ragged:
            rows["lengths"] = np.array([max(map(len, ragged.values()))])
        rows["t_ns"] = np.array([message.t_ns])
        rows["host_ns"] = np.array([message.host_ns])
        rows["header"] = np.array([json.dumps(header)], h5py.string_dtype())
        with self._output.writing(self._topic, sum(each.nbytes for each in rows.values())) as group:
            if not self._seq:
                self._datasets = {
                    name: self._create(group, name, each) for name, each in rows.items()
                }
            self._check(rows)
            for name, array in rows.items():
                dataset = self._datasets[name]
                start = len(dataset)
                dataset.resize(start + len(array), axis=0)
                if array.size:
                    dataset[start:] = array
        self._seq += 1

    @staticmethod
    def _create(group: h5py.Group, name: str, array: np.ndarray) -> h5py.Dataset:
        shape = array.shape[1:]
        chunk = tuple(max(1, length) for length in shape)
        rows = max(1, _CHUNK_BYTES // (array.itemsize * int(np.prod(chunk))))
        return group.create_dataset(
            name, (0, *shape), array.dtype, maxshape=(None, *chunk), chunks=(rows, *chunk)
        )

    def _check(self, rows: dict[str, np.ndarray]) -> None:
        stored = {name: (each.shape[1:], each.dtype) for name, each in self._datasets.items()}
        if stored != {name: (each.shape[1:], each.dtype) for name, each in rows.items()}:
            raise RunError(
                f"The arrays of message {self._seq} differ in shape or type from those before it, "
                "so they cannot be stacked. Save this topic to a folder."
            )
