"""Fuses a simulated walk, and scores it against the simulator's scene.

usage: fusion_truth.py    prints the tables of docs/points-and-fusion.md
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

import streamer
from streamer.tof.kinect2.sensor import HEIGHT, TYPICAL_INTRINSICS, WIDTH
from streamer.tof.kinect2.tables import upright_intrinsics
from streamer.tof.lens import pixel_rays
from streamer_drivers.kinect2.renderer import view
from streamer_drivers.kinect2.scenes import SCENES

METHODS = ("standard", "kde", "pooled")
_COVERED_M = 0.06


class Score(NamedTuple):
    walked_m: float
    worst_drift_m: float
    errors_m: np.ndarray
    """Of each vertex, from the nearest true surface."""
    covered: float
    """The share of the surface in the first view that is near the mesh."""
    frames_per_s: float
    lost: int


def distances_m(scene, points):
    nearest = np.full(len(points), np.inf)
    for box in scene.boxes:
        beyond = np.maximum(box[:3] - points, points - box[3:6])
        signed = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(None, 0)
        nearest = np.minimum(nearest, np.abs(signed))
    for *centre, radius, _ in scene.spheres:
        nearest = np.minimum(nearest, np.abs(np.linalg.norm(points - centre, axis=1) - radius))
    return nearest


def score(scene, seconds, settings):
    with tempfile.TemporaryDirectory() as folder:
        take = Path(folder, "take.mcap")
        streamer.run(
            streamer.load("kinect-depth", set={"input.scene": scene}),
            record=take,
            duration_s=seconds,
        )
        graph = streamer.load("kinect-fusion", take, set=settings)
        statistics = streamer.run(graph, save=Path(folder, "out"))
        poses = [np.load(each)["pose"] for each in sorted(Path(folder, "out/pose").glob("*.npz"))]
        vertices = np.load(max(Path(folder, "out/mesh").glob("*.npz")))["vertices"]
    true = np.array([SCENES[scene].pose(index / 30)[:3, 3] for index in range(len(poses))])
    rays = pixel_rays(upright_intrinsics(TYPICAL_INTRINSICS), HEIGHT, WIDTH)
    z, _ = view(SCENES[scene], np.eye(4), rays)
    seen = np.dstack([*(rays * z), z])[::3, ::3].reshape(-1, 3)
    # By area, so that the far end, which has few pixels, counts for what it is.
    cells = seen[np.unique(np.floor(seen / _COVERED_M / 2), axis=0, return_index=True)[1]]
    return Score(
        np.linalg.norm(np.diff(true, axis=0), axis=1).sum(),
        np.linalg.norm(np.array(poses)[:, :3, 3] - true, axis=1).max(),
        distances_m(SCENES[scene], vertices),
        np.mean(KDTree(vertices).query(cells)[0] < _COVERED_M),
        len(poses) / statistics.elapsed_s,
        statistics.node("pose").counts.get("frames_not_tracked", 0),
    )


if __name__ == "__main__":
    print("walked, worst drift, mesh error (median, 95 %, 99 %), covered, frames/s, frames lost")
    for scene, seconds, method in [("room", 3.2, "kde"), *(("hall", 2, e) for e in METHODS)]:
        far = {"pose.max_m": 18, "pose.voxel_m": 0.04} if scene == "hall" else {}
        found = score(scene, seconds, far | {"depth.method": method})
        errors = ", ".join(f"{1e3 * e:.0f}" for e in np.percentile(found.errors_m, [50, 95, 99]))
        print(
            f"| {scene} | {method} | {found.walked_m:.2f} m | {1e3 * found.worst_drift_m:.0f} mm | "
            f"{errors} mm | {found.covered:.0%} | {found.frames_per_s:.0f} | {found.lost} |"
        )
