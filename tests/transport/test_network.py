"""Keys, subscribers that outlast their publishers, and watching a run."""

import asyncio
import contextlib
import re
import shutil
import socket
import urllib.request

import pytest
import zmq
from prometheus_client.parser import text_string_to_metric_families

import streamer
from helpers import chain, receive
from streamer.transport.keys import create_keys


@pytest.fixture
def tcp():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"tcp://127.0.0.1:{free.getsockname()[1]}"


async def collected(items):
    return [each async for each in items]


@pytest.fixture
def keys(cli, tmp_path):
    assert cli("keys", tmp_path / "keys", "robot")[0] == 0
    return tmp_path / "keys"


async def test_only_a_subscriber_with_a_listed_key_receives(keys, tcp, tmp_path):
    create_keys(tmp_path / "stranger", ["robot"])
    shutil.copy(keys / "publisher.key", tmp_path / "stranger")
    run = streamer.prepare(
        chain(count=600, rate_hz=1000), publish=tcp, keys=keys, wait_for=1, speed=1
    )
    with (
        streamer.Subscriber(tcp) as keyless,
        streamer.Subscriber(tcp, keys=tmp_path / "stranger") as stranger,
    ):
        _, received = await asyncio.gather(
            run.execute(), collected(streamer.Subscriber(tcp, keys=keys))
        )
        assert [each.seq for each in received] == [*range(600)]
        for outsider in (keyless, stranger):
            assert not outsider._socket.poll(0)


def test_keys_are_private_and_never_replaced(cli, keys):
    before = {path: path.read_bytes() for path in keys.iterdir()}
    assert not any(path.stat().st_mode & 0o077 for path in before)
    assert "for: laptop." in cli("keys", keys, "robot", "laptop")[1]
    assert before.items() < {path: path.read_bytes() for path in keys.iterdir()}.items()


@pytest.mark.parametrize("text", ["", "curve\n    public-key = short\n", "\xff\0"])
def test_a_damaged_key_is_named(keys, endpoint, text):
    (keys / "publisher.key_secret").write_text(text)
    with pytest.raises(streamer.UsageError, match=r"publisher\.key_secret"):
        streamer.run(chain(), publish=endpoint, keys=keys)


@pytest.mark.parametrize(
    "option",
    [
        "--publish=tcp://*:5999",
        "--publish=tcp://0.0.0.0:5999",
        "--publish=tcp://[::]:5999",
        "--publish=tcp://eth0:5999",
        "--metrics=0.0.0.0:5999",
    ],
)
def test_binding_beyond_loopback_must_be_asked_for(cli, monkeypatch, option):
    monkeypatch.setattr(zmq.Socket, "bind", None)  # So that no fault here can open a port.
    monkeypatch.setattr("streamer.transport.metrics.start_http_server", None)
    status, _, said = cli("run", "events", option)
    assert (status, "--public" in said) == (2, True)


async def test_a_graph_follows_a_publisher_that_starts_again(keys, tcp):
    graph = streamer.Graph()
    graph.add("remote", "subscribe", endpoint=tcp, topic="out", keys=keys, persist=True)

    async def publish_twice():
        for _ in range(2):
            await streamer.prepare(chain(count=5), publish=tcp, keys=keys, wait_for=1).execute()

    publishing, messages = asyncio.create_task(publish_twice()), []
    async with contextlib.aclosing(aiter(streamer.stream(graph))) as stream:
        while len(messages) < 10:
            messages.append(await anext(stream))
    await publishing
    assert [(e.index, e.gap) for e in messages] == [(n % 5, n == 5) for n in range(10)]
    assert sorted({each.t_ns for each in messages}) == [each.t_ns for each in messages]


async def test_the_statistics_are_a_topic(endpoint):
    with streamer.Subscriber(endpoint, "statistics") as subscriber:
        run = streamer.prepare(chain(count=9), publish=endpoint, publish_stats=True, wait_for=1)
        _, last = await asyncio.gather(run.execute(), asyncio.to_thread(receive, subscriber))
    assert [each["delivered"] for each in last.message.statistics["edges"]] == [9]


def test_prometheus_reads_the_counts_of_a_running_graph(caplog):
    caplog.set_level("INFO", "streamer")
    for message in streamer.stream(chain(("a", "passthrough", {}), count=10**6), metrics=0):
        if message.index == 100:
            address = re.search(r"http://127.0.0.1:\S+", caplog.text)[0]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
                families = list(text_string_to_metric_families(page.read().decode()))
            break
    found = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert found["streamer_node_emitted_total", "a"] > 100
    assert found["streamer_edge_dropped_total", "source", "out", "a", "message"] == 0
    assert found["streamer_node_latency_seconds", "a", "0.99"] > 0
