import json
import tracemalloc

import cv2
import dv_processing as dv
import numpy as np
import pytest

import streamer
from helpers import assert_same_saved, saved
from streamer.events.frames import FrameInput, FramePorts
from streamer.events.input import EventInput
from streamer.events.messages import EventPorts

SIZE = {"width": 64, "height": 48}
RNG = np.random.default_rng(0)
T = 1_000_003 + np.cumsum(RNG.integers(0, 200, 500))
X, Y, P = (RNG.integers(0, limit, 500) for limit in (64, 48, 2))
EPOCH_US = 1_600_000_000_000_000


def opened(node):
    node.open()
    try:
        return list(node.read())
    finally:
        node.close()


def packets(source, **parameters):
    node = EventInput(source=source, **parameters)
    ports = [each for each in opened(node) if isinstance(each, EventPorts)]
    triggers = [each.triggers for each in ports if each.triggers]
    return [each.events for each in ports], triggers, node.counts


def frames(source, **parameters):
    results = opened(FrameInput(source=source, **parameters))
    return [each.frames for each in results if isinstance(each, FramePorts)]


def joined(messages, names="txyp"):
    return [np.concatenate([getattr(each, name) for each in messages]).tolist() for name in names]


def assert_the_events(source, **parameters):
    assert joined(packets(source, **parameters)[0]) == [each.tolist() for each in (T, X, Y, P)]


def dat(path, t=T, x=X, y=Y, p=P, kind=12):
    records = np.stack([np.asarray(t) % 2**32, x | y << 14 | p << 28], axis=1).astype("<u4")
    path.write_bytes(b"% Width 64\n% Height 48\n" + bytes([kind, 8]) + records.tobytes())
    return path


def text(path, row="{s:.9f} {x} {y} {p}", head="", end="\n"):
    rows = [
        row.format(
            t=t, s=t / 1e6, comma=f"{t / 1e6}".replace(".", ","), x=x, y=y, p=p, sign=2 * p - 1
        )
        for t, x, y, p in zip(T, X, Y, P, strict=True)
    ]
    path.write_bytes((head + end.join(rows) + end).encode())
    return path


def images(folder, numbers, image=None):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        plain = np.full((48, 64), number, np.uint8)
        cv2.imwrite(str(folder / f"{number}.png"), plain if image is None else image)
    return folder


@pytest.fixture
def davis(tmp_path):
    """Written by iniVation's own library, with the triggers stored after all the events."""
    path = tmp_path / "davis.aedat4"
    config = dv.io.MonoCameraWriter.DAVISConfig("DAVIS346", (64, 48))
    writer = dv.io.MonoCameraWriter(str(path), config)
    for part in np.array_split(np.stack([EPOCH_US + T, X, Y, P], axis=1), 5):
        store = dv.EventStore()
        for t, x, y, p in part.tolist():
            store.push_back(t, x, y, bool(p))
        writer.writeEvents(store)
    for index, kind in enumerate([6, 8, 9, 7, 1, 2]):
        t_us = EPOCH_US + 1_000_000 + 15_000 * index
        writer.writeTrigger(dv.Trigger(t_us, dv.TriggerType(kind)))
    blue = np.full((48, 64, 3), (200, 0, 0), np.uint8)
    writer.writeFrame(dv.Frame(EPOCH_US + 1_015_000, 15_000, 0, 0, blue, dv.FrameSource.SENSOR))
    del writer
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sample.aedat4", []),
        ("ncars.dat", ["--set", "input.width=120", "--set", "input.height=100"]),
    ],
)
def test_real_files_match_other_decoders(cli, data, tmp_path, name, options):
    expected = json.loads(data("events/expected.json").read_text())[name]
    assert cli("run", "events", data(f"events/{name}"), "--save", tmp_path, *options)[0] == 0
    messages = saved(tmp_path / "events")
    found = {key: np.concatenate([each[key] for each in messages]).tolist() for key in "txyp"}
    assert len(found["t"]) == expected["events"]
    assert (found["t"][0], found["t"][-1]) == (expected["first_t"], expected["last_t"])
    assert [sum(found[key]) for key in "txyp"] == [expected[f"sum_{key}"] for key in "txyp"]


