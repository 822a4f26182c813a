"""Serves a run's statistics to Prometheus."""

import asyncio
import logging
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamer.core.errors import UsageError
from streamer.core.output import Output
from streamer.core.runtime import Run
from streamer.transport.endpoints import is_loopback

log = logging.getLogger(__name__)

_ENDS = ("from_node", "from_port", "to_node", "to_port")


class Metrics(Output, Collector):
    """`address` is PORT or HOST:PORT."""

    name = "metrics"

    def __init__(self, address: str, public: bool) -> None:
        host, _, port = address.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise UsageError(f"--metrics takes PORT or HOST:PORT, not '{address}'.")
        self._host, self._port = host.strip("[]") or "127.0.0.1", int(port)
        if not (public or is_loopback(self._host)):
            raise UsageError(f"Anyone who reaches {host} could read the metrics. Add --public.")

    def attach(self, run: Run) -> None:
        self._run = run

    def claim(self) -> None:
        ProcessCollector(registry=(registry := CollectorRegistry()))
        registry.register(self)
        try:
            self._server, _ = start_http_server(self._port, self._host, registry)
        except OSError as error:
            raise UsageError(f"Cannot serve metrics on port {self._port}: {error}") from None

    async def ready(self) -> None:
        log.info("Metrics are at http://%s:%d/metrics", self._host, self._server.server_port)

    async def close(self) -> None:
        await asyncio.to_thread(self._server.shutdown)
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        statistics = self._run.statistics()
        for name in ("offered", "delivered", "dropped", "queued"):
            kind = GaugeMetricFamily if name == "queued" else CounterMetricFamily
            edges = kind(f"streamer_edge_{name}", f"Messages {name}.", labels=_ENDS)
            for edge in statistics.edges:
                edges.add_metric([getattr(edge, end) for end in _ENDS], getattr(edge, name))
            yield edges
        emitted = CounterMetricFamily("streamer_node_emitted", "Messages.", labels=["node"])
        busy = CounterMetricFamily("streamer_node_busy_seconds", "Time at work.", labels=["node"])
        counts = GaugeMetricFamily("streamer_node_count", "What it met.", labels=["node", "what"])
        latency = GaugeMetricFamily(
            "streamer_node_latency_seconds", "Since the source.", labels=["node", "quantile"]
        )
        for node in statistics.nodes:
            emitted.add_metric([node.name], node.emitted)
            busy.add_metric([node.name], node.busy_s)
            for what, count in node.counts.items():
                counts.add_metric([node.name, what], count)
            for quantile, ms in [("0.5", node.latency_median_ms), ("0.99", node.latency_p99_ms)]:
                if ms is not None:
                    latency.add_metric([node.name, quantile], ms / 1000)
        yield from (emitted, busy, counts, latency)
