import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from rig_truth import same_points
from streamer.core.errors import UsageError
from streamer.events.alignment.calibration import Calibration
from streamer.events.alignment.files import CalibrationFile, write_calibration
from streamer.events.alignment.lens import Lens, inside
from streamer.events.alignment.node import Align
from streamer.events.alignment.warps import FrameWarp
from streamer.events.frames import Synced
from streamer_drivers.events.rig_setup import Rig

RIG = Rig(width=160, height=120, frame_width=240, frame_height=180, seed=2)
TRUTH = RIG.true_calibration()
SIZES = (TRUTH.event_size, TRUTH.frame_size)


def synced(image=None, count=5000, bayer=None):
    random = np.random.default_rng(0)
    x, y, p = (random.integers(0, n, count).astype("u2") for n in (162, 122, 2))
    image = np.zeros((180, 240), np.uint8) if image is None else image
    events = (np.arange(count), x, y, p.astype("u1"))
    return Synced(
        image, np.array([3000, 5000]), *events, count * 3 // 5, False, 0, 0, 160, 120, bayer, ""
    )


def opened(**parameters):
    node = Align(**parameters)
    node.open()
    return node


@pytest.fixture
def rig_json(tmp_path):
    write_calibration(tmp_path / "rig.json", TRUTH, {})
    return tmp_path / "rig.json"


def assert_true(calibration):
    events, frames = same_points(RIG, 2.0)
    assert np.allclose(calibration.events_to_grid(events), TRUTH.events_to_grid(events))
    assert np.allclose(calibration.frames_to_grid(frames), TRUTH.frames_to_grid(frames))


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("radtan", [-0.2, 0.05, 1e-3, -2e-3, 0.01, 0.02, -0.01, 0.03]),
        ("equidistant", [0.1, -0.02, 0.01, 0.003]),
    ],
)
def test_lenses_project_as_opencv_does(model, distortion):
    lens = Lens(TRUTH.stereo.events.matrix, np.array(distortion), model)
    rays = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2))
    project = cv2.projectPoints if model == "radtan" else cv2.fisheye.projectPoints
    points = np.column_stack([rays, np.ones(50)])[:, None]
    expected = project(points, np.zeros(3), np.zeros(3), lens.matrix, lens.distortion)[0][:, 0]
    assert np.allclose(lens.pixels(rays), expected)
    assert np.allclose(lens.rays(expected), rays, atol=1e-5)


@pytest.mark.parametrize(
    ("baseline_m", "across"), [([-0.05, 0.002, 0.003], 1), ([0.002, 0.05, 0.003], 0)]
)
def test_rectified_parallax_runs_along_one_axis(baseline_m, across):
    stereo = replace(TRUTH.stereo, translation_m=np.array(baseline_m))
    calibration = replace(TRUTH, stereo=stereo)
    points = np.random.default_rng(0).uniform([-0.3, -0.2, 0.8], [0.3, 0.2, 3], (50, 3))
    moved = points @ stereo.rotation.T + stereo.translation_m
    events = stereo.events.pixels(points[:, :2] / points[:, 2:])
    frames = stereo.frames.pixels(moved[:, :2] / moved[:, 2:])
    parallax = np.abs(calibration.events_to_grid(events) - calibration.frames_to_grid(frames))
    assert parallax[:, across].max() < 1e-3 < parallax[:, 1 - across].min()
    assert np.abs(calibration.events_to_grid(events) - events).max() < 8


def test_without_a_calibration_nothing_changes():
    message = synced(bayer="RGGB")
    assert opened().process(message) is message


@pytest.mark.parametrize("count", [0, 5000])
def test_events_move_to_the_nearest_pixel_or_are_counted(rig_json, count):
    node, before = opened(calibration=rig_json), synced(count=count)
    after = node.process(before)
    everywhere = np.mgrid[:162, :122].reshape(2, -1).T.astype(float)
    places = TRUTH.events_to_grid(everywhere).reshape(162, 122, 2)[before.x, before.y]
    kept = inside(places, (160, 120)) & (before.x < 160) & (before.y < 120)
    assert np.array_equal(np.column_stack([after.x, after.y]), np.rint(places[kept]))
    assert np.array_equal(after.t, before.t[kept])
    assert np.array_equal(after.p, before.p[kept])
    assert after.first_during == (after.t < 3000).sum()
    assert node.counts["events_outside_the_grid"] == (~kept).sum() >= count // 50


@pytest.mark.parametrize("frame_size", [(240, 180), (483, 363)])
def test_a_warped_frame_shows_what_the_event_camera_would(frame_size):
    rig = Rig(
        scene="plane", width=160, height=120, frame_width=frame_size[0], frame_height=frame_size[1]
    )
    calibration = rig.true_calibration().at_distance(rig.distance_m)
    events, frame = np.empty((120, 160), "f4"), np.empty(frame_size[::-1], "f4")
    rig.view("events").render(0.1, events)
    rig.view("frames").render(0.1, frame)
    pixels = np.mgrid[15:145, 15:105].reshape(2, -1).T
    places = calibration.events_to_grid(pixels.astype(float))[None].astype("f4")
    warped = cv2.remap(FrameWarp(calibration)(frame), places, None, cv2.INTER_LINEAR)
    assert np.abs(warped - events[pixels[:, 1], pixels[:, 0]]).mean() < 0.02