def test_a_dat_file_without_geometry_asks_for_it(cli, data):
    status, _, errors = cli("info", data("events/ncars.dat"))
    assert status == 2
    assert "input.width" in errors


@pytest.mark.parametrize("chunk_events", [1, 7, 2**16])
def test_wraps_jumps_and_strays_do_not_depend_on_chunks(tmp_path, chunk_events):
    t = np.array([-9000, -10, 5, -2, 9000, 60_000_000, 60_000_001, 50_000_000, 50_000_001]) + 2**32
    x = np.array([0, 1, 2, 3, 4, 5, 64, 7, 8])
    events, _, counts = packets(
        dat(tmp_path / "a.dat", t, x, x % 2, x % 2), chunk_events=chunk_events
    )
    assert joined(events, "tx") == [t[x < 64].tolist(), x[x < 64].tolist()]
    assert [len(each) for each in events] == [1, 1, 2, 1, 1, 2]
    assert [each.gap for each in events] == [False] * 4 + [True] * 2
    assert +counts == {"events_outside_the_sensor": 1, "clock_jumps": 2}


def test_a_dat_file_of_triggers_gives_triggers(tmp_path):
    zero = np.zeros(2, int)
    path = dat(tmp_path / "a.dat", [5, 9], np.array([3 << 8 | 1, 3 << 8]), zero, zero, kind=14)
    assert joined(packets(path)[1], ("t", "id", "value")) == [[5, 9], [3, 3], [1, 0]]


def test_cut_files_give_every_whole_record(tmp_path, caplog, davis):
    for path, cut in [(dat(tmp_path / "a.dat"), 3), (text(tmp_path / "a.txt"), 3)]:
        path.write_bytes(path.read_bytes()[:-cut])
        assert joined(packets(path, **SIZE)[0], "t") == [T[:-1].tolist()]
        assert f"{path} is cut" in caplog.text
    davis.write_bytes(davis.read_bytes()[: davis.stat().st_size * 3 // 4])
    (found,) = joined(packets(davis)[0], "t")
    assert found
    assert found == (EPOCH_US + T[: len(found)]).tolist()
    assert f"{davis} is cut" in caplog.text


@pytest.mark.parametrize("name", ["a.dat", "a.aedat4", "a.csv", "a.mp4"])
def test_noise_is_refused_by_name(cli, tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(1).bytes(5000))
    status, _, errors = cli("info", tmp_path / name)
    assert status == 2
    assert name in errors


def test_a_damaged_aedat_header_is_refused(davis):
    damaged = bytearray(davis.read_bytes())
    damaged[18:22] = b"\xff\xff\xff\x7f"  # Where in the header its table lies.
    davis.write_bytes(damaged)
    with pytest.raises(streamer.UsageError, match="as AEDAT4"):
        packets(davis)


def test_memory_does_not_grow_with_the_file(tmp_path):
    t = np.arange(4_000_000)
    node = EventInput(source=dat(tmp_path / "a.dat", t, t % 64, t % 48, t % 2))
    node.open()
    tracemalloc.start()
    count = sum(len(each.events) for each in node.read() if isinstance(each, EventPorts))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(t)
    assert peak_bytes < 10e6


def test_aedat_triggers_come_in_the_packets_of_their_time(davis):
    events, triggers, _ = packets(davis)
    assert joined(events) == [each.tolist() for each in (EPOCH_US + T, X, Y, P)]
    assert joined(triggers, ("id", "value")) == [[2, 1, 1, 2, 0, 0], [1, 1, 0, 0, 1, 0]]
    assert all(each.start_us <= each.t[0] < each.end_us for each in triggers)


def test_an_aedat_frame_is_rgb_and_stamped_at_the_start_of_its_exposure(davis):
    (frame,) = frames(davis)
    assert frame.image[0, 0].tolist() == [0, 0, 200]
    assert (frame.t_ns, frame.exposure_us) == (1000 * (EPOCH_US + 1_015_000), 15_000)
    assert frame.on_event_clock


def test_info_lists_both_inputs_of_one_file(cli, davis):
    status, output, _ = cli("info", davis)
    assert status == 0
    assert "events.triggers" in output
    assert "Frame" in output


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start_s": 0.0103, "duration_s": 0.04},
        {"loop": True, "start_s": 0.02, "duration_s": 0.2},
    ],
)
def test_replay_is_bit_identical(tmp_path, davis, options):
    first, second = tmp_path / "first.mcap", tmp_path / "second.mcap"
    streamer.run(streamer.load("events", davis), save=tmp_path / "a", record=first, **options)
    streamer.run(streamer.load("events", first), save=tmp_path / "b", record=second)
    streamer.run(streamer.load("events", second), save=tmp_path / "c")
    assert_same_saved(tmp_path / "a", tmp_path / "b")
    assert_same_saved(tmp_path / "a", tmp_path / "c")


