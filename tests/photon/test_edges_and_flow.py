import threading

import numpy as np
import pytest

import streamer
from helpers import PATIENCE_S, assert_same_saved
from photon_clips import clip, end_point_error, f_measure
from streamer.photon import Counts, EdgeDetector, Flow, FlowEstimator

RATE_HZ, BLOCK = 8000, 8


@pytest.mark.parametrize("photons", [1, 0.25])
def test_thinned_edges_follow_moving_shapes(photons):
    shapes = clip("shapes", 96, photons, seed=200)
    assert f_measure(EdgeDetector().detect(shapes.counts, 32).mask, shapes.edges) > 0.95


def test_a_bright_moving_disc_has_no_ghost_beside_it():
    t, y, x = np.ogrid[-47.5:48, -64:64, -64:64]
    light = np.where(np.hypot(x - 0.5 * t, y) < 20, 0.11, 0.007)
    mask = EdgeDetector().detect(np.random.default_rng(0).binomial(16, light), 16).mask
    assert f_measure(mask, np.abs(np.hypot(x, y)[0] - 20) < 0.5) > 0.98


def test_filters_get_coarser_in_the_dark():
    windows = (clip("flat", 16, photons, 0, shape=(64, 64), block=200) for photons in (20, 1, 0.05))
    assert [EdgeDetector().detect(each.counts, 200).wavelength for each in windows] == [4, 8, 16]


@pytest.mark.parametrize("hot", [0, 0.04])
@pytest.mark.parametrize("photons", [10, 1, 0.25])
def test_a_flat_scene_has_almost_no_edges_and_no_motion(photons, hot):
    flat = clip("flat", 96, photons, seed=200, hot=hot)
    assert EdgeDetector().detect(flat.counts, 32).mask.mean() < 0.001
    flow, reliability = FlowEstimator().estimate(flat.counts[:32], 32)
    assert end_point_error(flow, 0) < 0.03
    assert reliability.mean() < 0.7


@pytest.mark.parametrize("speed", [0, 1])
def test_hot_pixels_neither_make_motion_nor_hide_it(speed):
    scene = clip("translate", 32, 0.25, seed=201, speed=speed, hot=0.04)
    assert end_point_error(FlowEstimator().estimate(scene.counts, 32).flow, scene.flow) < 0.02


@pytest.mark.parametrize(
    ("kind", "speed", "most"),
    [("translate", 2, 0.02), ("rotate", 1, 0.02), ("deform", 0.8, 0.07), ("occlude", 0.8, 0.07)],
)
def test_flow_is_accurate_and_not_too_slow(kind, speed, most):
    scene = clip(kind, 32, 1, seed=202, speed=speed)
    flow = FlowEstimator().estimate(scene.counts, 32).flow
    assert end_point_error(flow, scene.flow) < most
    assert end_point_error(flow, 0) == pytest.approx(end_point_error(scene.flow, 0), rel=0.05)


def test_reliability_predicts_the_error():
    scene = clip("occlude", 32, 1, seed=203)
    flow, reliability = FlowEstimator().estimate(scene.counts, 32)
    error = np.linalg.norm(flow - scene.flow, axis=-1)
    trusted = reliability > np.median(reliability)
    assert error[trusted].mean() < error[~trusted].mean() / 3


def test_motion_too_fast_to_follow_is_marked_unreliable():
    scene = clip("rotate", 32, 1, seed=205, speed=12)
    flow, reliability = FlowEstimator().estimate(scene.counts, 32)
    wrong = np.linalg.norm(flow - scene.flow, axis=-1) > 1
    assert wrong.mean() > 0.1
    assert np.median(reliability[wrong]) < 0.2


def test_a_tall_image_gives_the_flow_of_the_wide_one():
    scene = clip("rotate", 32, 4, seed=204, shape=(96, 200))
    flow = FlowEstimator().estimate(scene.counts.swapaxes(1, 2), 32).flow
    assert end_point_error(flow.swapaxes(0, 1)[..., ::-1], scene.flow) < 0.03


