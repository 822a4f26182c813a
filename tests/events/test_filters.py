import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamer
from event_streams import (
    SHAPE,
    cut_lists,
    inside,
    outputs,
    packets,
    random_events,
    rows,
    rows_of,
    seeds,
)
from streamer.core.errors import UsageError
from streamer.events import BackgroundFilter, HotPixelFilter, crop, event_image, read_raw
from streamer.events.filter_nodes import Crop, RemoveBackground, RemoveHotPixels


def around(x, y):
    return [(x + i, y + j) for i, j in itertools.product((-1, 0, 1), repeat=2) if i or j]


def plain_background(events, support_us):
    beside, kept = {}, []
    for t, x, y, p in inside(events):
        if t - beside.get((x, y), -np.inf) < support_us:
            kept.append((t, x, y, p))
        beside.update(dict.fromkeys(around(x, y), t))
    return kept


def plain_hot_pixels(events, ratio):
    own, beside, hot, kept = Counter(), Counter(), {}, []
    for t, x, y, p in inside(events):
        own[x, y] += 1
        beside.update(around(x, y))
        if own[x, y] == 16:
            hot[x, y] = own.pop((x, y)) > ratio * beside.pop((x, y), 0) / 8
        if not hot.get((x, y)):
            kept.append((t, x, y, p))
    return kept


def kept_by(node, columns, cuts):
    return [row for packet in outputs(node, packets(columns, cuts)) for row in rows_of(packet)]


@given(seeds, cut_lists, st.integers(1, 100), st.sampled_from([40, 2**29, 2**30, 2**32]))
def test_the_background_filter_matches_its_twin_however_cut(seed, cuts, support_us, pause_us):
    columns = random_events(seed, steps_us=(0, 1, 3, 5) * 4 + (pause_us,))
    node = RemoveBackground(support_ms=support_us / 1000)
    kept = kept_by(node, columns, cuts)
    assert kept == plain_background(rows(columns), support_us)
    assert node.counts["background_events"] == len(inside(rows(columns))) - len(kept)
    assert node.counts.total() == 400 - len(kept)


@given(seeds, cut_lists, st.sampled_from([1, 4, 16, 21.5]))
def test_the_hot_pixel_filter_matches_its_twin_however_cut(seed, cuts, ratio):
    columns, node = random_events(seed), RemoveHotPixels(ratio=ratio)
    kept = kept_by(node, columns, cuts)
    assert kept == plain_hot_pixels(rows(columns), ratio)
    assert node.counts["hot_pixel_events"] == len(inside(rows(columns))) - len(kept)
    assert node.counts.total() == 400 - len(kept)


@given(seeds, cut_lists, st.integers(0, 4), st.integers(0, 4), st.integers(1, 3))
def test_a_crop_matches_its_twin_however_cut(seed, cuts, left, top, width):
    columns, node = random_events(seed), Crop(left=left, top=top, width=width)
    moved = [(t, x - left, y - top, p) for t, x, y, p in inside(rows(columns))]
    expected = [each for each in moved if 0 <= each[1] < width and each[2] >= 0]
    assert kept_by(node, columns, cuts) == expected
    assert node.counts["cropped_events"] == 400 - len(expected)
    packet = node.process(next(packets(columns)))
    assert (packet.width, packet.height) == (width, SHAPE[0] - top)


def test_no_coordinate_indexes_outside_a_filters_map():
    x = np.array([-1, 7, 2**40, 2**16 + 1, 65535, 0, 6, 6])
    columns = (np.arange(8), x, np.array([0, 0, 0, 0, 0, -(2**16), 4, 3]), np.full(8, -1))
    for denoise, kept in ((HotPixelFilter(SHAPE), 2), (BackgroundFilter(SHAPE), 1)):
        assert rows(denoise(*columns)) == [(6, 6, 4, 0), (7, 6, 3, 0)][-kept:]
        assert denoise.outside == 6
    assert crop(*columns, width=7, height=5).t.tolist() == [6, 7]


@pytest.mark.parametrize("node", [RemoveHotPixels(ratio=2), RemoveBackground()], ids=type)
def test_a_filter_forgets_everything_at_a_gap(node):
    (packet,) = packets(random_events(0))
    (first,) = outputs(node, [packet])
    assert rows_of(node.process(packet)) != rows_of(first)
    node.reset()
    assert rows_of(node.process(packet)) == rows_of(first)


def test_bad_settings_are_refused_by_name():
    with pytest.raises(UsageError, match="leaves the 7×5 sensor"):
        outputs(Crop(left=7), packets(random_events(0)))
    with pytest.raises(UsageError, match="A crop cannot be 0×1"):
        crop([], [], [], [], width=0, height=1)
    with pytest.raises(UsageError, match="support_us"):
        BackgroundFilter(SHAPE, 0)
    with pytest.raises(UsageError, match="ratio"):
        HotPixelFilter(SHAPE, float("nan"))
    with pytest.raises(UsageError, match="all of one length"):
        HotPixelFilter(SHAPE)([1, 2], [1], [1], [1])


def test_real_hot_pixels_are_silenced_and_a_bright_spot_is_not(data):
    events, _ = read_raw(data("events/evt2.raw"))
    before = event_image(*events, (480, 640)).sum(axis=0)
    after = event_image(*HotPixelFilter((480, 640))(*events), (480, 640)).sum(axis=0)
    hot = before > 200
    assert hot.sum() >= 6
    assert after[hot].sum() < 0.05 * before[hot].sum()
    assert after[~hot].sum() > 0.999 * before[~hot].sum()


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("evt2", 0.95, 1), ("dense_evt3", 0.7, 1), ("two_triggers", 0, 0.05)],  # The last is noise.
)
def test_the_default_filters_keep_real_scenes_and_remove_real_noise(data, name, least, most):
    path = data(f"events/{name}.raw")
    graph = streamer.load("events", path)
    graph.add("hot", "events.hot_pixels", "input.events")
    graph.add("clean", "events.background", "hot")
    kept = sum(len(packet) for packet in streamer.stream(graph, "clean"))
    assert least < kept / len(read_raw(path)[0].t) < most


@given(seeds)
def test_a_mask_silences_exactly_its_pixels(seed):
    random = np.random.default_rng(seed)
    mask = random.random((5, 7)) < 0.3
    t, x, y, p = random.integers(0, [10**6, 7, 5, 2], (300, 4)).T
    assert streamer.events.MaskFilter(mask)(t, x, y, p).t.tolist() == t[~mask[y, x]].tolist()


def test_the_node_takes_a_mask_of_the_sensors_size(tmp_path):
    mask = np.ones((480, 640), bool)
    mask[:, :100] = False
    np.save(tmp_path / "hot.npy", mask)
    graph = streamer.load("events")
    graph.add("hot", "events.hot_pixels", "input.events", mask=tmp_path / "hot.npy")
    assert max(each.x.max() for each in streamer.stream(graph, "hot", duration_s=0.05)) == 99
    with pytest.raises(UsageError, match="mask has the shape"):
        streamer.run(graph.set("input.width", 320), duration_s=0.05)
