"""Frozen snapshots of what a run has done."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from streamer.core.message import Message


@dataclass(frozen=True)
class EdgeStatistics:
    """Counts of messages. Always, offered = delivered + dropped + queued."""

    from_node: str
    from_port: str
    to_node: str
    to_port: str
    offered: int
    delivered: int
    dropped: int
    queued: int


@dataclass(frozen=True)
class NodeStatistics:
    name: str
    received: int
    emitted: int
    """On its busiest output."""
    rate_hz: float
    """Messages emitted per second of the run, or received if the node has no output."""
    busy_s: float
    latency_median_ms: float | None
    """From a message leaving its source to this node being done with it, over the last 4,096."""
    latency_p99_ms: float | None
    counts: dict[str, int]
    progress: float | None


@dataclass(frozen=True)
class Statistics:
    elapsed_s: float
    """Time from the start of the sources to the last message, which leaves out warm-up."""
    cpu_s: float
    """The process's CPU time over that span, on all threads."""
    peak_memory_bytes: int
    """The most that the process has had resident."""
    nodes: tuple[NodeStatistics, ...]
    edges: tuple[EdgeStatistics, ...]

    @property
    def dropped(self) -> int:
        return sum(edge.dropped for edge in self.edges)

    def node(self, name: str) -> NodeStatistics:
        return {node.name: node for node in self.nodes}[name]

    def as_table(self) -> dict[str, Any]:
        """The contents of the `--stats` file."""
        table = asdict(self)
        table["edges"] = [
            {key.removesuffix("_node"): value for key, value in edge.items()}
            for edge in table["edges"]
        ]
        return {"v": 1, **table}


class RunStatistics(Message):
    """The statistics as a message, stamped with the time since the run began."""

    statistics: dict[str, Any]
    """As in the `--stats` file."""

    @classmethod
    def of(cls, statistics: Statistics) -> "RunStatistics":
        t_ns = round(1e9 * statistics.elapsed_s)
        return cls(statistics.as_table(), t_ns=t_ns, host_ns=time.time_ns())
