import numpy as np
import pytest

import streamer
from streamer.cli import call
from streamer.tof import ItofCalibration

CAMERA = {"width": 160, "height": 120, "squareness": 1, "phase_offset_rad": 0.8}
WALLS = [(0.5, 24), (0.9, 38), (1.4, 30), (2.0, 45), (2.7, 27), (3.3, 35), (4.2, 41)]


def wall(distance_m, temperature_c, frequency_hz=20e6, **depth):
    given = CAMERA | {"scene": "wall", "distance_m": distance_m, "start_c": temperature_c}
    given |= {"seed": round(100 * distance_m), "frequency_hz": frequency_hz}
    settings = {f"input.{k}": v for k, v in given.items()}
    return streamer.load("itof-depth", set=settings | {f"depth.{k}": v for k, v in depth.items()})


def recorded(folder, frequency_hz=20e6):
    for distance_m, temperature_c in WALLS:
        graph = wall(distance_m, temperature_c, frequency_hz)
        streamer.run(graph, record=folder / f"{distance_m}.mcap", duration_s=0.7)
    return [f"{distance_m}={folder}/{distance_m}.mcap" for distance_m, _ in WALLS]


@pytest.fixture(scope="module")
def walls(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("walls"))


@pytest.fixture(scope="module")
def calibration(walls, tmp_path_factory):
    out = tmp_path_factory.mktemp("calibration") / "camera.npz"
    assert call(["calibrate", "itof", *walls, "--out", str(out)]) == 0
    return out


def worst_bias_m(calibration, frequency_hz=20e6):
    """Over unseen distances and temperatures, in each twelfth of the image."""
    worst = 0
    for distance_m, temperature_c in zip(
        np.arange(0.4, 5.7, 0.31), np.linspace(20, 50, 18), strict=True
    ):
        graph = wall(distance_m, temperature_c, frequency_hz, calibration=calibration)
        depth = np.mean([frame.depth for frame in streamer.stream(graph, duration_s=0.1)], axis=0)
        worst = max(worst, np.abs(depth.reshape(3, 40, 4, 40).mean(axis=(1, 3)) - distance_m).max())
    return worst


def test_a_calibrated_wall_is_flat_to_3_mm_across_range_and_temperature(calibration):
    assert worst_bias_m(calibration) < 0.003
    found = ItofCalibration.load(calibration)
    assert found.intrinsics["fx"] == pytest.approx(80 / np.tan(np.radians(33)), rel=0.003)
    assert found.drift_rad_per_c == pytest.approx([0.004], rel=0.02)


def test_two_frequencies_are_calibrated_together(cli, tmp_path):
    walls = recorded(tmp_path, [60e6, 80e6])
    assert cli("calibrate", "itof", *walls, "--out", tmp_path / "c.npz")[0] == 0
    assert worst_bias_m(tmp_path / "c.npz", [60e6, 80e6]) < 0.003


def test_walls_that_cannot_calibrate_get_a_message_and_no_file(cli, walls, tmp_path):
    for arguments, words in [
        (walls[:3], "4 distances or more"),
        ([*walls[:-1], "3.9" + walls[-1][3:]], "that at 3.9 m least"),
        ([*walls, "--set", "input.tap_degrees=[0,-90,180,90]"], "change the signs"),
        (["wall.mcap"], "METRES=RECORDING"),
        ([f"{2 + n / 100}=sim" for n in range(4)], "leave much of that unseen"),
    ]:
        status, _, errors = cli("calibrate", "itof", *arguments, "--out", tmp_path / "c.npz")
        assert (status, words in errors) == (2, True), errors
    assert not (tmp_path / "c.npz").exists()


def test_a_calibration_that_does_not_suit_the_input_is_refused(calibration, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1, 4, 120, 160)))
    (tmp_path / "cut.npz").write_bytes(calibration.read_bytes()[:5000])
    no_temperature = {"input.frequency_hz": 2e7, "depth.calibration": calibration}
    for graph, words in [
        (wall(1, 25, 30e6, calibration=calibration), "is for 160×120 pixels at"),
        (wall(1, 25, calibration=tmp_path / "cut.npz"), "not a whole file"),
        (wall(1, 25, calibration=tmp_path / "a.npy"), "not a whole file"),
        (streamer.load("itof-depth", tmp_path / "a.npy", set=no_temperature), "temperature_c="),
    ]:
        with pytest.raises(streamer.UsageError, match=words):
            streamer.run(graph, duration_s=0.1)
