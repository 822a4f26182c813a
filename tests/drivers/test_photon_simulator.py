import cv2
import numpy as np
import pytest

import streamer
from streamer_drivers.photon.staging import stage


def simulated(output="counts", duration_s=0.1, **settings):
    named = {
        f"input.{key}": value for key, value in ({"width": 64, "height": 32} | settings).items()
    }
    return list(
        streamer.stream(streamer.load("spad-counts", set=named), output, duration_s=duration_s)
    )


@pytest.mark.parametrize("flux", [0.0003, 0.02, 1.5])
@pytest.mark.parametrize("bits", [1, 4, 9])
def test_counts_are_binomial(flux, bits):
    blocks = simulated(scene="flat", flux=flux, dark_flux=flux / 10, bits=bits, duration_s=0.3)
    counts, planes = np.array([each.counts for each in blocks], float), blocks[0].block
    share = 1 - np.exp(-1.1 * flux)
    assert planes % (2**bits - 1) == 0
    assert counts.mean() == pytest.approx(planes * share, rel=0.03)
    assert counts.var() == pytest.approx(
        planes * share * (1 - share), rel=0.35 if flux < 0.001 else 0.03
    )
    assert abs(np.corrcoef(counts[..., 1:].ravel(), counts[..., :-1].ravel())[0, 1]) < 0.015


def test_counts_follow_the_true_flux_and_hot_pixels_stand_out():
    settings = {"scene": "shapes", "pixels_per_s": 0, "hot_pixels": 0.04, "flux": 0.005}
    (truth, *_) = simulated("input.truth", **settings)
    flux = np.mean(
        [each.counts / each.block for each in simulated(duration_s=0.5, **settings)], axis=0
    )
    hot = flux > truth.flux + 0.02
    assert hot.mean() == pytest.approx(0.04, abs=0.015)
    assert np.corrcoef(flux[~hot], truth.flux[~hot])[0, 1] > 0.99
    assert truth.edges.any()


@pytest.mark.parametrize("kind", ["translate", "rotate", "deform", "occlude"])
def test_the_true_flow_carries_one_picture_to_the_next(kind):
    scene = stage(kind, (128, 192), 1.0, seed=3)
    flow, _ = scene.truth(5.0)
    grid = np.stack(np.meshgrid(np.arange(192), np.arange(128)), axis=-1).astype(np.float32)
    before, after = (cv2.GaussianBlur(scene.brightness(t), (0, 0), 1) for t in (4.0, 6.0))
    back, forth = (
        cv2.remap(image, grid + sign * flow, None, cv2.INTER_LINEAR)
        for image, sign in ((before, -1), (after, 1))
    )
    assert np.median(np.abs(back - forth)) < np.median(np.abs(before - after)) / 5


def test_a_picture_or_a_video_can_be_the_scene(tmp_path):
    ramp = np.tile(np.linspace(20, 250, 64).astype(np.uint8), (32, 1))
    cv2.imwrite(str(tmp_path / "ramp.png"), ramp)
    video = cv2.VideoWriter(
        str(tmp_path / "ramp.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 32)
    )
    for frame in (ramp, ramp[:, ::-1]):
        video.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    video.release()
    still = simulated("input.truth", picture=tmp_path / "ramp.png", scene="translate")
    played = simulated("input.truth", picture=tmp_path / "ramp.avi", video_hz=30)
    slopes = [np.corrcoef(each.flux.ravel(), ramp.ravel())[0, 1] for each in (still[0], *played)]
    assert slopes == pytest.approx([1, 1, -1, 1], abs=0.01)
    (tmp_path / "notes.txt").write_text("no picture")
    with pytest.raises(streamer.UsageError, match="not a picture or a video"):
        simulated(picture=tmp_path / "notes.txt")
