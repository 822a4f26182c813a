"""Runs the real command in another process, and measures it from a subscriber."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamer.core.errors import RunError
from streamer.transport.subscriber import Subscriber

COMMAND = (sys.executable, "-m", "streamer")


@dataclass(frozen=True)
class Published:
    messages: int
    first_s: float
    """From starting the process to receiving its first message."""
    latencies_ms: np.ndarray
    """From each message's `host_ns` to its arrival."""
    elapsed_s: float
    cpu_s: float
    peak_mb: float

    @property
    def messages_per_s(self) -> float:
        return self.messages / self.elapsed_s


def published(*arguments: object) -> Published:
    with tempfile.TemporaryDirectory() as folder:
        endpoint, stats = f"ipc://{folder}/socket", Path(folder, "stats.json")
        options = ("--publish", endpoint, "--wait-for", 1, "--stats", stats)
        command = [*COMMAND, "run", *map(str, (*arguments, *options))]
        began_s, first_s, latencies_ms = time.perf_counter(), 0.0, []
        with (
            Subscriber(endpoint) as subscriber,
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        ):
            while process.poll() is None and not subscriber.finished:
                if received := subscriber.receive(timeout_s=0.1):
                    latencies_ms.append((time.time_ns() - received.message.host_ns) / 1e6)
                    first_s = first_s or time.perf_counter() - began_s
            _, errors = process.communicate()
        if process.returncode:
            raise RunError(f"{' '.join(command)} failed:\n{errors}")
        report = json.loads(stats.read_text())
    measured = (report["elapsed_s"], report["cpu_s"], report["peak_memory_bytes"] / 1e6)
    return Published(len(latencies_ms), first_s, np.array(latencies_ms), *measured)
