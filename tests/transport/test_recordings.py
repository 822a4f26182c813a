import gc
import itertools
import os
import resource
import signal
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.records import ChunkIndex
from mcap.writer import Writer

import streamer
from helpers import PATIENCE_S, assert_same_saved, chain, command, wait_until
from streamer.core.basic import Count
from streamer.events import Events
from streamer.transport import mcap_file, parts, recorder, recording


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


def recorded(path, count=40, size_bytes=100_000, **options):
    graph = chain(count=count, size_bytes=size_bytes, rate_hz=10)
    streamer.run(graph, record=path, record_topics=["out"], **options)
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


def true_indices(path):
    """Of the messages that are read, each of which must be whole, with a gap after each loss."""
    messages = [each.message for each in streamer.Recording(path).read()]
    indices = [each.index for each in messages]
    assert all((each.data == each.index % 256).all() for each in messages)
    assert [e.gap for e in messages] == [b != a + 1 for a, b in itertools.pairwise([-1, *indices])]
    return indices


@pytest.mark.parametrize("compress", ["none", "lz4", "zstd"])
@pytest.mark.parametrize("offset", [0, 3, 30, 44, 70, 500])
def test_a_damaged_chunk_is_skipped_as_a_gap(tmp_path, caplog, compress, offset):
    path = recorded(tmp_path / "take.mcap", compress=compress)
    with path.open("rb") as file:
        chunk = make_reader(file).get_summary().chunk_indexes[2]
        logged = [(each.log_time, each.sequence) for *_, each in make_reader(file).iter_messages()]
    inside = {seq for t, seq in logged if chunk.message_start_time <= t <= chunk.message_end_time}
    damaged = bytearray(path.read_bytes())
    damaged[chunk.chunk_start_offset + offset] ^= 0x40
    path.write_bytes(damaged)
    lost = set(range(40)) - set(true_indices(path))
    assert lost <= inside
    assert ("damaged" in caplog.text and "lacks 'out'" in caplog.text) or not lost
    assert lost or compress != "none"


@pytest.fixture(scope="module", params=["none", "lz4", "zstd"])
def small(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "take.mcap"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder, "_FLUSH_INTERVAL_S", 0)  # A chunk for each message.
        return path, recorded(path, 12, 200, compress=request.param).read_bytes()


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 99), st.binary(max_size=20)), max_size=3))
def test_no_damage_is_ever_read_as_data(small, splices):
    path, damaged = small[0], bytearray(small[1])
    for place, removed, added in splices:
        damaged[round(place * len(damaged)) : round(place * len(damaged)) + removed] = added
    path.write_bytes(damaged)
    try:
        streamer.Recording(path)
    except streamer.UsageError:
        assert not damaged.startswith(small[1][: small[1].index(b"part") + 9])
    else:
        assert len(true_indices(path)) >= 12 - 2 * len(splices) or b"out" not in damaged[:600]


@pytest.mark.parametrize("compress", ["lz4", "zstd"])
def test_a_compressed_recording_is_smaller_and_the_same(tmp_path, compress):
    path = recorded(tmp_path / "take.mcap", compress=compress)
    assert path.stat().st_size < 400_000
    assert true_indices(path) == [*range(40)]


@pytest.mark.parametrize(("options", "count"), [({"split_s": 1}, 4), ({"split_mb": 2}, 2)])
def test_parts_replay_as_one(tmp_path, options, count):
    assert true_indices(recorded(tmp_path / "take.mcap", **options)) == [*range(40)]
    assert len([*tmp_path.iterdir()]) == count


def test_a_missing_part_is_a_gap_and_another_recordings_part_is_left_out(tmp_path):
    path = recorded(tmp_path / "take.mcap", split_s=1)
    recorded(tmp_path / "other.mcap", split_s=1)
    (tmp_path / "other.part0001.mcap").replace(tmp_path / "take.part0001.mcap")
    assert true_indices(path) == [*range(10), *range(20, 40)]
    with pytest.raises(streamer.UsageError, match="--overwrite"):
        recorded(tmp_path / "other.mcap")
    recorded(path, overwrite=True)
    assert [*tmp_path.glob("take*")] == [path]


