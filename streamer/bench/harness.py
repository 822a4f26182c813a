"""Timing, and the rows that benchmarks report."""

import importlib.util
import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamer.compute.bands import thread_count


@dataclass(frozen=True)
class Setup:
    inputs: tuple[Path, ...]
    libfreenect2: Path | None
    seconds: float


@dataclass(frozen=True)
class Figure:
    what: str
    unit: str
    ours: float
    theirs: float | None = None
    peer: str = ""

    def cells(self) -> tuple[str, ...]:
        if self.theirs is None:
            return self.what, self._shown(self.ours), "", "", self.peer and f"no {self.peer}"
        is_rate = self.unit.endswith("/s")
        gain = self.ours / self.theirs if is_rate else self.theirs / self.ours
        return (
            self.what,
            self._shown(self.ours),
            self._shown(self.theirs),
            f"{gain:.1f}x",
            self.peer,
        )

    def _shown(self, value: float) -> str:
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


def cost_of(call: Callable[[], object], seconds: float) -> Cost:
    """One call's median time and mean CPU time on all threads, after a call to warm up."""
    call()
    walls: list[float] = []
    began_cpu_s, deadline_s = time.process_time(), time.perf_counter() + seconds
    while len(walls) < 3 or time.perf_counter() < deadline_s:
        began_s = time.perf_counter()
        call()
        walls.append(time.perf_counter() - began_s)
    return Cost(statistics.median(walls), (time.process_time() - began_cpu_s) / len(walls))


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def machine() -> str:
    import numba
    from llvmlite import binding

    cpu = numba.config.CPU_NAME or binding.get_host_cpu_name()
    versions = f"Python {platform.python_version()}, numba {numba.__version__}"
    return f"{thread_count()} threads of {cpu}, {platform.system()}, {versions}"
