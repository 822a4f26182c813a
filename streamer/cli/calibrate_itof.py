"""`streamer calibrate itof`"""

import re
from pathlib import Path

from streamer.cli import terminal
from streamer.cli.jobs import every_message, graph_for, writing
from streamer.cli.options import Settings
from streamer.core.errors import UsageError

_WALL = re.compile(r"(\d*\.?\d+)(?:@(-?\d*\.?\d+))?=(.+)")


def itof(*walls: str, out: Path, settings: Settings = (), overwrite: bool = False) -> None:
    """Find an iToF camera's phase offsets, cyclic error, drift and lens, from a flat wall.

    The lens is found too, unless it is given with --set depth.intrinsics={fx=…,fy=…,cx=…,cy=…}.

    Args:
        walls: METRES=RECORDING for each distance of a wall that is seen square on, or
            METRES@CELSIUS=RECORDING where the recording does not hold the sensor's temperature.
        out: The .npz calibration to write.
        overwrite: Replace the calibration if it exists.
    """
    from streamer.tof.itof.settings import ItofSettings
    from streamer.tof.itof.wall_fit import fit_walls, mean_wall

    seen, intrinsics = [], None
    for index, text in enumerate(walls):
        if not (found := _WALL.fullmatch(text)) or not float(found[1]):
            raise UsageError(f"Give each wall as METRES=RECORDING, as in 1.5=a.mcap, not '{text}'.")
        distance_m = float(found[1])
        simulated = {"scene": "wall", "distance_m": distance_m, "seed": index}
        graph = graph_for("itof-depth", (found[3],), settings, out, overwrite, **simulated)
        if found[2]:
            graph.set("input.temperature_c", float(found[2]))
        intrinsics = ItofSettings(**graph.nodes["depth"].parameters).intrinsics
        seen.append(mean_wall(distance_m, every_message(graph, "input.taps", 0, None, 0.5)))
    calibration, errors_m = fit_walls(seen, intrinsics)
    with writing(out) as file:
        calibration.write(file)
    rows = [(f"{w.distance_m:g}", f"{1e3 * e:+.2f}") for w, e in zip(seen, errors_m, strict=True)]
    terminal.console().print(terminal.table(("wall, m", "mean error, mm"), rows, numbers=1))
    lens = ", ".join(
        f"{name} {value:.4g}" for name, value in calibration.intrinsics.items() if value
    )
    drift = ", ".join(f"{1e3 * each:.2f} mrad/°C" for each in calibration.drift_rad_per_c)
    if calibration.reference_c is None:
        drift = "not measured, as that takes temperatures 2 °C apart"
    print(f"Lens: {lens}.\nDrift: {drift}.\nUse it with --set depth.calibration={out}")
