import psutil

import streamer
from helpers import PATIENCE_S
from streamer.core import memory


def test_a_run_gives_back_memory_that_was_freed_among_live_blocks(monkeypatch):
    monkeypatch.setattr(memory, "TRIM_EVERY_S", 0.01)
    blocks = [b"x" * (50_000 + n) for n in range(4000)]
    del blocks[1::2]
    before = psutil.Process().memory_info().rss
    graph = streamer.Graph()
    graph.add("source", "counter", count=round(100 * PATIENCE_S), rate_hz=100)
    ticks = streamer.stream(graph, speed=1)
    assert any(psutil.Process().memory_info().rss < before - 50e6 for _ in ticks)
