"""The simulator's scenes, and the camera's path through them. x is right, y down and z ahead."""

from dataclasses import dataclass

import numpy as np

from streamer.core.mounting import turn


@dataclass(frozen=True)
class Scene:
    """Rows end in an albedo. The first box is the room, seen from inside."""

    boxes: np.ndarray
    """(x0, y0, z0, x1, y1, z1, albedo)."""
    spheres: np.ndarray
    """(x, y, z, radius, albedo)."""
    travel_m: tuple[float, float, float]
    """How far the camera sways along each axis."""

    def pose(self, t_s: float) -> np.ndarray:
        """(4, 4), camera to scene. It is the identity at time 0."""
        pitch, yaw, roll = np.array([0.06, 0.22, 0.03]) * np.sin(np.array([0.7, 0.45, 0.9]) * t_s)
        pose = np.eye(4)
        pose[:3, :3] = turn(2, 0, yaw) @ turn(1, 2, pitch) @ turn(0, 1, roll)
        pose[:3, 3] = self.travel_m * np.sin(np.array([0.5, 0.8, 0.3]) * t_s)
        return pose


def _table(x0: float, z0: float, x1: float, z1: float, top: float) -> list[tuple[float, ...]]:
    leg, floor = 0.05, 1.2
    legs = [
        (x, top, z, x + leg, floor, z + leg, 0.4) for x in (x0, x1 - leg) for z in (z0, z1 - leg)
    ]
    return [(x0, top - 0.04, z0, x1, top, z1, 0.55), *legs]


def _scene(
    boxes: list[tuple[float, ...]], spheres: list[tuple[float, ...]], *travel_m: float
) -> Scene:
    x, y, z = travel_m
    return Scene(
        np.array(boxes, np.float32), np.array(spheres, np.float32).reshape(-1, 5), (x, y, z)
    )


def wall(distance_m: float) -> Scene:
    return _scene([(-1e4, -1e4, -1.0, 1e4, 1e4, distance_m, 0.8)], [], 0, 0, 0)


SCENES = {
    "room": _scene(
        [
            (-2.3, -1.4, -1.5, 2.3, 1.2, 4.0, 0.7),
            *_table(-0.7, 1.8, 0.6, 2.6, top=0.48),
            (-0.45, 0.2, 2.0, -0.1, 0.44, 2.3, 0.8),  # A box on the table.
            (-2.3, 0.75, 1.6, -1.45, 1.2, 3.5, 0.25),  # A sofa's seat and back.
            (-2.3, 0.25, 1.6, -2.05, 0.75, 3.5, 0.25),
            (0.9, -0.8, 3.5, 2.0, 1.2, 4.0, 0.5),  # A cupboard.
            (-1.4, -0.5, 3.75, 0.2, -0.46, 4.0, 0.6),  # A shelf with books.
            (-1.2, -0.78, 3.8, -0.6, -0.5, 4.0, 0.15),
            (1.48, -0.25, 2.48, 1.52, 1.2, 2.52, 0.5),  # A lamp's stand.
        ],
        [(0.25, 0.3, 2.2, 0.14, 0.6), (1.5, -0.4, 2.5, 0.2, 0.9), (0.95, 0.95, 2.0, 0.25, 0.35)],
        *(0.35, 0.08, 0.4),
    ),
    "hall": _scene(
        [
            (-3.0, -2.2, -3.0, 3.0, 1.2, 16.0, 0.6),
            *[(x, -2.2, z, x + 0.4, 1.2, z + 0.4, 0.7) for x in (-2.4, 2.0) for z in (4, 8, 12)],
            *[
                (x, -0.9, z, x + 0.05, 1.2, z + 0.05, 0.6)
                for x, z in [(-0.8, 3), (0.5, 6), (-0.3, 9)]
            ],
            (0.9, 0.75, 4.5, 1.5, 1.2, 6.5, 0.3),  # A bench.
            (-1.5, 0.0, 10.0, -0.6, 1.2, 10.8, 0.8),  # A crate.
            (-0.6, -1.0, 15.9, 0.6, 1.2, 16.0, 0.2),  # A dark door.
            (-2.3, -0.3, 3.98, -2.1, -0.1, 4.0, 1000.0),  # A reflector, which saturates.
        ],
        [(0.9, 0.8, 13.0, 0.4, 0.8)],
        *(0.4, 0.08, 1.5),
    ),
}
