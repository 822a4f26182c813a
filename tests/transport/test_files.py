import json
import threading
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

import streamer
from helpers import PATIENCE_S, assert_same_saved, chain, saved
from streamer.core.basic import Count
from streamer.events import Events
from streamer.transport import hdf5, recorder


@pytest.mark.parametrize(
    ("graph", "source", "options"),
    [
        ("kinect-depth", "sim", {"start_s": 0.1, "duration_s": 0.1}),
        ("kinect-depth", "kinect2/hall", {"loop": True, "duration_s": 0.1}),
        ("events", "sim", {"start_s": 0.0503, "duration_s": 0.1}),
        ("events", "events/triggers_4157.raw", {}),
        ("events", "events/triggers_4157.raw", {"loop": True, "start_s": 1.9, "duration_s": 0.5}),
        ("event-voxels", "events/evt2.raw", {"loop": True, "duration_s": 0.12}),
    ],
)
def test_replay_is_bit_identical(tmp_path, data, graph, source, options):
    source = source if source == "sim" else data(source)
    first, second = tmp_path / "first.mcap", tmp_path / "second.mcap"
    streamer.run(streamer.load(graph, source), save=tmp_path / "a", record=first, **options)
    streamer.run(streamer.load(graph, first), save=tmp_path / "b", record=second)
    streamer.run(streamer.load(graph, second), save=tmp_path / "c")
    assert_same_saved(tmp_path / "a", tmp_path / "b")
    assert_same_saved(tmp_path / "a", tmp_path / "c")


def recorded(path, count=40, size_bytes=100_000):
    streamer.run(chain(count=count, size_bytes=size_bytes), record=path, record_topics=["out"])
    return path


def test_a_recording_is_standard_mcap_with_its_graph_inside(tmp_path):
    with recorded(tmp_path / "take.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert [message.sequence for *_, message in reader.iter_messages(["out"])] == [*range(40)]
    assert streamer.Recording(tmp_path / "take.mcap").graph["nodes"]["source"]["count"] == 40


def test_a_cut_recording_gives_every_whole_message(tmp_path, caplog):
    whole = recorded(tmp_path / "take.mcap").read_bytes()
    ends = [whole.index(bytes([index]) * 100_000) + 100_000 for index in range(1, 40)]
    for index, end in list(enumerate(ends, 1))[::3]:
        for cut, expected in [(end - 20, index), (end + 3, index + 1), (end + 5000, index + 1)]:
            (tmp_path / "cut.mcap").write_bytes(whole[:cut])
            messages = streamer.Recording(tmp_path / "cut.mcap").read()
            assert [each.message.index for each in messages] == list(range(expected))
    assert "cut short" in caplog.text


@pytest.mark.parametrize("part", ["payload", "second chunk", "last chunk", "length"])
def test_a_damaged_recording_is_never_read_as_data(tmp_path, part):
    with recorded(tmp_path / "take.mcap").open("rb") as file:
        chunks = [each.chunk_start_offset for each in make_reader(file).get_summary().chunk_indexes]
    damaged = bytearray((tmp_path / "take.mcap").read_bytes())
    places = {"second chunk": chunks[1], "last chunk": chunks[-1], "length": chunks[1] + 44}
    damaged[places.get(part, 2_500_000)] ^= 0x40
    (tmp_path / "take.mcap").write_bytes(damaged)
    with pytest.raises(streamer.UsageError, match="damaged"):
        list(streamer.Recording(tmp_path / "take.mcap").read())


def test_hdf5_stops_while_there_is_room_and_stays_readable(tmp_path, monkeypatch):
    def usage(path):
        return SimpleNamespace(free=hdf5._SPARE_BYTES + 5 * 2**20 - path.stat().st_size)

    monkeypatch.setattr(hdf5.shutil, "disk_usage", usage)
    with pytest.raises(streamer.RunError, match="no more room"):
        streamer.run(chain(count=1000, size_bytes=2**20), save=tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["out/data"][:4, -1].tolist() == [0, 1, 2, 3]


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "VERSION", 2)
    with pytest.raises(streamer.UsageError, match="format 2"):
        streamer.Recording(recorded(tmp_path / "take.mcap"))


def test_a_slow_node_costs_no_recorded_data(tmp_path, data):
    source = data("events/triggers_4157.raw")
    graph = streamer.load("events", source)
    finished = threading.Event()

    def stuck(events: Events) -> None:
        assert finished.wait(PATIENCE_S)

    def watch(events: Events) -> None:
        if events.end_us > 9_218_023:
            finished.set()

    graph.add("stuck", stuck, "input.events")
    graph.add("watch", watch, "input.events")
    statistics = streamer.run(graph, record=tmp_path / "take.mcap", live=True, speed=float("inf"))
    assert statistics.dropped > 200
    assert sum(map(len, streamer.stream(streamer.load("events", tmp_path / "take.mcap")))) == 343474


async def test_a_disk_that_falls_behind_leaves_a_gap_and_fails_the_run(tmp_path, monkeypatch):
    freed, written, add_message = threading.Event(), threading.Semaphore(0), Writer.add_message

    def slow_disk(*arguments):
        assert freed.wait(PATIENCE_S)
        add_message(*arguments)
        written.release()

    monkeypatch.setattr(Writer, "add_message", slow_disk)
    monkeypatch.setattr(recorder, "_BUFFER_BYTES", 250_000)
    output = recorder.Recorder(tmp_path / "take.mcap", {})
    put = output.tap(SimpleNamespace(name="camera", family="test"), live=True)
    for index in range(11):
        if index == 10:
            freed.set()
            assert all(written.acquire(timeout=PATIENCE_S) for _ in range(3))
        put(Count(index, np.zeros(100_000, np.uint8)))
    with pytest.raises(streamer.RunError, match="lacks 7 messages"):
        await output.close()
    kept = [(each.seq, each.message.gap) for each in streamer.Recording(output.path).read()]
    assert kept == [(0, False), (1, False), (2, False), (10, True)]


def test_a_full_disk_ends_the_run_with_a_message(tmp_path):
    (tmp_path / "full.mcap").symlink_to("/dev/full")
    with pytest.raises(streamer.RunError, match="No space left"):
        recorded(tmp_path / "full.mcap", count=10**9)


def test_overwriting_a_folder_leaves_no_stale_messages_and_keeps_other_files(tmp_path):
    streamer.run(chain(count=5), save=tmp_path)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(streamer.UsageError, match="--overwrite"):
        streamer.run(chain(count=2), save=tmp_path)
    assert len(saved(tmp_path / "out")) == 5
    streamer.run(chain(count=2), save=tmp_path, overwrite=True)
    assert [each["header"]["seq"] for each in saved(tmp_path / "out")] == [0, 1]
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_hdf5_stacks_images_and_joins_events(tmp_path):
    streamer.run(chain(count=4, size_bytes=3), save=tmp_path / "counts.H5")
    with h5py.File(tmp_path / "counts.H5") as file:
        assert file["out/data"][:].tolist() == [[index] * 3 for index in range(4)]
        assert file["out/t_ns"][:].tolist() == [0, 1000, 2000, 3000]
        assert json.loads(file["out/header"][2])["meta"]["index"] == 2
    graph = streamer.load("events")
    streamer.run(graph, save=tmp_path / "events.h5", duration_s=0.05)
    packets = list(streamer.stream(graph, duration_s=0.05))
    with h5py.File(tmp_path / "events.h5") as file:
        np.testing.assert_array_equal(file["events/x"], np.concatenate([e.x for e in packets]))
        assert file["events/lengths"][:].tolist() == [len(each) for each in packets]
