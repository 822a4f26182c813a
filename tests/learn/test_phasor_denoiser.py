import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

from itof_scenes import real_scene
from itof_taps import wrapped
from streamer import UsageError
from streamer.learn.training import Schedule
from streamer.tof import ItofDecoder, Taps
from streamer.tof.itof.comparison import held_out_errors_m
from streamer.tof.itof.noise2noise import train_denoiser
from streamer.tof.itof.still_scene import StillScene

DEGREES = [0, 90, 180, 270]
FREQUENCY = ("--set", "input.frequency_hz=3e7")


def still(taps):
    return StillScene(Taps(each, [3e7] * 4, DEGREES) for each in taps)


@pytest.fixture(scope="module")
def scene(data):
    return real_scene(data("kinect2/scenes/0025_depth.png"), 30e6, 1.0)


@pytest.fixture(scope="module")
def model(scene, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    path.write_bytes(train_denoiser(still(scene.taps(7, 12, seed=0)), Schedule(steps=1000)))
    return path


def error_db(scene, denoise, moved=lambda image: image):
    (taps,) = scene.taps(7, 1, seed=50)
    phase = ItofDecoder(denoise=denoise, min_snr=0).decode(moved(taps), 3e7).phase
    return scene.error_db(np.nan_to_num(moved(phase)))


def test_a_little_training_beats_the_filter_with_the_scene_upside_down(scene, model):
    def turned(image):
        return image[..., ::-1, ::-1]

    assert error_db(scene, model, turned) < error_db(scene, "filter", turned) - 0.15


def test_the_held_out_errors_are_the_true_ones_without_the_truth(scene, model):
    taps = scene.taps(7, 20, seed=7)
    views = still(taps)
    estimates, at = held_out_errors_m(views, model), views.usable()
    for name, denoise in {"raw": "none", "filter": "filter", "learned": model}.items():
        phase = ItofDecoder(denoise=denoise, min_snr=0).decode(taps[6], 3e7).phase
        true_m = np.sqrt(np.nanmean(wrapped(phase - scene.phase)[at] ** 2)) * views.metres_per_rad
        assert estimates[name] == pytest.approx(true_m[0], rel=0.1)


def test_the_network_is_indifferent_to_range_and_gain_and_takes_any_size(scene, model):
    taps = scene.taps(7, 1, seed=1)[0, :, :101, 200:335].astype(np.float32) + 0.25
    taps[0, 50, 50] = np.nan
    decoder = ItofDecoder(denoise=model, min_snr=0)
    first, second = decoder.decode(taps, 3e7), decoder.decode(3 * taps, 3e7, np.add(DEGREES, 50))
    assert np.nanpercentile(np.abs(wrapped(second.phase - first.phase - np.radians(50))), 99) < 2e-3
    assert np.argwhere(np.isnan(first.depth)).tolist() == [[50, 50]]


def test_a_model_runs_without_torch_and_names_no_folder(model):
    script = (
        "import sys, streamer; sys.modules['torch'] = sys.modules['onnx'] = None;"
        f"g = streamer.load('itof-depth', set={{'depth.denoise': r'{model}'}});"
        "(frame,) = streamer.stream(g, duration_s=0.01); assert 2 < frame.depth[240, 320] < 5"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert b".py" not in model.read_bytes()


def test_a_model_of_another_kind_or_version_is_refused(model, tmp_path):
    other = tmp_path / "other.onnx"
    for header, words in [
        ({"streamer": '{"kind": "photon-video", "version": 1}'}, "is a model for photon-video"),
        ({"streamer": '{"kind": "phasor-denoiser", "version": 9}'}, "format 9"),
        ({}, "not a model from"),
    ]:
        onnx.helper.set_model_props(changed := onnx.load(model), header)
        onnx.save(changed, other)
        with pytest.raises(UsageError, match=words):
            ItofDecoder(denoise=other)
    other.write_bytes(model.read_bytes()[:999])
    with pytest.raises(UsageError, match="not a model from"):
        ItofDecoder(denoise=other)
    with pytest.raises(UsageError, match="filter, none or a model"):
        ItofDecoder(denoise="filtre")


def test_drift_is_measured_and_removed(scene):
    drifts, taps, phase = np.linspace(-0.1, 0.1, 8), [], scene.phase
    for seed, drift in enumerate(drifts):
        taps.append(type(scene)(**vars(scene) | {"phase": phase + drift}).taps(20, 1, seed)[0])
    views = still(taps)
    np.testing.assert_allclose(np.angle(views.drift[:, 0]), drifts, atol=0.002)
    assert abs(np.angle(np.nansum(views.views[0] * views.views[-1].conj()))) < 0.002
    views.check_still()


@pytest.mark.parametrize("snr_db", [7, 20])
def test_train_refuses_a_moving_scene_and_too_few_cycles(cli, scene, tmp_path, snr_db):
    taps, path = scene.taps(snr_db, 10, seed=0), tmp_path / "a.npy"
    moving = [np.roll(each, n // 2, axis=-1) for n, each in enumerate(taps)]
    for cycles, words in [(moving, "is moving"), (taps[:3], "The input has 3"), (0 * taps, "dim")]:
        np.save(path, cycles)
        status, _, errors = cli(
            "train", "phasor-denoiser", path, *FREQUENCY, "--out", tmp_path / "m"
        )
        assert (status, words in errors) == (2, True), errors
    assert not (tmp_path / "m").exists()


def test_train_writes_a_model_and_says_which_is_better(cli, tmp_path):
    small = ("--set", "input.width=50", "--set", "input.height=40")
    two = ("--set", "input.frequency_hz=[2e7,3e7]")
    out = tmp_path / "m.onnx"
    status, output, errors = cli(
        "train", "phasor-denoiser", "sim", *small, *two, "--out", out, "--minutes", 0.01
    )
    assert (status, "Training: " in errors) == (0, True)
    mm = {line.split()[0]: float(line.split()[1]) for line in output.splitlines()[1:4]}
    assert mm["raw"] > mm["filter"]
    assert mm["filter"] == mm["learned"] or ("filter is better" in output) == (
        mm["filter"] < mm["learned"]
    )
    assert cli("train", "phasor-denoiser", "sim", "--out", out)[0] == 2


def test_the_report_is_one_page_with_every_method_and_its_name_as_text(cli, scene, model, tmp_path):
    np.save(path := tmp_path / "<b>&.npy", scene.taps(7, 8, seed=0))
    out = tmp_path / "r.html"
    assert cli("report", "itof", path, *FREQUENCY, "--model", model, "--out", out)[0] == 0
    page = out.read_text()
    assert "&lt;b&gt;&amp;.npy" in page
    assert page.count('src="data:image/png') == page.count("src=") == 4
    assert page.count("<th>raw</th><th>mean of 2</th><th>filter</th><th>learned</th>") == 4
    with_mean, with_one = re.search(
        r"without drift</td>(?:<td>.*?){4}(.*?)</td><td>(.*?)<", page
    ).groups()
    assert (float(with_mean), float(with_one)) == pytest.approx((0, 0.71), abs=0.04)