def test_a_recording_replays_in_packets_of_another_length(tmp_path):
    streamer.run(streamer.load("events", dat(tmp_path / "a.dat")), record=tmp_path / "a.mcap")
    direct, replayed = (packets(tmp_path / name, packet_us=1000)[0] for name in ("a.dat", "a.mcap"))
    assert [(each.start_us, len(each)) for each in replayed] == [
        (each.start_us, len(each)) for each in direct
    ]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"row": "{x},{y},{p},{t}"},
        {"row": "{x}, {y}, {sign}, {t}", "end": "\r\n\r\n"},
        {"row": "{x};{y};{p};{t}", "head": "\ufeffx;y;p;t\r\n;;;\r\n", "end": "\r\n"},
        {"row": "{comma};{x};{y};{sign}", "head": "Take 2, left\n\n"},
        {"row": "{comma}\t{x}\t{y}\t{p}", "head": "# timestamp x y polarity\n"},
        {"row": '"{x}","{y}","{t}","{p}"', "head": '"X","Y","Time [µs]","Polarity"\n'},
        {"row": "7,{t},{x},{y},{p}", "head": ",t_us,x,y,p\n"},
        {"row": "{s:.18e} {x:.18e} {y:.18e} {p:.18e}"},
    ],
)
@pytest.mark.parametrize("chunk_bytes", [100, 2**20])
def test_text_as_people_save_it_gives_the_same_events(tmp_path, form, chunk_bytes):
    assert_the_events(text(tmp_path / "a.CSV", **form), chunk_bytes=chunk_bytes, **SIZE)


@pytest.mark.parametrize(
    ("row", "asked", "answer"),
    [
        ("{t} {x} {y} {p}", "input.time_unit", {"time_unit": "us"}),
        ("{x} {y} {s} {p}", "input.columns", {"columns": "x,y,t,p", "time_unit": "s"}),
    ],
)
def test_ambiguous_text_asks(tmp_path, row, asked, answer):
    with pytest.raises(streamer.UsageError, match=asked):
        packets(text(tmp_path / "a.txt", row), **SIZE)
    assert_the_events(tmp_path / "a.txt", **answer, **SIZE)


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "a.txt").write_text("64 48\n0.1 1 1 1\n\n0.2 1 one 1\n0.3 1 1 1\n")
    with pytest.raises(streamer.UsageError, match=r"line 4: '0\.2 1 one 1'"):
        packets(tmp_path / "a.txt")


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "about 3"])
def test_a_spoilt_first_row_is_not_taken_for_a_title(tmp_path, cell):
    (tmp_path / "a.csv").write_text(f"x,y,p,t\n{cell},2,1,10\n3,2,1,20\n")
    with pytest.raises(streamer.UsageError, match="line 2"):
        packets(tmp_path / "a.csv", **SIZE)


