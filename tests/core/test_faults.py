"""Cameras that are lost, and inputs that are too fast or too large."""

import itertools
import struct
import threading
import zlib
from collections.abc import Iterator

import cv2
import numpy as np
import pytest

import streamer
from helpers import PATIENCE_S, chain
from sample_nodes import summed
from streamer.core import reconnection
from streamer.core.basic import Count
from streamer.events.frames import Frame, FrameInput
from streamer.transport import wire


@pytest.fixture
def camera(monkeypatch):
    """Makes a graph on a camera that does the next of these things each time that it is opened."""

    def make(*lives, **parameters):
        lives, calls = iter(lives), []

        class Camera(streamer.Driver):
            reads, live = "a camera", True

            def open(self, location, node):
                self._life = next(lives)
                calls.append(self._life)
                if self._life == "absent":
                    raise streamer.UsageError("No camera was found.")

            def read(self):
                for index in range(0 if self._life == "dead" else 3):  # Its clock starts again.
                    yield Frame(np.zeros((2, 2), np.uint8), index, t_ns=1000 * index)
                while self._life == "stalls":
                    yield None
                if self._life != "ends":
                    raise OSError(19, "No such device")

            def close(self):
                calls.append("close")

        monkeypatch.setattr(FrameInput, "_driver_for", classmethod(lambda *_: Camera))
        monkeypatch.setattr(reconnection, "FIRST_WAIT_S", 0.001)
        graph = streamer.Graph()
        graph.add("input", FrameInput, stall_s=0.02, **parameters)
        return graph.topic("input"), calls

    return make


def test_a_camera_that_is_unplugged_or_stalls_comes_back_after_a_gap(camera, tmp_path):
    graph, calls = camera("unplugged", "absent", "absent", "stalls", "dead", "ends")
    stream = streamer.stream(graph, record=tmp_path / "take.mcap")
    frames = list(stream)
    assert [(e.index, e.gap) for e in frames] == [(n % 3, n in (3, 6)) for n in range(9)]
    assert all(a.t_ns < b.t_ns for a, b in itertools.pairwise(frames))
    assert stream.statistics().node("input").counts["outages"] == 3
    assert calls.count("close") == 4
    stored = [each.message for each in streamer.Recording(tmp_path / "take.mcap").read()]
    assert [(e.t_ns, e.gap) for e in stored] == [(e.t_ns, e.gap) for e in frames]


def test_the_wait_between_tries_doubles_up_to_a_limit(camera, monkeypatch):
    graph, calls = camera("unplugged", *["absent"] * 7, "ends")
    now_s, opened_s = [0.0], []

    def sleep(seconds):
        now_s[0] += seconds
        opened_s[len(calls) - 2 :] = now_s

    monkeypatch.setattr(reconnection, "FIRST_WAIT_S", 0.25)
    clock = type("Clock", (), {"monotonic": lambda: now_s[0], "sleep": sleep})
    monkeypatch.setattr(reconnection, "time", clock)
    streamer.run(graph)
    assert np.diff([0, *opened_s]) == pytest.approx([0.25, 0.5, 1, 2, 4, 8, 8, 8], abs=0.06)


@pytest.mark.parametrize(("life", "given"), [("dead", {}), ("unplugged", {"reconnect": False})])
def test_a_camera_that_never_worked_or_may_not_reconnect_fails_the_run(camera, life, given):
    with pytest.raises(streamer.RunError, match="No such device"):
        streamer.run(camera(life, **given)[0])


async def test_a_run_can_be_stopped_during_an_outage(camera):
    graph, calls = camera("unplugged", "absent")
    run = streamer.prepare(graph)
    run.plan.steps["input"].node.driver.close = lambda: calls.append("close") or run.stop()
    assert (await run.execute()).node("input").emitted == 3
    assert calls == ["unplugged", "close"]


@pytest.mark.parametrize("factor", [3, 10])
def test_under_overload_the_backlog_is_bounded_the_newest_wins_and_drops_are_counted(factor):
    turns, offered, seen = threading.Semaphore(0), [0], []

    def camera() -> Iterator[Count]:
        for index in range(300 * factor):
            if index % factor == 0:
                turns.release()
                assert taken.acquire(timeout=PATIENCE_S) if index > factor else True
            offered[0] = index
            yield Count(index, np.zeros(8, np.uint8), t_ns=index)
        turns.release(10_000)

    def slow(message: Count) -> None:
        assert turns.acquire(timeout=PATIENCE_S)
        seen.append((message.index, offered[0] - message.index, message.gap))
        taken.release()

    taken, graph = threading.Semaphore(0), streamer.Graph()
    graph.add("slow", slow, graph.add("camera", camera))
    (edge,) = streamer.run(graph, live=True, speed="max").edges
    indices, ages, gaps = zip(*seen, strict=True)
    assert max(ages) <= 16 + 64 + 3 * factor  # The edge, and what the source reads ahead.
    assert indices[-1] == 300 * factor - 1
    assert (edge.delivered, edge.dropped) == (len(seen), 300 * factor - len(seen))
    assert list(gaps) == [b != a + 1 for a, b in itertools.pairwise([-1, *indices])]


def test_a_graph_past_the_limits_is_refused(tmp_path):
    with pytest.raises(streamer.UsageError, match="1,001 nodes is past the limit"):
        chain(*((f"n{index}", "passthrough", {}) for index in range(5000)))
    (tmp_path / "big.toml").write_text("#" * 2**21)
    with pytest.raises(streamer.UsageError, match=r"graph file .* past the limit"):
        streamer.load(tmp_path / "big.toml")
    with pytest.raises(streamer.UsageError, match=r"window .* past the limit"):
        streamer.run(chain(("a", summed, {"window": 10**5}), size_bytes=10**6))


def test_a_message_past_the_limits_is_neither_sent_nor_read():
    with pytest.raises(streamer.UsageError, match=r"header .* past the limit"):
        wire.encode(Count("x" * 2**21, np.zeros(1)), 0)
    with pytest.raises(streamer.UsageError, match=r"message .* past the limit"):
        wire.encode(Count(0, np.zeros(2**30 + 1, np.uint8)), 0)
    with pytest.raises(wire.MalformedError, match="past the limit"):
        wire.decode([bytes(2**21)])


@pytest.mark.parametrize("side", [9000, 30_000])
def test_a_small_file_that_claims_a_huge_picture_is_refused(tmp_path, side):
    png = bytearray(cv2.imencode(".png", np.zeros((4, 4), np.uint8))[1])
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "0.png").write_bytes(png)
    (tmp_path / "timestamps.txt").write_text("0\n")
    graph = streamer.Graph()
    graph.add("input", "frames.input", source=tmp_path)
    with pytest.raises(streamer.UsageError, match=r"0\.png.*past the limit"):
        streamer.run(graph)
