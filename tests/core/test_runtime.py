import asyncio
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pytest

import streamer
from helpers import PATIENCE_S, chain
from streamer import Message, Timing, Tunable, Window
from streamer.core.basic import Count


class Value(Message):
    value: float


class Image(Message):
    image: np.ndarray


@streamer.node
def scaled(count: Count, *, factor: Tunable[float] = 2.0, fixed: int = 0) -> Value:
    return Value(factor * count.index + fixed)


@streamer.node
def mean(counts: Window[Count], *, window: int = 4, stride: int = 1) -> Value:
    return Value(float(counts.data.mean()))


def assert_accounted(statistics):
    for edge in statistics.edges:
        assert edge.queued == 0
        assert edge.offered == edge.delivered + edge.dropped


def test_outputs_take_the_times_of_their_inputs():
    values = list(streamer.stream(chain(("scaled", scaled, {"factor": 3}), count=5)))
    assert [each.value for each in values] == [0, 3, 6, 9, 12]
    assert [each.t_ns for each in values] == [0, 1000, 2000, 3000, 4000]
    assert all(each.host_ns > 1.6e18 for each in values)


def test_a_decorated_function_is_still_a_function():
    assert scaled(Count(4, np.zeros(1)), factor=0.5).value == 2


def test_a_recording_waits_for_every_branch():
    graph = chain(("scaled", scaled, {"queue": 1}), count=3000)
    graph.add("other", "discard", "source")
    statistics = streamer.run(graph)
    assert [(edge.delivered, edge.dropped) for edge in statistics.edges] == [(3000, 0)] * 2
    assert statistics.node("scaled").latency_p99_ms > 0
    assert statistics.node("scaled").busy_s > 0


def test_each_output_of_a_named_tuple_is_a_port():
    class Parity(NamedTuple):
        even: Count | None = None
        odd: Count | None = None

    def split(count: Count) -> Parity:
        return Parity(odd=count) if count.index % 2 else Parity(even=count)

    graph = chain(("split", split, {}), count=6)
    assert [each.index for each in streamer.stream(graph, "split.odd")] == [1, 3, 5]
    assert [each.index for each in streamer.stream(graph, "split")] == [0, 2, 4]


def test_a_generator_is_held_back_by_its_edge():
    made = []

    def flood(count: Count) -> Iterator[Value]:
        for index in range(10**9):
            made.append(index)
            yield Value(index)

    for value in streamer.stream(chain(("flood", flood, {}), count=1)):
        if value.value == 200:
            break
    assert len(made) < 300


class Blocked:
    """A camera that sends its first message, then the rest while the node after it is stuck."""

    def __init__(self, count, make=lambda index: Count(index, np.full(1, index), t_ns=index)):
        entered, finished = threading.Event(), threading.Event()

        class Camera(streamer.Source):
            live = True

            def read(self) -> Iterator[Message]:
                yield from map(make, range(self.before))
                assert entered.wait(PATIENCE_S)
                yield from map(make, range(self.before, count))

        def watch(message: Message) -> None:
            if message.t_ns == count - 1:
                finished.set()

        self.entered, self.finished, self.camera = entered, finished, Camera
        self.watch = streamer.node(inline=True)(watch)

    def hold(self):
        self.entered.set()
        assert self.finished.wait(PATIENCE_S)

    def run(self, node, before=1, **parameters):
        self.camera.before = before
        graph = streamer.Graph()
        graph.add("camera", self.camera)
        graph.add("watch", self.watch, "camera", queue=10_000)
        graph.add("slow", node, "camera", **parameters)
        stream = streamer.stream(graph, "slow")
        return list(stream), stream.statistics()


def test_a_camera_drops_the_oldest_and_counts_exactly():
    blocked = Blocked(100)

    def slow(count: Count) -> Count:
        blocked.hold()
        return count

    counts, statistics = blocked.run(slow, queue=4)
    assert [(each.index, each.gap) for each in counts] == [
        (0, False), (96, True), (97, False), (98, False), (99, False),
    ]  # fmt: skip
    assert statistics.dropped == 95
    assert_accounted(statistics)


def test_a_camera_edge_is_bounded_in_bytes():
    big = np.zeros(5 * 2**20, np.uint8)
    blocked = Blocked(12, lambda index: Count(index, big, t_ns=index))

    def slow(count: Count) -> Value:
        blocked.hold()
        return Value(count.index)

    assert [each.value for each in blocked.run(slow)[0]] == [0, 9, 10, 11]


def test_undroppable_messages_all_arrive():
    class Pulse(Message):
        droppable = False

    blocked = Blocked(500, lambda index: Pulse(t_ns=index))

    def slow(pulse: Pulse) -> Pulse:
        blocked.hold()
        return pulse

    assert [each.t_ns for each in blocked.run(slow)[0]] == list(range(500))


def slow_mean(blocked):
    def slow(counts: Window[Count], *, window: int = 32, stride: int = 4) -> Value:
        blocked.hold()
        assert (np.diff(counts.data[:, 0]) == 1).all()
        return Value(counts.index)

    return slow


