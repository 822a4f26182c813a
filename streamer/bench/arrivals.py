"""Runs the real command with a CPU node in place of a graph's topics, and times that node."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from streamer.bench.published import COMMAND
from streamer.core.errors import RunError
from streamer.core.message import Message
from streamer.core.node import Node

_SETTING_UP = 2
"""Outputs. The first builds the filters, and with the second a GPU records its work."""


class Stopwatch(Node):
    """Saves when each message came, and its stream time."""

    inline = True

    path: Path

    def open(self) -> None:
        self._times_ns: list[tuple[int, int]] = []

    def process(self, message: Message) -> None:
        self._times_ns.append((time.perf_counter_ns(), message.t_ns))

    def close(self) -> None:
        np.save(self.path, self._times_ns)


@dataclass(frozen=True)
class Arrivals:
    host_s: np.ndarray
    stream_s: np.ndarray
    median_latency_ms: float


def steady_rate_hz(times_s: np.ndarray) -> float:
    steady = times_s[_SETTING_UP:]
    return float((len(steady) - 1) / (steady[-1] - steady[0]))


def arrivals(graph: str, node: str, *arguments: object) -> Arrivals:
    """At the output of `node`, in the bundled `graph`."""
    text = resources.files("streamer_graphs").joinpath(f"{graph}.toml").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path, stats, times = (Path(folder, name) for name in ("a.toml", "a.json", "a.npy"))
        sink = f"uses = '{__name__}:Stopwatch'\nfrom = '{node}'\npath = '{times}'\n"
        path.write_text(f"{text.partition('[topics]')[0]}[nodes.sink]\n{sink}")
        command = [*COMMAND, "run", *map(str, (path, *arguments, "--stats", stats))]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise RunError(f"{' '.join(command)} failed:\n{result.stderr}")
        nodes = {each["name"]: each for each in json.loads(stats.read_text())["nodes"]}
        host_s, stream_s = np.load(times).T / 1e9
    return Arrivals(host_s, stream_s, nodes["sink"]["latency_median_ms"])
