"""Says when a robot must stop: something is in its way, or its camera cannot tell.

python stop_for_obstacles.py [INPUT]
"""

import sys

import numpy as np

import streamer
from streamer.tof import Points


class Clearance(streamer.Message):
    ahead_m: float
    stop: bool


@streamer.node
def clearance(
    points: Points, *, stop_within_m: float = 1.7, half_width_m: float = 0.3
) -> Clearance:
    """The free distance along the robot's path. The points are x ahead, y left and z up."""
    x, y, z = np.moveaxis(points.xyz, -1, 0)
    in_the_way = x[(np.abs(y) < half_width_m) & (z > 0.1) & (z < 1.3)]
    # The fiftieth nearest, as a few stray points are no obstacle.
    ahead_m = float(np.partition(in_the_way, 50)[50]) if len(in_the_way) > 50 else np.inf
    blind = np.isfinite(x).mean() < 0.3  # Such as when something is too near to be measured.
    return Clearance(ahead_m, bool(blind or ahead_m < stop_within_m))


source = sys.argv[1] if len(sys.argv) > 1 else "sim"
graph = streamer.load("kinect-points", source, set={"input.mount": [0, 0, 1.2, 0, 0, 0]})
graph.add("on_robot", "tof.to_parent", "cloud")
graph.add("clearance", clearance, "on_robot")
stopped = None
for found in streamer.stream(graph, "clearance", duration_s=2 if source == "sim" else None):
    if found.stop != stopped:
        stopped = found.stop
        print(
            f"{found.t_ns / 1e9:.2f} s: {'stop' if stopped else 'go'}, {found.ahead_m:.2f} m free"
        )
