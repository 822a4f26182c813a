import numpy as np
import pytest

import streamer
from event_twin import evt3_file
from streamer.events import read_raw, voxel_grid


def plain_grid(t, x, y, p, shape, bins, start, end):
    grid = np.zeros((bins, *shape))
    position = (t - start) / (end - start) * (bins - 1)
    for index in range(bins):
        np.add.at(
            grid[index], (y, x), np.where(p > 0, 1, -1) * np.maximum(0, 1 - abs(position - index))
        )
    return grid


@pytest.mark.parametrize("bins", [1, 2, 5])
def test_a_grid_matches_its_twin(bins):
    random = np.random.default_rng(0)
    t, x, y, p = random.integers([10**15, 0, 0, -1], [10**15 + 999, 7, 5, 2], (3000, 4)).T
    expected = plain_grid(t, x, y, p, (5, 7), bins, t.min(), t.max())
    np.testing.assert_allclose(voxel_grid(t, x, y, p, (5, 7), bins), expected, atol=1e-4)


def test_no_coordinate_indexes_outside_the_grid(caplog):
    x, y = np.array([-1, 7, 2**40, 2**16 + 1, 0, 6]), np.array([0, 0, 0, 0, 5, 4])
    grid = voxel_grid(np.zeros(6, int), x, y, np.ones(6, int), (5, 7))
    assert np.argwhere(grid).tolist() == [[0, 4, 6]]
    assert "5 events lie outside" in caplog.text


@pytest.mark.parametrize("window_ms", [0.7, 3])
def test_each_event_lands_in_the_window_of_its_time(data, window_ms):
    path = data("events/dense_evt3.raw")  # Its clock steps back, also across windows' ends.
    events, _ = read_raw(path)
    grids = list(
        streamer.stream(streamer.load("event-voxels", path, set={"voxels.window_ms": window_ms}))
    )
    assert sum(each.events for each in grids) == len(events.t)
    for grid in grids:
        inside = (events.t >= grid.start_us) & (events.t < grid.end_us)
        expected = plain_grid(
            *(c[inside] for c in events), (720, 1280), 5, grid.start_us, grid.end_us
        )
        assert np.abs(grid.voxels - expected).max() < 1e-4


def test_a_quiet_stretch_gives_empty_grids_at_the_usual_rate(tmp_path):
    path = evt3_file(tmp_path / "a.raw", [(0, 1, 1, 1), (249_999, 2, 2, 0)])
    grids = list(streamer.stream(streamer.load("event-voxels", path)))
    assert [(each.t_ns // 10**6, each.events) for each in grids] == [
        (25, 1), (75, 0), (125, 0), (175, 0), (225, 1),
    ]  # fmt: skip
