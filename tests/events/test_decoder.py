import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import event_twin as twin
import streamer
from helpers import assert_same_saved
from streamer.events import EventDecoder, read_raw
from streamer.events.messages import WORD_DTYPES
from streamer.events.raw_file import read_header

FILES = ["triggers_4157.raw", "two_triggers.raw", "dense_evt3.raw", "evt2.raw"]


def summary(t, x, y, p, trigger_t):
    sums = {f"sum_{name}": int(each.sum()) for name, each in zip("txyp", (t, x, y, p), strict=True)}
    ends = {"first_t": t[0], "last_t": t[-1], "sum_trigger_t": trigger_t.sum()}
    return {"events": len(t), "triggers": len(trigger_t), **sums, **ends}


def joined(packets, name):
    return np.concatenate([getattr(each, name) for each in packets] or [[]])


@pytest.mark.parametrize("name", FILES)
def test_real_recordings_decode_exactly(data, name):
    expected = json.loads(data("events/expected.json").read_text())[name]
    events, triggers = read_raw(data(f"events/{name}"))
    assert summary(*events, triggers.t) == expected
    graph = streamer.load("events", data(f"events/{name}"))
    packets, pulses = (list(streamer.stream(graph, topic)) for topic in ("events", "triggers"))
    assert summary(*(joined(packets, each) for each in "txyp"), joined(pulses, "t")) == expected
    assert all(((each.t >= each.start_us) & (each.t < each.end_us)).all() for each in packets)
    assert not any(each.gap for each in packets)


