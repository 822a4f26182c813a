import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamer
from event_streams import (
    SHAPE,
    contents,
    cut_lists,
    inside,
    outputs,
    packets,
    random_events,
    rows,
    rows_of,
    seeds,
)
from event_twin import evt3_file
from streamer.core.errors import UsageError
from streamer.events import TimeSurface, event_image, windows_by_count, windows_by_time
from streamer.events.nodes import MakeImages, MakeSurfaces, Voxelise, WindowByCount, WindowByTime

lengths_us = st.sampled_from([13, 100, 777, 10**6])


def plain_windows(events, window_us):
    """The events of each window, by its number."""
    numbers = [each[0] // window_us for each in events]
    windows = {number: [] for number in range(min(numbers), max(numbers) + 1)}
    for number, event in zip(numbers, events, strict=True):
        windows[number].append(event)
    return windows


def plain_image(events):
    image = np.zeros((2, *SHAPE))
    for _, x, y, p in inside(events):
        image[p, y, x] += 1
    return image


def plain_surface(events, at_us, decay_us):
    surface = np.zeros((2, *SHAPE))
    for t, x, y, p in inside(events):
        surface[p, y, x] = np.exp((t - at_us) / decay_us)
    return surface


@given(seeds, cut_lists, lengths_us)
def test_each_event_goes_to_the_window_of_its_own_time(seed, cuts, window_us):
    columns = random_events(seed)
    expected = plain_windows(rows(columns), window_us)
    windows = windows_by_time(*columns, window_us)
    assert {each.start_us // window_us: rows(each.events) for each in windows} == expected
    cut = outputs(WindowByTime(window_ms=window_us / 1000), packets(columns, cuts))
    assert [rows_of(each) for each in cut] == list(expected.values())
    assert all(a.end_us == b.start_us for a, b in itertools.pairwise(cut))


def test_an_event_that_is_too_late_goes_to_the_oldest_open_window():
    t = np.array([0, 131, 99, 132, 98])
    windows = windows_by_time(t, t, t, t, 100)
    assert [each.events.t.tolist() for each in windows] == [[0, 99], [131, 132, 98]]


@given(seeds, st.integers(1, 500))
def test_windows_by_count_are_slices(seed, count):
    columns = random_events(seed)
    expected = [rows(columns)[start : start + count] for start in range(0, 400, count)]
    assert [rows(each.events) for each in windows_by_count(*columns, count)] == expected


@given(seeds, cut_lists, st.integers(1, 90), lengths_us)
def test_count_windows_lose_nothing_and_end_in_time_however_cut(seed, cuts, count, longest_us):
    columns, node = random_events(seed), WindowByCount(count=count, longest_ms=longest_us / 1000)
    windows = outputs(node, packets(columns, cuts))
    assert [row for each in windows for row in rows_of(each)] == rows(columns)
    assert all(len(each) <= count and (each.t < each.end_us).all() for each in windows)
    assert all(len(w) == count or w.end_us - w.start_us == longest_us for w in windows[:-1])
    assert node.counts["short_windows"] == sum(len(each) < count for each in windows)
    assert contents(windows) == contents(outputs(node, packets(columns)))


@pytest.mark.parametrize("kind", [Voxelise, MakeImages, MakeSurfaces, WindowByTime])
@given(seeds, cut_lists, lengths_us, st.sampled_from([0, 2, 32]))
def test_results_do_not_depend_on_the_packets(kind, seed, cuts, window_us, step_back_us):
    columns = random_events(seed, count=100)
    node = kind(window_ms=window_us / 1000, step_back_us=step_back_us)
    whole = contents(outputs(node, packets(columns)))
    assert contents(outputs(node, packets(columns, cuts))) == whole


@given(seeds, cut_lists, lengths_us)
def test_images_match_their_twin(seed, cuts, window_us):
    columns, node = random_events(seed), MakeImages(window_ms=window_us / 1000)
    expected = plain_windows(rows(columns), window_us)
    images = outputs(node, packets(columns, cuts))
    assert [each.index for each in images] == list(expected)
    for each in images:
        assert (each.counts == plain_image(expected[each.index])).all()
    assert sum(each.events for each in images) + node.counts["events_outside_the_sensor"] == 400


@given(seeds, cut_lists)
def test_surfaces_match_their_twin(seed, cuts):
    columns, node = random_events(seed), MakeSurfaces(window_ms=0.5, decay_ms=0.2)
    surfaces = outputs(node, packets(columns, cuts))
    assert surfaces[-1].t_ns == 1000 * (columns[0].max() + 1)
    for each in surfaces:
        before = [event for event in rows(columns) if 1000 * event[0] < each.t_ns]
        expected = plain_surface(before, each.t_ns // 1000, 200)
        np.testing.assert_allclose(each.surface, expected, atol=1e-6)


@given(seeds)
def test_a_surface_outlasts_32_bits_of_time(seed):
    columns = random_events(seed, steps_us=(10**6, 10**7, 10**8))
    surface, at_us = TimeSurface(SHAPE, 6e7), columns[0].max() + 5
    surface.add(*columns)
    expected = plain_surface(rows(columns), at_us, 6e7)
    np.testing.assert_allclose(surface.at(at_us), expected, atol=1e-6)


def test_a_count_stops_at_its_largest_value():
    ones = np.ones(70_000, int)
    assert event_image(ones, ones, ones, ones, SHAPE)[1, 1, 1] == 65_535


def test_no_coordinate_indexes_outside_an_image_or_surface(caplog):
    x, y = np.array([-1, 7, 2**40, 2**16 + 1, 0, 6]), np.array([0, 0, 0, 0, 5, 4])
    columns, surface = (np.zeros(6, int), x, y, np.full(6, 255, np.uint8)), TimeSurface(SHAPE)
    assert surface.add(*columns) == 5
    for picture in (event_image(*columns, SHAPE), surface.at(0)):
        assert np.argwhere(picture).tolist() == [[1, 4, 6]]
    assert "5 events lie outside" in caplog.text


def test_no_events_give_no_windows_and_bad_lengths_are_refused():
    assert list(windows_by_time([], [], [], [], 10)) == []
    assert list(windows_by_count([], [], [], [], 10)) == []
    for windows in (windows_by_time, windows_by_count):
        with pytest.raises(UsageError, match="or more, not 0"):
            list(windows([1], [1], [1], [1], 0))


def test_a_wild_time_is_counted_and_holds_nothing_up():
    (packet,), node = packets(random_events(0)), WindowByTime(window_ms=0.1)
    wild = packet.replace(t=np.where(np.arange(400) == 7, 2**62, packet.t))
    assert sum(len(each) for each in outputs(node, [wild])) == 399
    assert node.counts["events_later_than_their_packet"] == 1


@pytest.mark.parametrize("name", ["image", "surface", "time_windows", "count_windows"])
def test_windows_restart_after_a_gap(tmp_path, name):
    path = evt3_file(tmp_path / "a.raw", [(90_000, 1, 1, 1), (90_001, 1, 1, 1), (10, 2, 2, 0)])
    with path.open("ab") as file:  # The clock's high bits step back, and the last event follows.
        file.truncate(path.stat().st_size - 6)
        file.write(np.array([0x8000, 0x600A, 2, 0x2002], "<u2").tobytes())
    graph = streamer.load("events", path)
    graph.add("out", f"events.{name}", "input.events")
    before, after = streamer.stream(graph, "out")
    assert (before.gap, after.gap) == (False, True)
    if name.endswith("windows"):
        assert (before.x.tolist(), after.x.tolist()) == ([1, 1], [2])
    else:
        (picture,) = after.arrays().values()
        assert np.argwhere(picture).tolist() == [[0, 2, 2]]
