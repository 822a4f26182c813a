"""What a worker does with one slice."""

import hashlib
import json
import shutil
import sys
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from streamer.batch.slicing import Slice
from streamer.core.errors import UsageError
from streamer.core.graph_file import from_table
from streamer.core.message import Message
from streamer.core.plan import Plan
from streamer.export.output import Exporter
from streamer.running import run
from streamer.transport import wire

REPORT = "report.json"


def run_slice(table: str, paths: list[str], piece: Slice, folder: Path) -> None:
    """`folder` appears whole or not at all, so this can be killed, or run twice at once."""
    if (folder / REPORT).exists():
        return
    sys.path += [each for each in paths if each not in sys.path]
    graph = from_table(json.loads(table))
    scratch = folder.with_name(f"{folder.name}.{uuid.uuid4().hex}")
    scratch.mkdir(parents=True)
    keeper = _Keeper(scratch, piece.kept_ns)
    try:
        try:
            run(graph, keeper, start_s=piece.start_s, duration_s=piece.duration_s)
        except UsageError:
            if piece[:2] == Slice()[:2]:
                raise
            keeper.report["failed"] = True  # Perhaps only for being too short for a window.
        (scratch / REPORT).write_text(json.dumps(keeper.report))
        if not folder.exists():
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class _Keeper(Exporter):
    """Saves the arrays of the slice's own messages, and notes the first on each side of its end."""

    name = "batch"

    def __init__(self, folder: Path, kept_ns: tuple[float, float]) -> None:
        super().__init__()
        self._folder, self._kept_ns = folder, kept_ns
        self.report: dict[str, Any] = {"failed": False, "topics": {}}

    def takes(self, topic: str, plan: Plan) -> bool:
        self.report["topics"][topic] = {"first": None, "next": None, "headers": []}
        return True

    def write(self, topic: str, message: Message) -> None:
        if message.t_ns < self._kept_ns[0]:
            return
        header, arrays = wire.describe(message, 0)
        noted, beyond = self.report["topics"][topic], message.t_ns >= self._kept_ns[1]
        for name in ("first", "next")[: 1 + beyond]:
            noted[name] = noted[name] or _digest(header, arrays)
        if not beyond:
            (folder := self._folder / topic).mkdir(parents=True, exist_ok=True)
            np.savez(folder / f"{len(noted['headers'])}.npz", **arrays)  # type: ignore[arg-type]
            noted["headers"].append(header)


def _digest(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(header | {"host_ns": 0}).encode())
    for array in arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()