def test_an_rpg_folder_gives_events_and_frames_on_one_clock(tmp_path):
    text(tmp_path / "events.txt")
    images(tmp_path / "images", [0, 1])
    (tmp_path / "images.txt").write_text("1.000010 images/0.png\n1.04 images/1.png\n")
    assert_the_events(tmp_path)
    found = [(each.t_ns, each.on_event_clock) for each in frames(tmp_path)]
    assert found == [(1_000_010_000, True), (1_040_000_000, True)]


def test_hs_ergb_rounds_coordinates_and_reports_spare_images(tmp_path, caplog):
    (tmp_path / "events_aligned").mkdir()
    for number, part in enumerate(np.array_split(np.arange(500), 2)):
        columns = {"t": T[part] * 1.0, "x": X[part] - 0.3, "y": Y[part] + 0.3, "p": 2 * P[part] - 1}
        np.savez(tmp_path / "events_aligned" / f"{number:06d}.npz", **columns)
    (images(tmp_path / "images_corrected", range(3)) / "timestamp.txt").write_text("10.0\n20.0\n")
    assert_the_events(tmp_path)
    found = [(each.t_ns, each.on_event_clock) for each in frames(tmp_path)]
    assert found == [(10_000, True), (20_000, True)]
    assert "3 images and 2 timestamps" in caplog.text


def test_bs_ergb_scales_coordinates_and_counts_negative_ones(tmp_path):
    (tmp_path / "events").mkdir()
    x, y = np.array([[64, 65_400, 330], [32, 32, 65_535]], np.uint16)
    np.savez(tmp_path / "events" / "0.npz", x=x, y=y, timestamp=[5, 6, 7], polarity=[1, 1, 0])
    images(tmp_path / "images", range(2))
    events, _, counts = packets(tmp_path)
    assert joined(events) == [[5, 7], [2, 10], [1, 0], [1, 0]]
    assert counts["events_outside_the_sensor"] == 1
    assert [each.t_ns for each in frames(tmp_path)] == [5000, 8000]


def test_a_frame_folder_keeps_values_order_and_a_wrapping_clock(tmp_path):
    images(tmp_path, [9], np.full((4, 6, 3), (1, 2, 60_000), np.uint16))
    images(tmp_path, [10])
    (tmp_path / "timestamps.txt").write_bytes(b"\xef\xbb\xbftimestamp\r\n4294967000\r\n\r\n12\r\n")
    first, second = frames(tmp_path)
    assert first.image[0, 0].tolist() == [60_000, 2, 1]
    assert (second.image.shape, second.image.dtype) == ((48, 64), np.uint8)
    assert (first.t_ns, second.t_ns, first.on_event_clock) == (
        4294967000_000,
        4294967308_000,
        False,
    )


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("10\n20\n", "3 images and 2 timestamps"),
        ("10\n20\n30\n40\n", "3 images and 4 timestamps"),
        ("0.1\n0.2\n0.3\n", "time_unit=s"),
    ],
)
def test_timestamps_that_do_not_fit_are_refused(tmp_path, times, message):
    (images(tmp_path, range(3)) / "timestamps.txt").write_text(times)
    with pytest.raises(streamer.UsageError, match=message):
        frames(tmp_path)


def test_a_missing_image_leaves_a_gap_and_moves_no_other(tmp_path):
    (images(tmp_path, [0, 1, 3]) / "timestamps.txt").write_text("10\n20\n30\n40\n")
    found = [(each.index, each.t_ns, each.gap) for each in frames(tmp_path)]
    assert found == [(0, 10_000, False), (1, 20_000, False), (3, 40_000, True)]


def test_a_video_gives_rgb_frames_from_time_zero(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 48))
    for _ in range(3):
        writer.write(np.full((48, 64, 3), (0, 0, 250), np.uint8))
    writer.release()
    found = frames(tmp_path / "a.avi")
    assert [each.t_ns for each in found] == [0, 40_000_000, 80_000_000]
    assert found[0].image[0, 0].argmax() == 0
    assert frames(tmp_path / "a.avi", rate_hz=1000)[2].t_ns == 2_000_000
