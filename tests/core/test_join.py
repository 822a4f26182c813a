import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamer
from helpers import PATIENCE_S
from streamer.core import node_runner
from streamer.core.clocks import HostClock, Unwrapper


class Tick(streamer.Message):
    ms: int


class Ticks(streamer.Source):
    times_ms: Any
    lead_ms: int = 0

    def read(self) -> Iterator[Tick]:
        for ms in self.times_ms:
            yield Tick(ms, t_ns=10**6 * (ms + self.lead_ms), host_ns=10**6 * ms)


class Both(streamer.Message):
    pair: tuple[int, int]


def both(left: Tick, right: Tick) -> Both:
    return Both((left.ms, right.ms))


TIMES = st.lists(st.integers(0, 60), unique=True, max_size=25).map(sorted)


@pytest.mark.parametrize("clock", ["sensor", "host"])
@given(TIMES, TIMES, st.integers(0, 8))
def test_each_left_gets_the_nearest_right_and_the_rest_are_counted(clock, lefts, rights, tolerance):
    graph = streamer.Graph()
    graph.add("a", Ticks, times_ms=lefts)
    graph.add("b", Ticks, times_ms=rights, lead_ms=5000 * (clock == "host"))
    graph.add("join", "join", {"left": "a", "right": "b"}, tolerance_ms=tolerance, clock=clock)
    graph.add("both", both, {"left": "join.left", "right": "join.right"})
    nearest = [(a, min(rights, key=lambda b: abs(a - b))) for a in lefts if rights]
    expected = [(a, b) for a, b in nearest if abs(a - b) <= tolerance]
    stream = streamer.stream(graph, "both")
    assert [each.pair for each in stream] == expected
    counts = stream.statistics().node("join").counts
    assert counts.get("unmatched_left", 0) == len(lefts) - len(expected)
    assert counts.get("unmatched_right", 0) == len(rights) - len({b for _, b in expected})


def test_a_camera_that_stalls_is_named(monkeypatch):
    warned, warnings = threading.Event(), []

    class Stalled(streamer.Source):
        live = True

        def read(self) -> Iterator[Tick]:
            assert warned.wait(PATIENCE_S)
            yield Tick(0, t_ns=0)

    def warn(text, *values):
        warnings.append(text % values)
        warned.set()

    monkeypatch.setattr(node_runner, "_SILENCE_S", 0.01)
    monkeypatch.setattr(node_runner.log, "warning", warn)
    graph = streamer.Graph()
    graph.add("a", Ticks, times_ms=range(5))
    graph.add("b", Stalled)
    graph.add("join", "join", {"left": "a", "right": "b"}, tolerance_ms=1)
    streamer.run(graph)
    assert warnings[0].startswith("Nothing has come on b.out -> join.right")


def test_host_time_follows_a_drifting_clock_through_late_arrivals():
    clock, random = HostClock(), np.random.default_rng(0)
    for t_ns in range(0, 120 * 10**9, 10**7):
        true_ns = 1_800_000_000 * 10**9 + round(t_ns * (1 + 100e-6))
        clock.observe(t_ns, true_ns + round(random.exponential(5e6)))
        assert t_ns < 10**10 or abs(clock(t_ns) - true_ns) < 300_000


@pytest.mark.parametrize("range_ns", [2**32, 1000 * 2**24, 1000 * 2**32])
def test_counters_of_either_unit_unwrap(range_ns):
    unwrapped = Unwrapper()
    times = [range_ns + 6_000_000 * step for step in range(-5, 5)]
    assert [unwrapped(each % range_ns) for each in times] == times
    assert unwrapped(18_000_000) is None
