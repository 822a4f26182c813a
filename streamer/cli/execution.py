"""Runs a graph for a command: signals, the live table, the summary and the statistics file."""

import asyncio
import contextlib
import json
import logging
import math
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from streamer.cli.jobs import writing
from streamer.core.errors import RunError, UsageError
from streamer.core.files import claim_file
from streamer.core.graph import Graph
from streamer.core.input import SIMULATOR, Input
from streamer.core.output import Output
from streamer.core.runtime import Run
from streamer.core.statistics import Statistics
from streamer.running import Options, check_distinct, prepare

log = logging.getLogger(__name__)

_UNPACED_SIMULATION_S = 10.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def execute(
    graph: Graph,
    options: Options,
    stats: Path | None,
    notes: Sequence[str] = (),
    outputs: Sequence[Output] = (),
) -> None:
    run = prepare(graph, *outputs, **options)
    if _would_fill_the_disk(run, options):
        run = prepare(graph, *outputs, **(options | {"duration_s": _UNPACED_SIMULATION_S}))
        notes = [
            *notes,
            f"Simulating {_UNPACED_SIMULATION_S:g} s. Use --duration for more or less.",
        ]
    if stats:
        claim_file(stats, options.get("overwrite", False))
        check_distinct(graph, options.get("save"), options.get("record"), stats)
    run.on_start = lambda: log.info("%s", " ".join(notes)) if notes else None
    refused = False
    try:
        asyncio.run(_supervise(run))
    except UsageError:
        refused = True
        raise
    finally:
        if run.started and not refused:
            _summarise(run.statistics())
        if stats and not refused:
            _write(run.statistics(), stats)


def _would_fill_the_disk(run: Run, options: Options) -> bool:
    """A simulator never ends, and unpaced it writes hundreds of megabytes a second."""
    playback, nodes = run.playback, [step.node for step in run.plan.steps.values()]
    simulates = any(isinstance(node, Input) and node.source == SIMULATOR for node in nodes)
    unbounded = playback.speed == playback.duration_s == math.inf and not playback.loop
    return (
        simulates and unbounded and any(map(options.get, ("save", "record", "video", "rerun_file")))
    )


async def _supervise(run: Run) -> None:
    running = asyncio.create_task(run.execute())
    with _stopping_on_signals(run, running):
        if sys.stderr.isatty():
            from streamer.cli.live_table import show_until_done

            await show_until_done(run, running)
        await asyncio.wait([running])
    if running.cancelled():
        raise RunError("Stopped without finishing the queued messages. The files are closed.")
    running.result()


@contextlib.contextmanager
def _stopping_on_signals(run: Run, running: asyncio.Task[Statistics]) -> Iterator[None]:
    """The first signal lets the queues drain, the second does not, and the third kills."""
    loop = asyncio.get_running_loop()
    nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [number for number in _SIGNALS if not (nohup and number == signal.SIGHUP)]

    def handle_with(handler: object) -> list[object]:
        return [signal.signal(number, handler) for number in numbers]  # type: ignore[arg-type]

    def stop(*_: object) -> None:
        handle_with(cancel)
        loop.call_soon_threadsafe(run.stop)

    def cancel(*_: object) -> None:
        handle_with(signal.SIG_DFL)
        loop.call_soon_threadsafe(running.cancel)

    previous = handle_with(stop)
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)  # type: ignore[arg-type]


def _summarise(statistics: Statistics) -> None:
    emitted = ", ".join(f"{node.name} {node.emitted}" for node in statistics.nodes if node.emitted)
    log.info("Emitted in %.2f s: %s.", statistics.elapsed_s, emitted or "nothing")
    for edge in statistics.edges:
        if edge.dropped:
            ends = f"{edge.from_node} -> {edge.to_node}"
            log.warning("%s dropped %d of %d messages.", ends, edge.dropped, edge.offered)
    for node in statistics.nodes:
        for name, count in node.counts.items():
            log.warning("%s counted %s: %d.", node.name, name.replace("_", " "), count)


def _write(statistics: Statistics, path: Path) -> None:
    with writing(path) as file:
        file.write(json.dumps(statistics.as_table(), indent=1).encode() + b"\n")