def plausible_words(random, encoding, count):
    """Random words, with runs of common kinds and a clock that mostly creeps on and wraps."""
    bits = 12 if encoding == "EVT3" else 28
    odds = np.full(16, random.choice([0.02, 1]))
    odds[[0, 2, 6, 8] if encoding == "EVT3" else [0, 1, 8]] = 3
    kinds = random.choice(16, count, p=odds / odds.sum())
    steps = random.choice([0, 1, -1, 2**bits // 3], count, p=[0.9, 0.08, 0.01, 0.01])
    clock = (np.cumsum(steps) - 3) % 2**bits
    words = kinds << bits | np.where(kinds == 8, clock, random.integers(2**bits, size=count))
    if encoding in ("EVT3", "EVT2"):
        return words.astype(WORD_DTYPES[encoding]).tobytes()
    halves = [random.integers(2**32, size=count), words][:: 1 if encoding == "EVT21" else -1]
    return np.column_stack(halves).astype("<u4").tobytes()


@pytest.mark.parametrize("encoding", WORD_DTYPES)
@given(seed=st.integers(0), count=st.integers(0, 300), cuts=st.lists(st.floats(0, 1), max_size=8))
def test_decoding_matches_its_twin_wherever_the_stream_is_cut(encoding, seed, count, cuts):
    stream = plausible_words(np.random.default_rng(seed), encoding, count) + b"\x07"
    expected, expected_triggers = twin.decode(encoding, stream)
    inside = [event for event in expected if event[1] < 1500 and event[2] < 1800]
    borders = [0, *sorted(round(cut * len(stream)) for cut in cuts), len(stream)]
    events, triggers, outside, state = [], [], 0, None
    for start, stop in itertools.pairwise(borders):
        decoder = EventDecoder(encoding, 1500, 1800)  # The state alone carries the stream on.
        decoder.state = state or decoder.state
        decoded = decoder.decode(stream[start:stop])
        events += zip(*(column.tolist() for column in decoded.events), strict=True)
        triggers += zip(*(column.tolist() for column in decoded.triggers), strict=True)
        outside, state = outside + decoder.outside, decoder.state
    assert (events, triggers) == (inside, expected_triggers)
    assert outside == len(expected) - len(inside)


@pytest.mark.parametrize("encoding", ["EVT3", "EVT2", "EVT21"])
@given(
    seed=st.integers(0), chunk_bytes=st.integers(1, 200), packet_us=st.sampled_from([3000, 8192])
)
def test_packets_do_not_depend_on_chunk_borders(
    tmp_path_factory, encoding, seed, chunk_bytes, packet_us
):
    path = tmp_path_factory.getbasetemp() / "random.raw"
    words = plausible_words(np.random.default_rng(seed), encoding, 200)
    path.write_bytes(f"% format {encoding};width=2048;height=2048\n% end\n".encode() + words)

    def packets(**parameters):
        node = streamer.events.input.EventInput(source=path, packet_us=packet_us, **parameters)
        node.open()
        results = (
            each for each in node.read() if isinstance(each, streamer.events.messages.EventPorts)
        )
        return [(m.t_ns, m.meta(), m.t.tolist()) for ports in results for m in ports if m]

    whole = packets()
    assert packets(chunk_bytes=chunk_bytes) == whole
    assert sum(len(t) for *_, t in whole) == sum(len(each.t) for each in read_raw(path))


@pytest.mark.parametrize("graph", ["events", "event-voxels"])
def test_saved_results_do_not_depend_on_chunk_borders(tmp_path, data, graph):
    for size in (999, 2**20):
        loaded = streamer.load(
            graph, data("events/triggers_4157.raw"), set={"input.chunk_bytes": size}
        )
        streamer.run(loaded, save=tmp_path / str(size), duration_s=0.3)
    assert_same_saved(tmp_path / "999", tmp_path / str(2**20))


def test_a_span_is_cut_to_the_microsecond_and_loops_keep_time_rising(tmp_path):
    events = [(2**24 - 5000 + 10 * n, n % 64, n % 48, n % 2) for n in range(1000)]
    graph = streamer.load("events", twin.evt3_file(tmp_path / "wraps.RAW", events))
    span = joined(list(streamer.stream(graph, start_s=0.001, duration_s=0.006)), "t")
    assert span.tolist() == [t for t, *_ in events[100:700]]
    packets = list(streamer.stream(graph, loop=True, duration_s=0.025))
    assert (np.diff(joined(packets, "t")) > 0).all()
    assert sum(each.gap for each in packets) == 2


def test_a_clock_that_jumps_leaves_a_gap_and_no_flood_of_empty_packets(tmp_path):
    words = [0x80000001, 0x10000001, 0x87000000, 0x10000002, 0x86FFFF00, 0x10000003]
    (tmp_path / "a.raw").write_bytes(
        b"% evt 2.0\n% geometry 8x8\n" + np.array(words, "<u4").tobytes()
    )
    stream = streamer.stream(streamer.load("events", tmp_path / "a.raw"))
    assert [(each.y.tolist(), each.gap) for each in stream] == [
        ([1], False),
        ([2], True),
        ([3], True),
    ]
    assert stream.statistics().node("input").counts == {"clock_jumps": 2}


def test_events_outside_the_sensor_are_counted(tmp_path):
    path = twin.evt3_file(tmp_path / "a.raw", [(1, 63, 47, 1), (2, 64, 0, 1), (3, 0, 2047, 0)])
    stream = streamer.stream(streamer.load("event-voxels", path))
    assert [each.voxels.sum() for each in stream] == [pytest.approx(1)]
    assert stream.statistics().node("input").counts == {"events_outside_the_sensor": 2}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("% evt 3.0\n% system_ID 48\n", ("EVT3", 1280, 720)),
        ("% system_ID 21\n", ("EVT2", 640, 480)),
        ("% evt 3.0\n% system_ID 39\n", ("EVT3", 1280, 720)),
        ("% format EVT3\n% geometry 1280x720\n% end\n", ("EVT3", 1280, 720)),
        ("% format EVT3;height=720;width=1280\r\n% end\r\n", ("EVT3", 1280, 720)),
        ("% format EVT21;height=320;width=320\n% endianness little\n", ("EVT21", 320, 320)),
        ("% format EVT21;endianness=legacy;height=9;width=8\n", ("EVT21_LEGACY", 8, 9)),
        ("% evt 2.1\n% system_ID 49\n", ("EVT21_LEGACY", 1280, 720)),
        ("% author Zoë\n% evt 2.0\n", ("EVT2", None, None)),
    ],
)
@pytest.mark.parametrize(
    "payload", [b"%\x80\n\x00" * 2, b"% \x00\x80\n\x00\x00\x00", b"% \n\x80" * 2]
)
def test_each_form_of_header_is_read(tmp_path, header, expected, payload):
    (tmp_path / "a.raw").write_bytes(header.encode() + payload)
    assert read_header(tmp_path / "a.raw") == (*expected, len(header.encode()))
