"""Puts a stand-in in the place of each node that names a process."""

import asyncio
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from streamer.core.errors import UsageError
from streamer.core.graph import Graph
from streamer.core.output import Output
from streamer.core.runtime import Run
from streamer.core.source_runner import SourceRunner
from streamer.workers.host import MOST_AT_ONCE
from streamer.workers.process import WorkerProcess
from streamer.workers.segments import Segments
from streamer.workers.stand_in import StandIn


class Workers(Output):
    name = "workers"

    def __init__(self, graph: Graph) -> None:
        segments, table = Segments(), graph.as_table()["nodes"]
        names = {entry.process for entry in graph.nodes.values() if entry.process}
        self._workers = {name: WorkerProcess(name, segments) for name in names}
        self._placed = {
            name: (
                self._workers[entry.process],
                _described(name, table[name]["uses"], entry.parameters),
            )
            for name, entry in graph.nodes.items()
            if entry.process
        }

    def attach(self, run: Run) -> None:
        self._run = run

    def claim(self) -> None:
        for name, (worker, described) in self._placed.items():
            runner = self._run.runners[name]
            node: Any = runner.node
            if isinstance(runner, SourceRunner) and not runner.step.live:
                runner.credit.release(MOST_AT_ONCE)  # What comes together goes on together.
            if node.takes_gpu_arrays:
                runner.download = self._run.download
            node.__class__ = type(type(node).__name__, (StandIn, type(node)), {})
            node.place(worker, runner, described)
        for worker in self._workers.values():  # All at once, as each takes a while.
            worker.start()

    async def close(self) -> None:
        for worker in self._workers.values():
            await asyncio.to_thread(worker.stop_if_unused)


def _described(name: str, uses: str, parameters: dict[str, Any]) -> dict[str, Any]:
    if uses.startswith("__main__:") or "<" in uses:
        raise UsageError(
            f"Node '{name}' runs in a worker, which must import it. Define it at the top level of "
            "a module, and not in the script or notebook that is running."
        )
    try:
        return {"uses": uses, "parameters": to_jsonable_python(parameters)}
    except PydanticSerializationError as error:
        raise UsageError(
            f"Node '{name}' runs in a worker, so needs plain parameters: {error}"
        ) from None
