"""`streamer calibrate`, with one command for each calibration."""

import contextlib
import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App

from streamer.cli.calibrate_itof import itof
from streamer.cli.calibrate_rig import homography, stereo
from streamer.cli.jobs import writing
from streamer.cli.options import Settings, parsed
from streamer.core.errors import UsageError

if TYPE_CHECKING:
    from streamer.photon.bad_pixel_survey import Exposure
    from streamer.photon.input import PhotonInput

log = logging.getLogger(__name__)

_PLANES_OF_AN_ENDLESS_INPUT = 100_000


def app() -> App:
    calibrations = App(name="calibrate", help="Measure a sensor, and write what corrects it.")
    calibrations.command(bad_pixels)
    calibrations.command(itof)
    calibrations.command(stereo)
    calibrations.command(homography)
    return calibrations


def bad_pixels(
    *,
    dark: str,
    white: str | None = None,
    out: Path,
    planes: int | None = None,
    hot_ratio: float = 5.0,
    weak_ratio: float = 0.5,
    settings: Settings = (),
    overwrite: bool = False,
) -> None:
    """Find a single-photon sensor's hot and dead pixels, for counts.bad_pixels.

    Args:
        dark: A recording with the lens covered, which shows the hot pixels.
        white: A recording of smooth, steady light, which shows the dead and weak ones.
        out: The .npy mask to write, true where a pixel is bad.
        planes: Read this many bit planes. By default all of a file, or 100,000 from a camera.
        hot_ratio: A hot pixel fires this many times as often as the usual one in the dark: 5.
        weak_ratio: A weak pixel has less than this share of its neighbours' response: 0.5.
        overwrite: Replace the mask if it exists.
    """
    import numpy as np

    from streamer.core.files import claim_file
    from streamer.photon.bad_pixel_survey import check_ratios, find_bad_pixels

    check_ratios(hot_ratio, weak_ratio)
    if planes is not None and planes < 1:
        raise UsageError(f"--planes must be 1 or more, not {planes}.")
    sources = {"dark": dark} if white is None else {"dark": dark, "white": white}
    nodes = _inputs(sources, parsed(settings))
    if any(out.exists() and Path(s).exists() and out.samefile(s) for s in sources.values()):
        raise UsageError(f"{out} is one of the recordings. Choose another name for the mask.")
    claim_file(out, overwrite)
    with contextlib.ExitStack() as stack:
        for node in nodes:
            node.open()
            stack.callback(node.close)
        exposures = [_summed(node, planes) for node in nodes]
    found = find_bad_pixels(
        exposures[0], None if white is None else exposures[1], hot_ratio, weak_ratio
    )
    with writing(out) as file:
        np.save(file, found.mask)
    height, width = found.mask.shape
    weak = "no --white to show dead ones" if white is None else f"{found.weak.sum()} dead or weak"
    print(
        f"{found.mask.sum()} of {height}×{width} pixels are bad ({found.mask.mean():.2%}): "
        f"{found.hot.sum()} hot, and {weak}.\nUse the mask with --set counts.bad_pixels={out}"
    )


def _inputs(sources: dict[str, str], settings: dict[str, Any]) -> "list[PhotonInput]":
    """`input.PARAM` sets a parameter of both inputs, and `dark.PARAM` or `white.PARAM` of one."""
    from streamer.core.graph import split_target
    from streamer.photon.input import PhotonInput

    values: dict[str, dict[str, Any]] = {name: {} for name in ("input", *sources)}
    for target, value in settings.items():
        name, parameter = split_target(target, values)
        values[name][parameter] = value
    nodes = [
        PhotonInput(**{**values["input"], **values[name], "source": source})
        for name, source in sources.items()
    ]
    if sum(node.live for node in nodes) > 1:
        raise UsageError(
            "A camera cannot be in the dark and in the light at once. Keep one of the two with "
            "`streamer record` first."
        )
    for node in nodes:
        if not _is_endless(node):  # Sums do not depend on time, so a file need not give its rate.
            node.rate_hz = node.rate_hz or 1.0
    return nodes


def _is_endless(node: "PhotonInput") -> bool:
    from streamer.core.input import SIMULATOR

    return node.live or node.source == SIMULATOR


def _summed(node: "PhotonInput", most_planes: int | None) -> "Exposure":
    import numpy as np

    from streamer.photon.bad_pixel_survey import Exposure
    from streamer.photon.block_sums import sum_frames
    from streamer.photon.input import PhotonPorts

    if most_planes is None and _is_endless(node):
        most_planes = _PLANES_OF_AN_ENDLESS_INPUT
    total, planes = np.zeros((), np.int64), 0
    for result in node.read():
        if not isinstance(result, PhotonPorts) or (chunk := result.frames) is None:
            continue
        frames = chunk.frames
        if most_planes is not None:
            frames = frames[: math.ceil((most_planes - planes) / chunk.planes_per_frame)]
        total = total + sum_frames(frames, chunk.layout, chunk.planes_per_frame)
        planes += len(frames) * chunk.planes_per_frame
        if most_planes is not None and planes >= most_planes:
            break
    if not planes:
        raise UsageError(f"{node.source} holds no frames.")
    log.info("Summed %d bit planes of %s.", planes, node.source)
    return Exposure(total, planes)
