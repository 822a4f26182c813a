import numpy as np
import pytest

import streamer
from helpers import saved
from score_photon_video import average, clip, scores, tuned_gaussian
from streamer import UsageError
from streamer.learn.model import bundled_model
from streamer.photon import VideoReconstructor
from streamer.photon.video import planes as at
from streamer.photon.video.aligning import Aligner


@pytest.fixture(scope="module")
def learned():
    return VideoReconstructor()


def test_aligned_means_match_their_twin():
    counts, _ = clip(1, 1, 7)
    counts = counts[8:39, :70, :90]
    planes = Aligner()(counts, 7)
    assert np.abs(planes[at.FLOW]).max() > 0.3
    y, x = np.indices(counts.shape[1:])
    since = np.arange(-15, 16, dtype=np.float32)[:, None, None]
    u, v = (
        np.rint(e + flow * since).astype(int)
        for e, flow in zip((x, y), planes[at.FLOW], strict=True)
    )
    inside = (u >= 0) & (u < 90) & (v >= 0) & (v < 70)
    taken = np.where(inside, counts[np.arange(31)[:, None, None], v % 70, u % 90] / 7, np.nan)
    filled = np.where(inside, taken, np.nanmean(taken, axis=0))
    groups = [each.mean(axis=0) for each in np.split(filled, at.group_ends(31)[1:-1])]
    assert np.isclose(planes[at.ALIGNED], groups, atol=1e-5).mean() > 0.98  # Some are repaired.
    np.testing.assert_allclose(planes[at.COVERAGE], inside.mean(axis=0), atol=0.04)
    np.testing.assert_allclose(planes[at.UNREPAIRED], counts.mean(axis=0) / 7, atol=1e-6)


@pytest.mark.parametrize("bits", [1, 2, 3, 4])
def test_moving_video_is_2_db_over_a_tuned_gaussian_and_above_merging(learned, bits):
    planes, gains = 2**bits - 1, []
    for seed, speed in [(20, 1), (21, 1), (22, 0.5)]:
        counts, truth = clip(seed, speed, planes)
        others = [tuned_gaussian(counts, planes, truth)]
        others.append(VideoReconstructor(method="merge").reconstruct(counts, planes))
        ours = scores(learned.reconstruct(counts, planes), truth)[0]
        gains.append([ours - scores(each, truth)[0] for each in others])
    assert (np.mean(gains, axis=0) > [2, 0]).all()


@pytest.mark.parametrize("planes", [1, 15, 97])
def test_a_still_scene_is_no_worse_than_its_average_and_has_its_light(learned, planes):
    counts, truth = clip(23, 0, planes)
    image = learned.reconstruct(counts, planes)
    assert scores(image, truth)[0] > scores(average(counts, planes), truth)[0]
    assert image.mean() == pytest.approx(truth.mean(), rel=0.02)


def test_hot_pixels_cost_little(learned):
    clean, hot = (clip(24, 0.5, 3, share) for share in (0, 0.04))
    assert (
        scores(learned.reconstruct(hot[0], 3), hot[1])[0]
        > scores(learned.reconstruct(clean[0], 3), clean[1])[0] - 1
    )


@pytest.mark.parametrize("method", ["learned", "merge"])
@pytest.mark.parametrize("shape", [(7, 1, 1), (8, 5, 40), (47, 37, 53)])
def test_any_size_works_in_the_dark_and_in_full_light(method, shape):
    video = VideoReconstructor(method=method)
    dark, full = (video.reconstruct(np.full(shape, each), 3) for each in (0, 3))
    assert dark.shape == shape[1:]
    assert 0 <= dark.min() <= dark.max() < 0.01
    assert 2.5 < full.min() <= full.max() < 6
    with pytest.raises(UsageError, match="7 blocks or more"):
        video.reconstruct(np.zeros((6, 9, 9), int), 3)


def test_the_graph_gives_flux_stamped_at_its_windows_centre():
    camera = {"rate_hz": 1000, "bits": 3, "flux": 0.2, "truth_hz": 1000, "width": 128, "height": 96}
    graph = streamer.load("spad-video", set={f"input.{k}": v for k, v in camera.items()})
    truths = {e.t_ns: e.flux for e in streamer.stream(graph, "input.truth", duration_s=0.08)}
    images = list(streamer.stream(graph, duration_s=0.08))
    assert [each.t_ns for each in images] == [23_000_000, 55_000_000]
    errors = {t: np.abs(images[1].image - flux).mean() for t, flux in truths.items()}
    assert (min(errors, key=errors.get), errors[55_000_000] < 0.025) == (55_000_000, True)


@pytest.mark.parametrize("targets", ["split", "long"])
def test_training_on_a_recording_gives_a_model_that_runs(cli, tmp_path, targets):
    camera = ["rate_hz=1000", "bits=2", "flux=0.3", "width=64", "height=48", "pixels_per_s=3"]
    sets, out = [f"--set=input.{each}" for each in camera], tmp_path / "m.onnx"
    train = ("train", "photon-video", "sim", *sets, "--targets", targets, "--out", out)
    status, _, errors = cli(*train, "--duration", 0.05)
    assert (status, "The input has 50 " in errors) == (2, True)
    status, output, _ = cli(*train, "--minutes", 0.01)
    assert (status, "held-out" in output) == (0, True)
    for name, model in [("ours", bundled_model("photon-video")), ("tuned", out)]:
        run = ("run", "spad-video", *sets, f"--set=video.model={model}", "--duration", 0.05)
        assert cli(*run, "--save", tmp_path / name)[0] == 0
    ours, tuned = (saved(tmp_path / name / "video")[0]["image"] for name in ("ours", "tuned"))
    assert 0 < np.abs(ours - tuned).mean() < 0.02


def test_the_bundled_models_are_small_and_not_interchangeable():
    assert (
        max(bundled_model(e).stat().st_size for e in ("photon-video", "event-interpolator")) < 2e6
    )
    with pytest.raises(UsageError, match="is a model for event-interpolator"):
        VideoReconstructor(model=bundled_model("event-interpolator"))
