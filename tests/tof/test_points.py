import ctypes
import json
import shutil
from ctypes import c_bool, c_void_p

import cv2
import numpy as np
import pytest

import streamer
from freenect2_library import real_library
from fusion_truth import distances_m, score
from helpers import assert_same_saved, command, saved
from streamer import UsageError
from streamer.tof import CloudMaker, Fusion, Registration
from streamer.tof.kinect2.tables import upright_intrinsics
from streamer_drivers.kinect2 import freenect2
from streamer_drivers.kinect2.color_camera import paint_at
from streamer_drivers.kinect2.scenes import SCENES

COLOR = {"input.color": True}


def first(graph, output=None):
    return next(iter(streamer.stream(graph, output, duration_s=0.01)))


def test_points_lie_on_the_scene_and_have_its_colours():
    points = first(streamer.load("kinect-points", set=COLOR))
    known, seen = np.isfinite(points.xyz[..., 2]), points.rgb.any(axis=-1)
    assert known.mean() > 0.93
    assert np.percentile(distances_m(SCENES["room"], points.xyz[known]), 95) < 0.025
    assert 0.6 < seen.mean() < known.mean()
    assert np.percentile(np.abs(points.rgb[seen] - paint_at(points.xyz[seen])), 98) < 8


def test_points_between_two_surfaces_go_and_a_slope_and_a_pole_stay():
    depth = np.tile(np.linspace(3, 5, 64, dtype=np.float32), (48, 1))
    depth[:, 20:22], depth[:, 40:], depth[:, 39] = 1.0, 1.5, 2.7
    maker = CloudMaker({"fx": 365, "fy": 365, "cx": 32, "cy": 24}, 48, 64)
    assert np.flatnonzero(np.isnan(maker.points(depth)[10, :, 2])).tolist() == [39]
    np.testing.assert_array_equal(maker.points(depth, 0)[..., 2], depth)


@pytest.fixture(scope="module")
def registered(data):
    """A real scene, real parameters, and the colour column and row that each point was given."""
    cameras = json.loads(data("kinect2/room/calibration.json").read_text())
    mirrored_mm = cv2.imread(str(data("kinect2/scenes/0000_sync_depth.png")), -1).astype("f4")
    depth = np.where(mirrored_mm, mirrored_mm / 1000, np.nan)[:, ::-1]
    xyz = CloudMaker(upright_intrinsics(cameras["ir"]), 424, 512).points(depth, 0)
    codes = np.arange(1, 1920 * 1080 + 1, dtype="<u4").reshape(1080, 1920, 1).view("u1")
    rgb = Registration(**cameras).colours(xyz, codes[..., :3])
    return cameras, mirrored_mm, codes, xyz[:, ::-1, 2], places_of(rgb[:, ::-1, ::-1])


def places_of(bgr):
    index = bgr[..., :3].astype(int) @ [1, 256, 65536] - 1
    return np.where(index >= 0, np.divmod(index, 1920), np.nan)


def test_registration_follows_the_factorys_polynomials(registered):
    cameras, _, _, z, (rows, columns) = registered
    ir, k = cameras["ir"], cameras["color"]
    v, u = np.indices(z.shape)
    a, b = 0.01 * (u - ir["cx"]), 0.01 * (v - ir["cy"])
    x, y = (
        sum(e * a ** int(n[4]) * b ** int(n[6]) for n, e in k.items() if n.startswith(axis))
        for axis in ("mx", "my")
    )
    x = x / 0.002199 + k["fx"] * k["shift_m"] * (1 / (1000 * z) - 1 / k["shift_d"]) + k["cx"]
    assert np.nanmax(np.abs([columns - x, rows - y / 0.002199 - k["cy"]])) < 0.501
    hidden = (x > 0) & (x < 1919) & (np.abs(y / 0.002199) < 539) & np.isnan(rows)
    assert 0.02 < hidden.mean() < 0.15


def test_registration_is_within_a_pixel_of_the_real_librarys(registered):
    library, (cameras, mirrored_mm, codes, _, ours) = real_library(), registered
    instance = ctypes.create_string_buffer(64)
    library.call(
        "12RegistrationC1ENS_15Freenect2Device14IrCameraParamsENS1_17ColorCameraParamsE", None,
        instance, freenect2.IrParameters(**cameras["ir"]),
        freenect2.ColorParameters(**cameras["color"]),
    )  # fmt: skip
    images = [codes, mirrored_mm, np.zeros_like(mirrored_mm), np.zeros((424, 512, 4), "u1")]
    frames = [freenect2.CFrame(None, e.shape[1::-1], 4, e.ctypes.data) for e in images]
    apply = "_ZNK12libfreenect212Registration5applyEPKNS_5FrameES3_PS1_S4_bS4_Pi"
    library.call(
        apply, None, instance, *map(ctypes.byref, frames), c_bool(True), c_void_p(), c_void_p()
    )
    theirs = places_of(images[3])
    both = np.isfinite(ours[0] + theirs[0])
    assert (np.abs(ours - theirs)[:, both].max(axis=0) <= 1).mean() > 0.999
    assert (np.isnan(ours[0]) == np.isnan(theirs[0])).mean() > 0.99


