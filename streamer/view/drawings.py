"""Pictures of the messages that are not images."""

import cv2
import numpy as np

from streamer.events.messages import Triggers
from streamer.tof.messages import Mesh, Pose
from streamer.view.colours import BRIGHTER, DARKER

_HEIGHT, _WIDTH = 360, 480
_INK, _GRID = (220, 220, 220), (60, 60, 60)
_MOST_TRIANGLES = 600_000


def _blank(height: int = _HEIGHT) -> np.ndarray:
    return np.full((height, _WIDTH, 3), 24, np.uint8)


def _write(picture: np.ndarray, text: str, place: tuple[int, int]) -> None:
    cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, _INK, 1, cv2.LINE_AA)


def path_from_above(positions: np.ndarray, pose: Pose) -> np.ndarray:
    """The first camera is in the middle, and looks up the picture."""
    picture, middle = _blank(), np.array([_WIDTH, _HEIGHT]) / 2
    reach_m = 2.0 ** np.ceil(np.log2(max(np.abs(positions).max() * 1.2, 0.5)))
    scale = np.array([1, -1]) * _HEIGHT / 2 / reach_m
    picture[_HEIGHT // 2], picture[:, _WIDTH // 2] = _GRID, _GRID
    places = (middle + positions[:, ::2] * scale).astype(np.int32)
    cv2.polylines(picture, [places], False, DARKER, 2, cv2.LINE_AA)
    view = (pose.pose[:3, :3] @ [[-0.6, 0, 0.6], [0, 0, 0], [1, 0, 1]])[::2].T * [30, -30]
    colour = BRIGHTER if pose.tracking else (60, 60, 255)
    cv2.polylines(picture, [(places[-1] + view).astype(np.int32)], True, colour, 2, cv2.LINE_AA)
    _write(picture, f"from above, {2 * reach_m:g} m from top to bottom", (8, 20))
    _write(picture, "tracking" if pose.tracking else "tracking lost", (8, _HEIGHT - 10))
    return picture


def shaded(mesh: Mesh) -> np.ndarray:
    """From a little behind the first camera, with a dot for each triangle."""
    picture = _blank()
    corners = mesh.vertices[mesh.triangles[:: 1 + len(mesh.triangles) // _MOST_TRIANGLES]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    light = np.abs(normals @ [0.3, 0.5, 0.8]) / (np.linalg.norm(normals, axis=1) + 1e-12)
    x, y, z = (corners.mean(axis=1) + np.array([0, 0.2, 1.0])).T
    u, v = (
        middle + 420 * e / np.maximum(z, 1e-3) for middle, e in [(_WIDTH / 2, x), (_HEIGHT / 2, y)]
    )
    seen = np.flatnonzero((z > 0.1) & (u >= 0) & (u < _WIDTH - 2) & (v >= 0) & (v < _HEIGHT - 2))
    seen = seen[np.argsort(-z[seen])]
    rows, columns = (
        e[seen, None].astype(int) + d for e, d in [(v, [0, 0, 1, 1]), (u, [0, 1, 0, 1])]
    )
    picture[rows, columns] = (50 + 200 * light[seen])[:, None, None]
    _write(picture, f"{len(mesh.triangles):,} triangles", (8, 20))
    return picture


def pulses(triggers: Triggers) -> np.ndarray:
    """A tick for each edge: up for rising, and down for falling."""
    picture, span_us = _blank(90), max(triggers.end_us - triggers.start_us, 1)
    picture[55] = _GRID
    columns = ((triggers.t - triggers.start_us) * _WIDTH // span_us).clip(0, _WIDTH - 1)
    picture[30:55, columns[triggers.value > 0]] = BRIGHTER
    picture[56:81, columns[triggers.value == 0]] = DARKER
    _write(picture, f"{len(triggers)} edges in {span_us / 1000:g} ms", (8, 20))
    return picture
