"""Saves each message as DIR/TOPIC/000000.npz."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from streamer.core.errors import RunError, UsageError
from streamer.core.files import check_writable
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.output import FileOutput
from streamer.core.plan import Plan
from streamer.transport import wire


class NpzFolder(FileOutput):
    name = "save"

    def sinks(self, plan: Plan) -> dict[str, Node]:
        self._folders = [self.path / topic for topic in plan.topics]
        return {topic: _Topic(self, self.path / topic) for topic in plan.topics}

    def claim(self) -> None:
        for folder in self._folders:
            check_writable(folder / saved_name(0))
            if _saved_in(folder) and not self.overwrite:
                raise UsageError(
                    f"{folder} already holds saved messages. Choose another folder, or add "
                    "--overwrite."
                )

    def create(self) -> None:
        for folder in self._folders:
            folder.mkdir(parents=True, exist_ok=True)
            for path in _saved_in(folder):  # Or the tail of a longer run would pass for ours.
                path.unlink()


def saved_name(seq: int) -> str:
    return f"{seq:06d}.npz"


def _saved_in(folder: Path) -> list[Path]:
    numbered = (path for path in folder.glob("*.npz") if path.stem.isdecimal())
    return [path for path in numbered if path.name == saved_name(int(path.stem))]


class _Topic(Node):
    def __init__(self, output: NpzFolder, folder: Path) -> None:
        self._output = output
        self._folder = folder
        self._seq = 0

    def process(self, message: Message) -> None:
        header, arrays = wire.describe(message, self._seq)
        contents: dict[str, Any] = {**arrays, "header": json.dumps(header)}
        self._output.ensure_created()
        path = self._folder / saved_name(self._seq)
        partial = path.with_name(f".{path.name}.part")  # So that every .npz is whole.
        try:
            with partial.open("wb") as file:
                np.savez(file, **contents)
            partial.replace(path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise RunError(f"Cannot write {path}: {error.strerror}.") from error
        self._seq += 1