def test_a_broken_or_missing_jpeg_gives_black_points_and_the_run_goes_on(cli, data, tmp_path):
    folder = shutil.copytree(data("kinect2/room"), tmp_path / "in", copy_function=shutil.copyfile)
    jpeg = cv2.imencode(".jpg", np.full((1080, 1920, 3), (10, 120, 240), np.uint8))[1].tobytes()
    for index, content in enumerate([jpeg, jpeg[:9000], b"", None, b"\xff\xd9", jpeg], 0):
        if index:
            shutil.copyfile(folder / "000000.depth", folder / f"{index:06d}.depth")
        if content is not None:
            (folder / f"{index:06d}.JPG").write_bytes(content)
    take = tmp_path / "a.mcap"
    status, _, errors = cli(
        "run", "kinect-points", folder, "--save", tmp_path / "a", "--record", take
    )
    assert (status, "broken pictures: 3" in errors, "without a picture: 1" in errors) == (0, 1, 1)
    reds = [each["rgb"][..., 0].max() for each in saved(tmp_path / "a/points")]
    assert reds == pytest.approx([240, 0, 0, 0, 0, 240], abs=2)
    assert cli("run", "kinect-points", take, "--save", tmp_path / "b")[0] == 0
    assert_same_saved(tmp_path / "a", tmp_path / "b")


def test_a_folder_with_no_pictures_gives_points_with_no_colour(data):
    assert first(streamer.load("kinect-points", data("kinect2/room"))).arrays().keys() == {"xyz"}


def test_itof_depth_makes_points_once_it_has_intrinsics():
    graph = streamer.load("itof-points", set={"depth.camera_lens": False})
    with pytest.raises(UsageError, match="intrinsics"):
        first(graph)
    graph.set("depth.intrinsics", first(streamer.load("itof-depth"), "input.truth").intrinsics)
    xyz = first(graph).xyz
    np.testing.assert_array_equal(first(streamer.load("itof-points")).xyz, xyz)
    assert np.percentile(distances_m(SCENES["room"], xyz[np.isfinite(xyz[..., 2])]), 95) < 0.02


def test_a_mount_turns_points_into_its_parents_frame():
    graph = streamer.load("kinect-points", set={"input.mount": [1, 2, 3, 0, 90, 90]})
    graph.add("moved", "tof.to_parent", "points")
    x, y, z = first(graph).xyz[100, 300]
    moved = first(graph, "moved")
    # It looks straight down, with the top of its picture toward the left.
    assert moved.xyz[100, 300] == pytest.approx([1 + x, 2 - y, 3 - z], abs=1e-5)
    assert moved.frame_id == "base_link"


def test_two_kinects_fit_a_network_in_millimetres(cli, tmp_path):
    line = ("run", "two-kinects", "left=sim", "right=sim", "--set", "right.scene=hall")
    assert cli(*line, "--duration", 0.1, "--save", tmp_path)[0] == 0
    left, right = (saved(tmp_path / f"{side}_mm")[0] for side in ("left", "right"))
    assert 30 * (left["png"].size + right["png"].size) < 20e6
    assert right["header"]["meta"]["mount"]["pose"][1][3] == -0.2
    depth, millimetres = first(streamer.load("kinect-depth")).depth, cv2.imdecode(left["png"], -1)
    np.testing.assert_allclose(millimetres, 1000 * np.nan_to_num(depth), atol=0.501)


def test_fusion_follows_a_walk_through_the_room():
    found = score("room", 3.2, {})
    assert (found.walked_m > 0.5, found.lost) == (True, 0)
    assert found.worst_drift_m < 0.02
    assert np.percentile(found.errors_m, 95) < 0.015


def test_fusion_says_when_it_is_lost_and_finds_its_way_back():
    room = first(streamer.load("kinect-points"))
    hall = first(streamer.load("kinect-points", set={"input.scene": "hall"}))
    fusion, z = Fusion(), room.xyz[..., 2]
    assert fusion.mesh()[0].shape == (0, 3)
    views = [z * np.nan, z, z, z, hall.xyz[..., 2], z * np.nan, z]
    found = [fusion.add(each, room.intrinsics) for each in views]
    assert [each.tracking for each in found] == [False, True, True, True, False, False, True]
    assert np.abs(found[-1].pose - np.eye(4)).max() < 0.01
    assert np.percentile(distances_m(SCENES["room"], fusion.mesh()[0]), 95) < 0.025


def test_fusion_runs_in_another_process_on_compressed_depth(cli, endpoint, tmp_path):
    publish = (
        "run",
        "two-kinects",
        "sim",
        "--duration",
        0.4,
        "--publish",
        endpoint,
        "--wait-for",
        1,
    )
    with command(*publish):
        sets = (f"--set=depth.endpoint={endpoint}", "--set=depth.topic=left_mm")
        assert cli("run", "remote-fusion", *sets, "--save", tmp_path)[0] == 0
    poses, (mesh,) = saved(tmp_path / "pose"), saved(tmp_path / "mesh")
    assert np.abs(poses[11]["pose"] - SCENES["room"].pose(11 / 30)).max() < 0.015
    assert mesh["triangles"].max() == len(mesh["vertices"]) - 1 > 10_000
