import os
from pathlib import Path

import psutil
import pytest

import sample_nodes
import streamer
from helpers import assert_same_saved, chain, command, wait_until


def children():
    return [each for each in psutil.Process().children() if "streamer.workers" in each.cmdline()]


def edges(statistics):
    return [(e.from_node, e.to_node, e.offered, e.delivered, e.dropped) for e in statistics.edges]


def assert_same_in_workers(tmp_path, graph, places, **options):
    alone = streamer.run(graph, save=tmp_path / "alone", **options)
    for name, process in places.items():
        graph.set(f"{name}.process", process)
    spread = streamer.run(graph, save=tmp_path / "spread", **options)
    assert_same_saved(tmp_path / "alone", tmp_path / "spread")
    assert edges(spread) == edges(alone)
    assert [e.counts for e in spread.nodes] == [e.counts for e in alone.nodes]
    assert not children()


@pytest.mark.parametrize("size_bytes", [8, 300_000])
def test_every_kind_of_node_gives_the_same_in_a_worker(tmp_path, size_bytes):
    kinds = [sample_nodes.negated, "passthrough", sample_nodes.thrice, sample_nodes.summed]
    nodes = [(name, kind, {}) for name, kind in zip("abcd", kinds, strict=True)]
    graph = chain(*nodes, count=70, size_bytes=size_bytes)
    places = {"source": "one", "a": "two", "b": "one", "c": "two", "d": "three"}
    assert_same_in_workers(tmp_path, graph, places)


@pytest.mark.parametrize(
    ("name", "duration_s"),
    [("kinect-points", 0.1), ("event-sync", 0.2), ("spad-edges", 0.15), ("event-voxels", 0.2)],
)
def test_a_bundled_graph_gives_the_same_with_every_node_in_a_worker(tmp_path, name, duration_s):
    graph = streamer.load(name)
    places = {node: f"worker{index % 2}" for index, node in enumerate(graph.nodes)}
    assert_same_in_workers(tmp_path, graph, places, duration_s=duration_s)


def test_an_input_in_a_worker_is_recorded(tmp_path):
    graph = streamer.load("events", set={"input.process": "camera"})
    streamer.run(graph, save=tmp_path / "a", record=tmp_path / "take.mcap", duration_s=0.1)
    streamer.run(streamer.load("events", tmp_path / "take.mcap"), save=tmp_path / "b")
    assert_same_saved(tmp_path / "a", tmp_path / "b")


def test_it_really_is_another_process_and_its_log_is_ours(caplog):
    (message,) = streamer.stream(chain(("a", sample_nodes.stamped, {"process": "w"}), count=1))
    assert message.index != os.getpid()
    assert "Saw 0." in caplog.text


def test_shared_arrays_that_are_kept_are_never_overwritten():
    graph = chain(("a", sample_nodes.negated, {"process": "w"}), count=1500, size_bytes=40_000)
    kept = list(streamer.stream(graph))
    assert [set(each.data[::999]) for each in kept] == [{255 - n % 256} for n in range(1500)]
    assert not kept[0].data.flags.writeable


async def test_a_parameter_changes_in_a_worker():
    graph = chain(("a", sample_nodes.scaled, {"process": "w"}), count=3)
    seen = []

    def note(message: streamer.Message) -> None:
        seen.append(message.index)

    graph.add("note", note, "a")
    run = streamer.prepare(graph)
    run.set("a.by", 7)
    await run.execute()
    assert seen == [7, 7, 7]


@pytest.mark.parametrize(
    ("how", "words"), [("raise", "'a'.*ZeroDivisionError: not that"), ("die", "'w'.*SIGKILL")]
)
def test_a_failure_in_a_worker_ends_the_run_and_names_the_cause(how, words):
    graph = chain(("a", sample_nodes.fragile, {"process": "w", "at": 50, "how": how}))
    with pytest.raises(streamer.RunError, match=words):
        streamer.run(graph)
    assert not children()


@pytest.mark.parametrize(("process", "how"), [(None, "raise"), ("w", "raise"), ("w", "die")])
def test_a_node_marked_to_restart_leaves_a_counted_gap(process, how):
    given = {"at": 40, "how": how, "restart": True} | ({"process": process} if process else {})
    messages = streamer.stream(chain(("a", sample_nodes.fragile, given), count=80))
    assert [(e.index, e.gap) for e in messages] == [(n, n == 41) for n in range(80) if n != 40]
    assert messages.statistics().node("a").counts == {"restarts": 1}


def test_a_node_that_no_worker_could_import_is_refused():
    def local(message: streamer.Message) -> None: ...

    with pytest.raises(streamer.UsageError, match="top level"):
        streamer.run(
            chain(("a", "passthrough", {}), ("b", local, {"process": "w"})).topic("out", "a")
        )


def test_nothing_outlives_a_parent_that_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(sample_nodes.__file__).parent))
    (tmp_path / "graph.toml").write_text(
        '[nodes.source]\nuses = "counter"\nsize_bytes = 1000000\nprocess = "one"\n'
        '[nodes.a]\nuses = "sample_nodes:stuck"\nfrom = "source"\nprocess = "two"\n'
    )
    named = set(Path("/dev/shm").glob("*"))
    with command("run", tmp_path / "graph.toml", f"--set=a.note={tmp_path}/pid") as parent:
        wait_until((tmp_path / "pid").exists)
        workers = psutil.Process(parent.pid).children(recursive=True)
        assert len(workers) == 2
        parent.kill()

    def ended(worker):
        return not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE

    wait_until(lambda: all(map(ended, workers)))
    assert set(Path("/dev/shm").glob("*")) == named