def test_a_lagging_window_skips_outputs_before_it_drops_input():
    blocked = Blocked(80)
    values, statistics = blocked.run(slow_mean(blocked), before=32)
    assert [each.value for each in values] == [31, 79]
    assert statistics.dropped == 0
    assert statistics.node("slow").counts == {"skipped_outputs": 11}


def test_a_window_that_overflows_loses_one_long_run_and_stays_aligned():
    blocked = Blocked(140)
    values, statistics = blocked.run(slow_mean(blocked), before=32)
    assert [(each.value, each.gap) for each in values] == [(31, False), (139, True)]
    assert statistics.dropped == 63


def test_windows_are_strided_and_stamped_at_their_centre():
    values = list(streamer.stream(chain(("mean", mean, {"stride": 3}), count=11)))
    assert [(each.value, each.t_ns) for each in values] == [(1.5, 1500), (4.5, 4500), (7.5, 7500)]


def test_strides_follow_the_absolute_index_after_a_late_start():
    graph = chain(("mean", mean, {"stride": 3}), count=11, rate_hz=1)
    assert [each.value for each in streamer.stream(graph, start_s=1)] == [4.5, 7.5]


def test_window_restarts_after_a_gap():
    graph = chain(("mean", mean, {}), count=5, rate_hz=1)
    values = list(streamer.stream(graph, loop=True, duration_s=10))
    assert [(each.value, each.gap) for each in values] == [
        (1.5, False), (2.5, False), (1.5, True), (2.5, False),
    ]  # fmt: skip
    assert [each.t_ns / 1e9 for each in values] == [1.5, 2.5, 6.5, 7.5]


def test_input_shorter_than_the_window_is_an_error():
    with pytest.raises(streamer.UsageError, match=r"window is 4 messages.*at most 3"):
        streamer.run(chain(("mean", mean, {}), count=3))


def test_a_stretch_too_short_for_the_window_is_counted():
    statistics = streamer.run(
        chain(("mean", mean, {}), count=5, rate_hz=1), loop=True, duration_s=8
    )
    assert statistics.node("mean").counts == {"too_few_for_a_window": 3}


def test_a_view_of_the_ring_is_copied_before_it_is_emitted():
    def oldest(counts: Window[Count], *, window: int = 3) -> Image:
        return Image(counts.data[0])

    images = list(streamer.stream(chain(("oldest", oldest, {}), count=20)))
    assert [each.image[0] for each in images] == list(range(18))


def test_a_node_cannot_overwrite_what_it_has_emitted():
    scratch = np.zeros(4)

    def reuse(count: Count) -> Image:
        scratch[:] = count.index
        return Image(scratch[:2])

    with pytest.raises(streamer.NodeError, match=r"'reuse'.*read-only"):
        streamer.run(chain(("reuse", reuse, {}), count=2))


def merged(left: Message | None, right: Message | None) -> Value:
    return Value(0 if right is None else 1)


def joined(graph, left, right, uses=merged):
    graph.add("join", uses, {"left": left, "right": right})
    return list(streamer.stream(graph, "join"))


def test_a_join_orders_by_stream_time():
    graph = streamer.Graph()
    graph.add("fast", "counter", count=300, rate_hz=300)
    graph.add("slow", "counter", count=7, rate_hz=7)
    graph.add("late", scaled, "slow")
    order = [(each.t_ns, each.value) for each in joined(graph, "fast", "late")]
    assert len(order) == 307
    assert order == sorted(order)


def test_a_quiet_branch_still_advances_time():
    def rare(count: Count) -> Count | None:
        return count if count.index == 900 else None

    graph = chain(("rare", rare, {}), ("relay", "passthrough", {}), count=1000)
    assert [each.value for each in joined(graph, "source", "relay")].index(1) == 901