@pytest.mark.parametrize("shape", [(8, 8), (9, 131), (75, 33)])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
@pytest.mark.parametrize("blocks", [2, 7])
def test_odd_dark_and_saturated_windows_give_finite_results(shape, share, blocks):
    counts = np.random.default_rng(0).binomial(300, share, (blocks, *shape))
    edges = EdgeDetector().detect(counts, 300)
    flows = [FlowEstimator(method=each).estimate(counts, 300) for each in ("phase", "published")]
    for image in (*edges[:5], *flows[0], *flows[1]):
        assert image.shape[:2] == shape
        assert np.isfinite(image).all()
    if share in (0, 1):
        assert not edges.mask.any()
        assert np.abs(flows[0].flow).max() < 1e-3


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    """A disc that moves 500 pixels a second to the right and 250 up, through (64, 48) at 60 ms."""
    t, y, x = np.ogrid[-480:480, -48:48, -64:64]
    x, y = x - 500 * (t + 0.5) / RATE_HZ, y + 250 * (t + 0.5) / RATE_HZ
    light = 0.1 + 0.5 * (np.hypot(x, y) < 20) + 0.05 * np.sin(x / 3) * np.sin(y / 4)
    path = tmp_path_factory.mktemp("photon") / "cube.npy"
    np.save(path, np.packbits(np.random.default_rng(0).random(light.shape) < light, axis=2))
    return path


def graph_of(name, cube, **settings):
    named = {key.replace("__", "."): value for key, value in settings.items()}
    return streamer.load(name, cube, set={"input.rate_hz": RATE_HZ} | named)


def test_graphs_give_pixels_a_second_stamped_at_the_windows_centre(cube):
    flows = list(streamer.stream(graph_of("spad-flow", cube, flow__stride=44)))
    assert [each.t_ns for each in flows] == [(44 * n + 16) * 10**6 - 62_500 for n in range(3)]
    assert np.median(flows[1].flow, axis=(0, 1)) == pytest.approx([500, -250], abs=10)
    edges = list(streamer.stream(graph_of("spad-edges", cube, edges__stride=12)))[1]
    y, x = np.nonzero(edges.mask & (edges.strength > edges.strength.max() / 2))
    assert edges.t_ns == flows[1].t_ns
    assert np.median(np.hypot(x - 64, y - 48)) == pytest.approx(20, abs=1)
    normal = edges.normal[y, x]
    assert np.median(np.abs(np.sin(normal - np.arctan2(y - 48, x - 64)))) < 0.2
    expected = 500 * np.cos(normal) - 250 * np.sin(normal)
    assert np.corrcoef(edges.normal_velocity[y, x], expected)[0, 1] > 0.9
    assert np.polyfit(expected, edges.normal_velocity[y, x], 1)[0] == pytest.approx(1, abs=0.3)


def test_a_recording_replays_both_outputs_identically(cube, tmp_path):
    streamer.run(graph_of("spad-motion", cube), save=tmp_path / "a", record=tmp_path / "a.mcap")
    replay = graph_of("spad-motion", tmp_path / "a.mcap", input__layout="packed")
    streamer.run(replay, save=tmp_path / "b")
    with pytest.raises(streamer.UsageError, match="recorded at 8000 Hz"):
        streamer.run(replay.set("input.rate_hz", 5))
    assert_same_saved(tmp_path / "a", tmp_path / "b")


def test_a_clip_shorter_than_the_window_is_an_error(cube):
    with pytest.raises(streamer.UsageError, match=r"'edges'.*window is 96.*at most 50"):
        streamer.run(graph_of("spad-edges", cube), duration_s=0.05)


def test_a_lagging_live_graph_gives_fewer_outputs_that_are_the_same(cube):
    from streamer.photon.nodes import FindFlow

    ended = threading.Event()

    class Lagging(FindFlow):
        def process(self, blocks: streamer.Window[Counts]) -> Flow:
            assert ended.wait(PATIENCE_S)
            return super().process(blocks)

    @streamer.node(inline=True)
    def watch(counts: Counts) -> None:
        if counts.index == 119:
            ended.set()

    graph = graph_of("spad-flow", cube, flow__stride=22)
    every = {each.t_ns: each.flow for each in streamer.stream(graph)}
    graph.nodes["flow"].uses = Lagging
    graph.add("watch", watch, "counts", queue=200)
    some = {each.t_ns: each.flow for each in streamer.stream(graph, live=True, speed="max")}
    assert len(some) <= 2 < len(every)
    assert max(some) == max(every)
    for t_ns, flow in some.items():
        np.testing.assert_array_equal(flow, every[t_ns])
