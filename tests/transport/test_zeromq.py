import asyncio
import socket
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
import zmq

import streamer
from helpers import PATIENCE_S, chain, receive, wait_until
from streamer.core.basic import Count
from streamer.transport import wire


@pytest.fixture(params=["ipc", "tcp"])
def either_endpoint(request, endpoint):
    if request.param == "ipc":
        return endpoint
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"tcp://127.0.0.1:{free.getsockname()[1]}"


def publishing(graph, endpoint, **options):
    run = streamer.prepare(graph, publish=endpoint, speed=float("inf"), **options)
    thread = threading.Thread(target=asyncio.run, args=[run.execute()], daemon=True)
    thread.start()
    return run, thread


def drain(subscriber):
    return list(iter(lambda: receive(subscriber), None))


@pytest.mark.parametrize(("count", "size_bytes"), [(5000, 8), (40, 3_000_000), (60, 3000)])
def test_waiting_subscribers_lose_nothing_however_late_they_read(
    either_endpoint, count, size_bytes
):
    with (
        streamer.Subscriber(either_endpoint, "out") as prompt,
        streamer.Subscriber(either_endpoint, "out") as late,
    ):
        _, thread = publishing(
            chain(count=count, size_bytes=size_bytes), either_endpoint, wait_for=2
        )
        received = []
        reader = threading.Thread(target=lambda: received.extend(drain(prompt)), daemon=True)
        reader.start()
        thread.join(0.5)  # Long enough for a publisher that does not wait to be gone.
        for messages in (drain(late), reader.join(PATIENCE_S) or received):
            assert [each.seq for each in messages] == list(range(count))
            assert all((each.message.data == each.seq % 256).all() for each in messages)
    thread.join(PATIENCE_S)
    assert not thread.is_alive()


def test_a_stalled_subscriber_costs_little_and_sees_its_losses(endpoint):
    with streamer.Subscriber(endpoint) as stalled:
        graph = chain(count=150, size_bytes=4 * 2**20, rate_hz=1e9)
        run, thread = publishing(graph, endpoint, wait_for=1, live=True)
        while (
            not run.started
            or any(edge.queued for edge in run.statistics().edges)
            or run.statistics().node("source").emitted < 150
        ):
            thread.join(0.01)
        received = drain(stalled)
        sent = run.statistics().node("publish:out").received
        assert 0 < len(received) <= 8 + 4
        assert len(received) + stalled.counts["lost"] == sent
    thread.join(PATIENCE_S)


def test_stopping_does_not_wait_for_a_stalled_subscriber(either_endpoint):
    with streamer.Subscriber(either_endpoint) as stalled:
        run, thread = publishing(chain(count=10**6, size_bytes=2**20), either_endpoint, wait_for=1)
        assert receive(stalled).seq == 0
        run.stop()
        thread.join(PATIENCE_S)
        assert not thread.is_alive()


def test_a_subscriber_that_reads_on_after_a_stop_loses_nothing(endpoint):
    with streamer.Subscriber(endpoint) as subscriber:
        run, thread = publishing(chain(count=10**6, size_bytes=2**22), endpoint, wait_for=1)
        receive(subscriber)
        run.stop()
        assert 1 + len(drain(subscriber)) == run.statistics().node("source").emitted
    thread.join(PATIENCE_S)


async def test_one_graph_feeds_another_and_async_subscribers_work(endpoint):
    upstream = chain(count=300).topic("outer", "source")
    downstream = streamer.Graph()
    downstream.add("remote", "subscribe", endpoint=endpoint, topic="out")

    async def collect(items):
        return [each async for each in items]

    run = streamer.prepare(upstream, publish=endpoint, wait_for=2)
    _, counts, everything = await asyncio.gather(
        run.execute(), collect(streamer.stream(downstream)), collect(streamer.Subscriber(endpoint))
    )
    assert [(type(each), each.index) for each in counts] == [(Count, i) for i in range(300)]
    assert len(everything) == 600


def test_malformed_messages_are_skipped_and_counted(endpoint):
    good = [[b"out", *wire.encode(streamer.Message(t_ns=seq), seq)] for seq in (0, 3)]
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.bind(endpoint)
        subscriber = streamer.Subscriber(endpoint, "out")
        publisher.recv()
        for frames in [
            [b"out"],
            good[0],
            [b"out", b"\xc1"],
            good[1],
            [b"out", *wire.encode_end(5, 0, 0)],
        ]:
            publisher.send_multipart(frames)
        assert [(each.seq, each.message.gap) for each in subscriber] == [(0, False), (3, True)]
    assert subscriber.counts == {"malformed": 2, "lost": 3}


def test_a_busy_endpoint_is_refused(either_endpoint):
    with zmq.Context() as context, context.socket(zmq.PUB) as other:
        other.bind(either_endpoint)
        with pytest.raises(streamer.UsageError, match="already in use"):
            streamer.run(chain(), publish=either_endpoint)


def test_an_ipc_endpoint_never_replaces_a_file(endpoint):
    path = Path(endpoint.removeprefix("ipc://"))
    path.write_text("thesis")
    with pytest.raises(streamer.UsageError, match="existing file"):
        streamer.run(chain(), publish=endpoint)
    assert path.read_text() == "thesis"


def growing(*, small: int, large: int) -> Iterator[Count]:
    for index in range(small + large):
        yield Count(index, np.zeros(8 if index < small else 2**22, np.uint8), t_ns=index * 10**7)


@pytest.mark.parametrize("live", [False, True])
def test_large_messages_after_small_ones_still_arrive(either_endpoint, live):
    graph = streamer.Graph()
    graph.topic(graph.add("out", growing, small=41, large=30))
    with streamer.Subscriber(either_endpoint) as subscriber:
        run = streamer.prepare(graph, publish=either_endpoint, wait_for=1, live=live)
        thread = threading.Thread(target=asyncio.run, args=[run.execute()], daemon=True)
        thread.start()
        assert len(drain(subscriber)) > 41 + (5 if live else 29)
    thread.join(PATIENCE_S)


def test_a_subscriber_that_stalls_as_messages_grow_is_cut_off_and_comes_back(either_endpoint):
    held, most = weakref.WeakValueDictionary(), [0]

    def watch(message: Count) -> None:
        held[message.index] = message.data
        most[0] = max(most[0], sum(each.nbytes for each in list(held.values())))

    graph = streamer.Graph()
    graph.topic(graph.add("out", growing, small=300, large=150))
    graph.add("watch", streamer.node(inline=True)(watch), "out")
    with streamer.Subscriber(either_endpoint) as stalled:
        run = streamer.prepare(graph, publish=either_endpoint, wait_for=1, live=True, speed=2)
        thread = threading.Thread(target=asyncio.run, args=[run.execute()], daemon=True)
        thread.start()
        wait_until(lambda: run.statistics().node("out").emitted == 450)
        received = drain(stalled)
    assert most[0] < 60 * 2**22
    assert len(received) + stalled.counts["lost"] == run.statistics().node("publish:out").received
    thread.join(PATIENCE_S)
