"""`streamer calibrate stereo` and `homography`, which align an event and a frame camera."""

import logging
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from streamer.cli.jobs import every_message, graph_for
from streamer.cli.options import Settings
from streamer.core.errors import UsageError

if TYPE_CHECKING:
    from streamer.core.graph import Graph
    from streamer.events.frames import Synced

log = logging.getLogger(__name__)

_GOOD_COVERAGE = 0.5


def stereo(
    *inputs: str,
    out: Path,
    corners: str = "9x6",
    square_m: float = 0.04,
    start: float = 0.0,
    duration: float | None = None,
    settings: Settings = (),
    overwrite: bool = False,
) -> None:
    """Find the lenses and poses of an event and a frame camera, from a moving chessboard.

    Args:
        inputs: As for event-sync: one recording, or events=INPUT frames=INPUT.
        out: The .json calibration to write.
        corners: The board's inner corners, along a row and a column: 9x6.
        square_m: The side of a square, which scales only the baseline: 0.04.
        start: Skip this many seconds.
        duration: Read this many seconds. By default all of a file, or 24 of the simulator.
        overwrite: Replace the calibration if it exists.
    """
    from streamer.events.alignment.chessboard import calibrate_stereo, find_boards
    from streamer.events.alignment.files import write_calibration

    if not (counts := re.fullmatch(r"([3-9]|[1-9][0-9])[xX×]([3-9]|[1-9][0-9])", corners)):
        raise UsageError(f"--corners takes two numbers from 3 to 99, as in 9x6, not '{corners}'.")
    if not 0 < square_m < math.inf:
        raise UsageError(f"--square-m must be a length in metres, not {square_m}.")
    board = (int(counts[1]), int(counts[2]))
    graph = graph_for("event-sync", inputs, settings, out, overwrite, scene="chessboard")
    seen = find_boards(_synced(graph, start, duration, simulated_s=24.0), board)
    calibration, report = calibrate_stereo(seen, board, square_m)
    write_calibration(out, calibration, report._asdict())
    assert calibration.stereo
    baseline_m = math.hypot(*calibration.stereo.translation_m)
    print(
        f"{report.views} views ({report.views_rejected} more rejected) fit with an error of "
        f"{report.event_error_pixels:.2f} pixels in the events and {report.frame_error_pixels:.2f} "
        f"in the frames.\nThe baseline is {1000 * baseline_m:.1f} "
        f"mm, if a square is {1000 * square_m:g} mm."
    )
    _conclude(out, report.coverage)


def homography(
    *inputs: str,
    out: Path,
    rectification: Path | None = None,
    start: float = 0.0,
    duration: float | None = None,
    settings: Settings = (),
    overwrite: bool = False,
) -> None:
    """Find the homography between an event and a frame camera, from a flat scene in motion.

    Args:
        inputs: As for event-sync: one recording, or events=INPUT frames=INPUT.
        out: The .json calibration to write.
        rectification: A stereo calibration to build on, which the new file then includes.
        start: Skip this many seconds.
        duration: Read this many seconds. By default all of a file, or 2 of the simulator.
        overwrite: Replace the calibration if it exists.
    """
    from streamer.events.alignment.features import find_matches, fit_homography
    from streamer.events.alignment.files import CalibrationFile, write_calibration
    from streamer.events.alignment.node import Align

    graph = graph_for("event-sync", inputs, settings, out, overwrite, scene="plane")
    given = graph.nodes["align"].parameters
    given.setdefault("calibration", rectification)
    align = Align(**given)
    given.clear()  # The matches are found in pictures that have not been aligned.
    file = CalibrationFile(align.calibration, align.cameras) if align.calibration else None
    matches = find_matches(_synced(graph, start, duration, simulated_s=2.0), file)
    calibration, report = fit_homography(matches)
    write_calibration(out, calibration, report._asdict())
    print(
        f"{report.inliers} of {report.matches} matches in {report.views} views fit with an error "
        f"of {report.error_pixels:.2f} pixels."
    )
    _conclude(out, report.coverage)


def _synced(
    graph: "Graph", start_s: float, duration_s: float | None, simulated_s: float
) -> "Iterable[Synced]":
    return cast("Iterable[Synced]", every_message(graph, "sync", start_s, duration_s, simulated_s))


def _conclude(out: Path, coverage: float) -> None:
    if coverage < _GOOD_COVERAGE:
        log.warning("The points span %.0f%% of the view. The rest is extrapolated.", 100 * coverage)
    print(f"Use the calibration with --set align.calibration={out}")
