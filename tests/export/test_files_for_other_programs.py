import json
import os
import subprocess
import sys

import cv2
import numpy as np
import open3d
import pytest

import streamer

POINTS = ("--graph", "kinect-points", "--set", "input.color=true", "--duration", 0.1)


@pytest.fixture(scope="module")
def clouds():
    graph = streamer.load("kinect-points", set={"input.color": True})
    return list(streamer.stream(graph, duration_s=0.1))


def test_open3d_reads_our_clouds_and_meshes(cli, clouds, tmp_path):
    assert cli("export", "sim", tmp_path / "a", "--to", "ply", *POINTS)[0] == 0
    cloud = open3d.io.read_point_cloud(tmp_path / "a/points/000002.ply")
    known = np.isfinite(clouds[2].xyz[..., 2])
    np.testing.assert_array_equal(cloud.points, clouds[2].xyz[known])
    np.testing.assert_allclose(255 * np.array(cloud.colors), clouds[2].rgb[known])
    fused = ("--graph", "kinect-fusion", "--duration", 0.1)
    assert cli("export", "sim", tmp_path / "b", "--to", "ply", *fused)[0] == 0
    mesh = open3d.io.read_triangle_mesh(tmp_path / "b/mesh/000000.ply")
    assert 20 < mesh.get_surface_area() < 45


def test_a_tum_folder_holds_registered_pairs(cli, clouds, tmp_path):
    assert cli("export", "sim", tmp_path, "--to", "tum", *POINTS)[0] == 0
    stamp, rgb, _, depth = (tmp_path / "associations.txt").read_text().splitlines()[1].split()
    assert (tmp_path / "depth.txt").read_text().splitlines()[4] == f"0.033333 {depth}"
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / rgb))[..., ::-1], clouds[1].rgb)
    metres = cv2.imread(str(tmp_path / depth), -1) / 5000
    np.testing.assert_allclose(metres, np.nan_to_num(clouds[1].xyz[..., 2]), atol=1.1e-4)
    assert (stamp, json.loads((tmp_path / "camera.json").read_text())["cx"]) == (
        "0.033333", clouds[1].intrinsics["cx"],
    )  # fmt: skip


def frames_of(path):
    capture = cv2.VideoCapture(str(path))
    frames = [capture.retrieve()[1] for _ in iter(capture.grab, False)]
    return np.array(frames), capture.get(cv2.CAP_PROP_FPS)


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".avi", ".mkv"])
def test_a_video_has_every_frame_and_every_row(cli, tmp_path, suffix):
    (tmp_path / "in").mkdir()
    pictures = (
        np.zeros((7, 33, 47, 3), np.uint8) + np.arange(7, dtype="u1")[:, None, None, None] * 30
    )
    pictures[..., 0] = 250
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(tmp_path / f"in/{index}.png"), picture)
    np.savetxt(tmp_path / "in/timestamps.txt", np.arange(7) * 1000, "%d")
    (graph := tmp_path / "a.toml").write_text(
        '[nodes.input]\nuses="frames.input"\n[topics]\na="input"'
    )
    out = tmp_path / f"a:b 100%{suffix}"
    assert cli("run", graph, tmp_path / "in", "--video", out, "--fps", 12)[0] == 0
    frames, fps = frames_of(out)
    assert (frames.shape, fps) == ((7, 34, 48, 3), 12)
    assert np.abs(frames[:, :33, :47] - pictures.astype(int)).max() <= (
        0 if suffix == ".mkv" else 10
    )
    assert cli("run", graph, tmp_path / "in", "--video", out)[0] == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--video", "a.gif"], "ends in one of"),
        (["--video", "a.mp4", "--fps", 0], "--fps"),
        (["--video", "a.mp4", "--video-topic", "dept"], "Did you mean 'depth'"),
    ],
)
def test_a_video_that_cannot_be_made_is_refused(cli, options, words):
    status, _, errors = cli("run", "kinect-depth", *options)
    assert (status, words in errors) == (2, True)


@pytest.mark.parametrize(
    ("graph", "parts"),
    [
        ("kinect-fusion", ["Mesh3D", "Transform3D"]),
        ("kinect-points", ["Points3D"]),
        ("spad-flow", ["Image"]),
        ("itof-depth", ["DepthImage"]),
    ],
)
def test_rerun_reads_what_we_send_it(cli, tmp_path, monkeypatch, graph, parts):
    monkeypatch.setenv("CI", os.environ.get("CI", "1"))
    assert cli("run", graph, "--duration", 0.1, "--rerun-file", tmp_path / "a.rrd")[0] == 0
    line = [sys.executable, "-m", "rerun", "rrd", "print", tmp_path / "a.rrd"]
    printed = subprocess.check_output(line, text=True)
    assert [each for each in parts if f"{each}:" in printed] == parts
