"""The table of rates, latency and drops that a terminal shows during a run."""

import asyncio
from collections import deque

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from streamer.cli import terminal
from streamer.core.runtime import Run
from streamer.core.statistics import Statistics

_REFRESH_S = 0.25
_RATE_SPAN = 8
"""Rates and load are averaged over this many refreshes."""
_HEADINGS = ("node", "messages", "per s", "busy", "median ms", "p99 ms", "dropped", "")


async def show_until_done(run: Run, running: asyncio.Task[Statistics]) -> None:
    history: deque[Statistics] = deque(maxlen=_RATE_SPAN)
    with Live(console=terminal.console(stderr=True), auto_refresh=False) as live:
        while not running.done():
            await asyncio.wait([running], timeout=_REFRESH_S)
            if run.started:
                now = run.statistics()
                if not history or now.elapsed_s > history[-1].elapsed_s:
                    history.append(now)
                    live.update(render(now, history[0] if len(history) > 1 else None), refresh=True)


def render(now: Statistics, earlier: Statistics | None) -> RenderableType:
    span_s = max(now.elapsed_s - (earlier.elapsed_s if earlier else 0), 1e-9)
    rows = []
    progress = Table.grid(padding=(0, 1))
    for node in now.nodes:
        before = earlier.node(node.name) if earlier else None
        messages = node.emitted or node.received
        new = messages - ((before.emitted or before.received) if before else 0)
        busy = (node.busy_s - (before.busy_s if before else 0)) / span_s
        latencies = (node.latency_median_ms, node.latency_p99_ms)
        rows.append(
            [
                node.name,
                f"{messages:,}",
                f"{new / span_s:,.1f}",
                f"{min(busy, 1):.0%}",
                *("" if each is None else f"{each:.2f}" for each in latencies),
                f"{sum(edge.dropped for edge in now.edges if edge.to_node == node.name):,}",
                ", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in node.counts.items()),
            ]
        )
        if node.progress is not None:
            bar = ProgressBar(total=1, completed=node.progress, width=40)
            progress.add_row(node.name, bar, f"{node.progress:.0%}")
    return Group(terminal.table(_HEADINGS, rows, numbers=6), progress)