@pytest.mark.parametrize("bayer", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_a_mosaic_comes_out_as_rgb_of_its_own_depth(rig_json, bayer):
    tile = np.array([{"R": 4000, "G": 2000, "B": 500}[each] for each in bayer], "u2").reshape(2, 2)
    after = opened(calibration=rig_json).process(synced(np.tile(tile, (90, 120)), bayer=bayer))
    assert (after.image.shape, after.image.dtype, after.bayer) == ((120, 160, 3), "u2", None)
    assert after.image[60, 80].tolist() == [4000, 2000, 500]


def test_a_homography_alone_leaves_events_and_blackens_what_the_frame_missed(tmp_path):
    shift = np.array([[1.0, 0, 10], [0, 1, 0], [0, 0, 1]])
    write_calibration(tmp_path / "h.json", Calibration(*SIZES, homography=shift), {})
    before = synced(np.random.default_rng(0).integers(1, 255, (180, 240), np.uint8))
    after = opened(calibration=tmp_path / "h.json").process(before)
    assert after.x is before.x
    assert np.array_equal(after.image, np.pad(before.image[:120, :150], [(0, 0), (10, 0)]))
    with pytest.raises(UsageError, match="needs a stereo calibration"):
        opened(calibration=tmp_path / "h.json", distance_m=2)


def test_a_calibration_for_other_sizes_is_refused(rig_json):
    with pytest.raises(UsageError, match=r"240×180 frames, but the input has .* 100×50 frames"):
        opened(calibration=rig_json).process(synced(np.zeros((50, 100), np.uint8)))


def camchain(stereo, sizes):
    pose = np.vstack([np.column_stack([stereo.rotation, stereo.translation_m]), [0, 0, 0, 1]])
    text = ""
    for n, lens in enumerate([stereo.events, stereo.frames]):
        text += f"cam{n}:\n"
        if n:
            text += "  T_cn_cnm1:\n" + "".join(f"  - {row}\n" for row in pose.tolist())
        intrinsics = lens.matrix.ravel()[[0, 4, 2, 5]].tolist()
        text += (
            f"  camera_model: pinhole\n  distortion_coeffs: {lens.distortion.tolist()}\n"
            f"  distortion_model: radtan\n  intrinsics: {intrinsics}\n"
            f"  resolution: {list(sizes[n])}\n  rostopic: /cam{n}/image_raw\n"
        )
    return text


def write_opencv(path, stereo, names="M1 D1 M2 D2 R T"):
    values = [stereo.events.matrix, stereo.events.distortion[None], stereo.frames.matrix]
    values += [stereo.frames.distortion[None], stereo.rotation, stereo.translation_m[:, None]]
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in zip(names.split(), values, strict=True):
        if name != "-":
            storage.write(name, value)
    storage.release()


@pytest.mark.parametrize("events_first", [True, False])
@pytest.mark.parametrize("name", ["camchain.yaml", "opencv.yml", "opencv.xml"])
def test_other_programs_files_are_read_with_either_camera_first(tmp_path, name, events_first):
    path, stereo = tmp_path / name, TRUTH.stereo if events_first else TRUTH.stereo.swapped()
    if name == "camchain.yaml":
        path.write_text(camchain(stereo, SIZES if events_first else SIZES[::-1]))
    else:
        write_opencv(path, stereo)
    assert_true(CalibrationFile(path).for_sizes(*SIZES))
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert_true(CalibrationFile(path).for_sizes(*SIZES))
    with pytest.raises(UsageError, match="the input has 640×480 events"):
        CalibrationFile(path).for_sizes((640, 480), SIZES[1])


def test_opencvs_pose_is_found_in_the_file_beside(tmp_path):
    write_opencv(tmp_path / "intrinsics.yml", TRUTH.stereo, "K1 D1 K2 D2 - -")
    with pytest.raises(UsageError, match="lacks 'R'"):
        CalibrationFile(tmp_path / "intrinsics.yml")
    write_opencv(tmp_path / "extrinsics.yml", TRUTH.stereo, "- - - - R T")
    assert_true(CalibrationFile(tmp_path / "intrinsics.yml").for_sizes(*SIZES))


def test_cameras_of_one_size_must_be_told_apart(tmp_path):
    path, sizes = tmp_path / "camchain.yaml", [SIZES[0]] * 2
    path.write_text(camchain(TRUTH.stereo.swapped(), sizes))
    with pytest.raises(UsageError, match=r"align.cameras=\[1,0\]"):
        CalibrationFile(path).for_sizes(*sizes)
    assert_true(CalibrationFile(path, (1, 0)).for_sizes(*sizes))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"stereo": None}, "neither"),
        ({"homography": [[0] * 3] * 3}, "no inverse"),
        ({"homography": [1, 2]}, "'homography' is not 3×3 numbers"),
        ({"homography": [float("nan")] * 9}, "finite"),
        ({"event_size": [0, 5]}, "not a width and a height"),
    ],
)
def test_a_damaged_rig_file_is_refused(rig_json, change, message):
    rig_json.write_text(json.dumps(json.loads(rig_json.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        opened(calibration=rig_json)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no format that we know"),
        ("{", "line 1"),
        ("cam0: {camera_model: pinhole}", "one camera"),
        (camchain(TRUTH.stereo, SIZES).replace("pinhole", "omni"), "'omni' is not pinhole"),
        (camchain(TRUTH.stereo, SIZES).replace("radtan", "fov"), "'fov' is not radtan"),
        ("<?xml version='1.0'?>\n<opencv_storage><M1>", "no element found"),
    ],
    ids=range(6),
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "rig").write_text(text)
    with pytest.raises(UsageError, match=message):
        opened(calibration=tmp_path / "rig")