@pytest.mark.parametrize("live", [False, True])
def test_a_long_window_can_rejoin_its_own_source(live):
    def first(counts: Window[Count], *, window: int = 300, stride: int = 7) -> Count:
        return Count(counts.index, counts.data[0])

    graph = chain(("a", first, {}), ("b", first, {"window": 40, "stride": 1}), count=2000)
    graph.add("join", merged, {"left": "source", "right": "b"})
    stream = streamer.stream(graph, "join", live=live, speed=float("inf"))
    times = [each.t_ns for each in stream]
    assert times == sorted(times)
    assert live or len(times) == 2000 + (1701 // 7 - 39)
    assert_accounted(stream.statistics())


@pytest.mark.parametrize("live", [False, True])
def test_a_join_grows_to_cover_a_delay_that_was_not_declared(live):
    def rare(count: Count) -> Count | None:
        return None if count.index % 100 else count

    graph = chain(("rare", streamer.node(inline=True)(rare), {}), count=2000)
    graph.add("mean", streamer.node(inline=True)(mean_of_four), "rare")
    graph.add(
        "join", streamer.node(inline=True)(inline_merged), {"left": "source", "right": "mean"}
    )
    statistics = streamer.run(graph, live=live, speed="max")
    assert (statistics.node("join").emitted, statistics.dropped) == (2000 + 17, 0)


def mean_of_four(counts: Window[Count], *, window: int = 4) -> Value:
    return Value(0)


def inline_merged(left: Message | None, right: Message | None) -> Value:
    return Value(0)


def test_required_inputs_are_matched_by_time_and_the_rest_counted():
    def third(count: Count) -> Count | None:
        return None if count.index % 3 else count

    def both(left: Count, right: Count) -> Value:
        return Value(left.index + right.index)

    graph = chain(("third", third, {}), count=9)
    assert [each.value for each in joined(graph, "source", "third", both)] == [0, 6, 12]
    assert streamer.run(graph).node("join").counts == {"unmatched": 6}


def test_a_stalled_graph_fails_and_names_its_edges():
    class Hoard(streamer.Node):
        def timing(self):
            return Timing(history=None, delay=10)

        def process(self, count: Count) -> Count | None:
            return None

    def rare(count: Count) -> Count | None:
        return None if count.index else count

    graph = chain(("rare", rare, {}), ("hoard", Hoard, {}), count=1000, size_bytes=2**20)
    with pytest.raises(
        streamer.RunError, match=r"Full: source.out -> join.left.*hoard.out -> join"
    ):
        joined(graph, "source", "hoard")


def test_an_exception_names_its_node_and_everything_is_closed():
    closed = []

    class Faulty(streamer.Node):
        def process(self, count: Count) -> Count:
            return Count(1 // (50 - count.index), count.data)

        def close(self):
            closed.append(self)

    run = streamer.prepare(chain(("a", Faulty, {}), ("b", Faulty, {}), count=10**9))
    with pytest.raises(streamer.NodeError, match="Node 'a' failed: ZeroDivisionError"):
        asyncio.run(run.execute())
    assert len(closed) == 2
    assert_accounted(run.statistics())
    assert run.statistics().dropped > 0


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (lambda: 3, "returned int, but its annotation says Value"),
        (iter(()).__next__, "StopIteration"),
        (sys.exit, "SystemExit"),
    ],
)
def test_a_misbehaving_node_is_reported(body, complaint):
    def wrong(count: Count) -> Value:
        return body()

    with pytest.raises(streamer.NodeError, match=complaint):
        streamer.run(chain(("wrong", wrong, {})))


def test_what_a_source_gave_before_failing_still_arrives():
    def source() -> Iterator[Value]:
        yield from map(Value, range(100))
        raise OSError("unplugged")

    graph = streamer.Graph()
    graph.add("camera", source)
    values = []
    with pytest.raises(streamer.NodeError, match=r"'camera'.*unplugged"):
        values.extend(streamer.stream(graph))
    assert len(values) == 100


def test_a_parameter_changes_between_messages():
    stream = streamer.stream(chain(("scaled", scaled, {}), count=1000))
    factors = []
    for value in stream:
        if value.t_ns == 10_000:
            stream.set("scaled.factor", 5)
        if value.t_ns:
            factors.append(value.value / (value.t_ns / 1000))
    assert factors == sorted(factors)
    assert set(factors) == {2, 5}
    with pytest.raises(streamer.UsageError, match="cannot change while"):
        stream.set("scaled.fixed", 1)
    with pytest.raises(streamer.UsageError, match="valid number"):
        stream.set("scaled.factor", "much")


async def test_async_for_and_plain_for_both_work_inside_a_running_loop():
    graph = chain(count=200)
    assert [each.index async for each in streamer.stream(graph)] == list(range(200))
    assert [each.index for each in streamer.stream(graph)] == list(range(200))
    assert streamer.run(graph).node("source").emitted == 200


def test_leaving_the_loop_closes_the_run():
    closed = threading.Event()

    class Camera(streamer.Source):
        def read(self) -> Iterator[Value]:
            while True:
                yield Value(0)

        def close(self):
            closed.set()

    graph = streamer.Graph()
    graph.add("camera", Camera)
    for _ in streamer.stream(graph):
        break
    assert closed.is_set()


@pytest.mark.parametrize(("start_s", "duration_s"), [(0, 1), (0.1, 0.1), (1, 2), (1 / 3, 0.5)])
def test_a_span_holds_as_many_frames_as_it_should(start_s, duration_s):
    graph = chain(count=7, rate_hz=30)
    counts = list(streamer.stream(graph, loop=True, start_s=start_s, duration_s=duration_s))
    assert len(counts) == round(30 * duration_s)
    assert counts[0].index == round(30 * start_s) % 7


def test_starting_past_the_end_is_an_error():
    with pytest.raises(streamer.UsageError, match=r"past the end.*9\.000 s"):
        streamer.run(chain(count=10, rate_hz=1), start_s=60)


def test_pacing_maps_stream_time_to_host_time():
    counts = list(streamer.stream(chain(count=3, rate_hz=10), speed=50))
    assert np.diff([each.host_ns for each in counts]).tolist() == [2_000_000] * 2