def test_each_part_holds_the_calibration_and_can_be_played_alone(tmp_path):
    path, graph = tmp_path / "take.mcap", streamer.load("kinect-depth")
    whole = list(streamer.stream(graph, duration_s=0.2, record=path, split_s=0.1))
    path.unlink()
    rest = streamer.stream(streamer.load("kinect-depth", tmp_path / "take.part0001.mcap"))
    for ours, theirs in zip(rest, whole[3:], strict=True):
        np.testing.assert_array_equal(ours.depth, theirs.depth)


def test_a_late_start_gives_what_playing_up_to_it_does(tmp_path, monkeypatch):
    path = tmp_path / "take.mcap"
    monkeypatch.setattr(recording, "_SEEK_BYTES", 2**16)
    graph = streamer.load("itof-depth", set={"input.width": 64, "input.height": 48})
    whole = list(streamer.stream(graph, record=path, duration_s=10, split_s=3))
    late = streamer.stream(streamer.load("itof-depth", path), start_s=8, duration_s=0.2)
    assert [(e.t_ns, e.depth.tobytes()) for e in late] == [
        (e.t_ns, e.depth.tobytes()) for e in whole[240:246]
    ]


def test_seeking_reads_little_of_the_file(tmp_path, monkeypatch):
    read, unpack = [], mcap_file.decompressed
    path = recorded(tmp_path / "take.mcap", 2000, split_mb=60)
    monkeypatch.setattr(mcap_file, "decompressed", lambda *a: read.append(a[2]) or unpack(*a))
    first = next(streamer.Recording(path).read(near_ns=170 * 10**9))
    assert 1600 < first.message.index <= 1700
    assert sum(read) < 2000 * 100_000 / 15


def test_a_killed_recorder_leaves_a_file_that_replays(tmp_path):
    path = tmp_path / "take.mcap"
    with command("record", "sim", "--family", "events", "--out", path, "--speed", 1) as process:
        wait_until(lambda: path.exists() and path.stat().st_size > 2**21)
        process.send_signal(signal.SIGKILL)
    replayed = list(streamer.stream(streamer.load("events", path)))
    original = streamer.stream(streamer.load("events"), duration_s=60)
    assert sum(map(len, replayed)) > 10_000
    for ours, theirs in zip(replayed[:-1], original, strict=False):
        np.testing.assert_array_equal(ours.t, theirs.t)


def test_a_full_disk_ends_the_run_with_a_message_and_the_rest_replays(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_550_000, limits[1]))
    try:
        with pytest.raises(streamer.RunError, match=r"too large.*can be replayed"):
            recorded(tmp_path / "take.mcap", count=10**9)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert true_indices(tmp_path / "take.mcap") == [*range(25)]


def test_a_link_is_followed_but_a_device_is_never_replaced(tmp_path):
    (tmp_path / "link.mcap").symlink_to(tmp_path / "target.mcap")
    recorded(tmp_path / "link.mcap")
    assert len(true_indices(tmp_path / "target.mcap")) == 40
    os.mkfifo(tmp_path / "pipe.mcap")
    with pytest.raises(streamer.UsageError, match="device or a pipe"):
        recorded(tmp_path / "pipe.mcap")


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "VERSION", 2)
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


def test_a_long_recording_is_indexed_with_no_index_in_memory(tmp_path):
    channel = parts.Channel("a", {})
    writer = parts.PartWriter(tmp_path / "a.mcap", {}, [channel], parts.Storing())
    for seq in range(50):
        writer.add(channel, seq, Count(seq, np.zeros(1, np.uint8), t_ns=seq))
        writer.flush()
    gc.collect()
    assert sum(type(each) is ChunkIndex for each in gc.get_objects()) < 50
    writer.finish({})
    with (tmp_path / "a.mcap").open("rb") as file:
        assert len(make_reader(file).get_summary().chunk_indexes) == 50
        file.seek(0)
        assert [each.sequence for *_, each in make_reader(file).iter_messages()] == [*range(50)]
    assert [*tmp_path.iterdir()] == [tmp_path / "a.mcap"]


def test_overwriting_never_deletes_a_part_that_is_read_or_is_another_recordings(tmp_path):
    path, part = tmp_path / "take.mcap", tmp_path / "take.part0001.mcap"
    streamer.run(streamer.load("events"), record=path, duration_s=0.3, split_s=0.1)
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    for source, target, words in [
        (part, path, "already an input"),
        (path, part, "named as a part"),
    ]:
        with pytest.raises(streamer.UsageError, match=words):
            streamer.run(streamer.load("events", source), record=target, overwrite=True)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before
