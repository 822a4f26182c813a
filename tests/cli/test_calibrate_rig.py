import json

import numpy as np
import pytest

import streamer
from rig_truth import misalignment_pixels
from streamer.core.errors import UsageError
from streamer.events.alignment.calibration import Calibration
from streamer.events.alignment.chessboard import Sightings, calibrate_stereo
from streamer.events.alignment.features import Matches, fit_homography
from streamer.events.alignment.files import CalibrationFile
from streamer_drivers.events.rig_geometry import rotation_of
from streamer_drivers.events.rig_setup import Rig

SIZES = ((640, 480), (800, 600))
SMALL = "--set *.width=160 --set *.height=120 --set *.frame_width=200 --set *.frame_height=150"


def calibrated(cli, method, out, *options):
    status, printed, errors = cli("calibrate", method, "sim", "--out", out, *options)
    assert status == 0, errors
    assert "fit with an error of" in printed
    return CalibrationFile(out).for_sizes(*SIZES)


def test_the_simulated_rig_is_aligned_within_half_a_pixel(cli, tmp_path):
    rig, seed = Rig(seed=101), ("--set", "*.seed=101")
    first, second = tmp_path / "stereo.json", tmp_path / "rig.json"
    stereo = calibrated(cli, "stereo", first, *seed)
    assert misalignment_pixels(stereo, rig, np.inf) < 0.5
    assert misalignment_pixels(stereo.at_distance(1.0), rig, 1.0) < 0.5
    assert np.linalg.norm(stereo.stereo.translation_m) == pytest.approx(0.03, abs=0.001)
    assert misalignment_pixels(stereo, rig, 2.0) > 5  # The parallax that the homography removes.
    both = calibrated(cli, "homography", second, "--rectification", first, *seed)
    assert misalignment_pixels(both, rig, 2.0) < 0.5
    assert json.loads(second.read_text())["report"]["inliers"] > 1000

    graph = streamer.load("event-sync", set={"*.seed": 101, "align.calibration": second})
    assert {each.image.shape for each in streamer.stream(graph, duration_s=0.1)} == {(480, 640)}


def test_a_homography_alone_aligns_the_plane(cli, tmp_path):
    options = ["--set", "*.seed=102", "--set", "*.frame_format=bayer"]
    found = calibrated(cli, "homography", tmp_path / "rig.json", *options)
    assert misalignment_pixels(found, Rig(seed=102), 2.0) < 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stereo", "Name a recording"),
        ("stereo sim --corners 9", "--corners takes"),
        ("stereo sim --square-m 0", "--square-m"),
        ("stereo sim --duration 1", "Record for longer"),
        (f"stereo sim --duration 1 --set *.scene=plane {SMALL}", "give --corners"),
        (f"homography sim --duration 0.2 {SMALL}", "Nothing matched"),
        (f"homography sim --set *.pixels_per_s=0 {SMALL}", "Nothing matched"),
        (f"homography sim --set frames.seed=9 {SMALL}", "agree on a homography"),
        ("homography sim --rectification missing.json", "Cannot read missing.json"),
    ],
)
def test_unusable_input_is_refused_and_nothing_is_written(cli, tmp_path, arguments, message):
    status, _, errors = cli("calibrate", *arguments.split(), "--out", tmp_path / "rig.json")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in " ".join(errors.split())


@pytest.mark.parametrize("method", ["stereo", "homography"])
def test_a_calibration_is_not_overwritten_unasked(cli, tmp_path, method):
    (out := tmp_path / "rig.json").write_text("mine")
    status, _, errors = cli("calibrate", method, "sim", "--out", out)
    assert (status, out.read_text()) == (2, "mine")
    assert "--overwrite" in errors


def sightings(tilts):
    """Of a 9×6 board in 20 places, which tilts by up to this much about x and y."""
    stereo, random = Rig().true_calibration().stereo, np.random.default_rng(0)
    board = np.pad(0.04 * (np.mgrid[:9, :6].T.reshape(-1, 2) - [4, 2.5]), [(0, 0), (0, 1)])
    views = []
    for _ in range(20):
        turn = rotation_of(random.uniform(-1, 1, 3) * [*tilts, 0])
        near = board @ turn.T + random.uniform([-0.2, -0.15, 0.8], [0.2, 0.15, 1.1])
        other = near @ stereo.rotation.T + stereo.translation_m
        pairs = ((stereo.events, near), (stereo.frames, other))
        views.append([lens.pixels(points[:, :2] / points[:, 2:]) for lens, points in pairs])
    noisy = random.normal(views, 0.1).astype(np.float32)
    return Sightings(*SIZES, noisy[:, 0], noisy[:, 1])


@pytest.mark.parametrize("tilts", [(0, 0), (0.5, 0)])
def test_a_board_that_does_not_tilt_both_ways_is_refused(tilts):
    with pytest.raises(UsageError, match="Tilt it"):
        calibrate_stereo(sightings(tilts), (9, 6), 0.04)


def test_a_view_of_the_boards_ghost_is_rejected():
    seen = sightings((0.5, 0.5))
    seen.events[3] = seen.events[0]
    calibration, report = calibrate_stereo(seen, (9, 6), 0.04)
    assert (report.views, report.views_rejected) == (19, 1)
    assert misalignment_pixels(calibration.at_distance(1.0), Rig(), 1.0) < 0.5


def test_matches_along_one_line_are_refused():
    points = np.random.default_rng(0).uniform([0, 200], [640, 210], (200, 2))
    start = Calibration(*SIZES, homography=np.eye(3))
    with pytest.raises(UsageError, match="span only 2%"):
        fit_homography(Matches(start, points, points + 3, 5))
