"""What the commands share that study a recording and write one file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from streamer.cli.options import load
from streamer.core.errors import RunError, UsageError

if TYPE_CHECKING:
    from streamer.core.graph import Graph


def graph_for(
    name: str,
    inputs: tuple[str, ...],
    settings: tuple[str, ...],
    out: Path,
    overwrite: bool,
    **simulated: Any,
) -> "Graph":
    """A bundled graph, once `out` is known to be free. `simulated` are defaults for simulators."""
    from streamer.core.files import claim_file
    from streamer.core.input import SIMULATOR
    from streamer.running import check_distinct

    if not inputs:
        raise UsageError("Name a recording, or sim.")
    graph = load(name, inputs, settings)
    check_distinct(graph, out)
    claim_file(out, overwrite)
    for each in graph.input_names():
        if (parameters := graph.nodes[each].parameters)["source"] == SIMULATOR:
            graph.nodes[each].parameters = simulated | parameters
    return graph


def every_message(
    graph: "Graph", output: str, start_s: float, duration_s: float | None, simulated_s: float
) -> Iterator[Any]:
    """Those of "NODE" or "NODE.PORT". The nodes after it do not run."""
    from streamer.core.graph import Graph
    from streamer.core.input import SIMULATOR
    from streamer.running import stream

    sources = [str(graph.nodes[name].parameters["source"]) for name in graph.input_names()]
    if any("://" in source for source in sources):
        raise UsageError(
            "This is slower than a camera, and needs all its data. Keep the scene with "
            "`streamer record INPUT ... --out FILE.mcap`, and give that file."
        )
    if duration_s is None and SIMULATOR in sources:
        duration_s = simulated_s
    names = list(graph.nodes)
    needed = names[: names.index(output.partition(".")[0]) + 1]
    upstream = Graph(nodes={name: graph.nodes[name] for name in needed})
    yield from stream(upstream, output, start_s=start_s, duration_s=duration_s)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            yield file
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error
