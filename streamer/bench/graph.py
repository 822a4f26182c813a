"""A source, three pass-through nodes and a sink, beside ezmsg."""

import statistics
from collections.abc import Iterator

from streamer.bench.harness import Figure, Setup, installed
from streamer.core.graph import Graph
from streamer.core.statistics import Statistics
from streamer.running import run

_PACED_HZ = 500
_LARGE_BYTES = 10**6


def figures(setup: Setup) -> Iterator[Figure]:
    flood, paced = round(1e5 * setup.seconds), round(_PACED_HZ * setup.seconds)
    rate = flood / _chain(flood, speed=float("inf")).elapsed_s
    latency_ms = _chain(paced, speed=1.0).node("sink").latency_median_ms or 0.0
    their_rate = their_latency_us = None
    if installed("ezmsg"):
        from streamer.bench.ezmsg_chain import run_chain

        sent, received = zip(*run_chain(flood // 5, pause_s=0), strict=True)
        their_rate = len(sent) / (received[-1] - sent[0])
        times = run_chain(paced, pause_s=1 / _PACED_HZ)
        their_latency_us = 1e6 * statistics.median(after - before for before, after in times)
    yield Figure("flat out", "messages/s", rate, their_rate, "ezmsg")
    what = f"median latency at {_PACED_HZ} messages/s"
    yield Figure(what, "us", 1e3 * latency_ms, their_latency_us, "ezmsg")

    count = round(5000 * setup.seconds)
    spread = _chain(count, float("inf"), _LARGE_BYTES, apart=True)
    if installed("ezmsg"):
        from streamer.bench.ezmsg_processes import rate_through_processes

        their_rate = rate_through_processes(count, _LARGE_BYTES)
    rate = spread.node("sink").received / spread.elapsed_s
    yield Figure("1 MB through five processes", "messages/s", rate, their_rate, "ezmsg")


def _chain(count: int, speed: float, size_bytes: int = 8, apart: bool = False) -> Statistics:
    graph = Graph()
    last = graph.add("source", "counter", count=count, size_bytes=size_bytes, rate_hz=_PACED_HZ)
    for name in "abc":
        last = graph.add(name, "passthrough", last)
    graph.add("sink", "discard", last)
    for name in graph.nodes if apart else ():
        graph.set(f"{name}.process", name)
    return run(graph, speed=speed)
