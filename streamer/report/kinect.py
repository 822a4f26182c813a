"""The page that compares the Kinect's methods on a recording."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from streamer.report.page import Page
from streamer.tof.kinect2.decoder import KinectDecoder
from streamer.tof.kinect2.messages import KinectRaw
from streamer.tof.kinect2.scoring import INLIER_M, OUTLIER_BUDGET, curve, sweep
from streamer.tof.kinect2.settings import KinectSettings

_METHODS = ("standard", "kde", "pooled")


def kinect_report(
    name: str,
    frames: Sequence[KinectRaw],
    reference: tuple[np.ndarray, str],
    settings: dict[str, Any],
    sweeps: bool,
) -> bytes:
    """`reference` is the depth to score against, NaN where unknown, and where it came from."""
    truth, source = reference
    page = Page(f"Kinect v2 methods: {name}")
    page.section(
        "Inliers against outliers",
        f"{len(frames)} frames, scored against {source}, which covers "
        f"{np.isfinite(truth).mean():.0%} of the image. An inlier is within {100 * INLIER_M:g} cm "
        "of it, and both rates are over the pixels that it covers. Each line follows the "
        "confidence threshold, and its dot is the present one.",
    )
    chosen: dict[str, Any] = {method: settings | {"method": method} for method in _METHODS}
    if sweeps:
        chosen["kde, swept"] = chosen["kde"] | (swept := sweep(frames, truth, chosen["kde"]))
    figure, rows = Figure((7.5, 4.5), layout="constrained"), []
    axes = figure.subplots()
    for label, each in chosen.items():
        scores = curve(frames, truth, each)
        inliers, outliers = scores.at(KinectSettings(**each).min_confidence)
        (line,) = axes.plot(100 * scores.outliers, 100 * scores.inliers, label=label)
        axes.plot(100 * outliers, 100 * inliers, "o", color=line.get_color())
        best, threshold = scores.best()
        rows.append((label, f"{inliers:.1%}", f"{outliers:.2%}", f"{best:.1%}", f"{threshold:.2f}"))
    axes.set_xscale("symlog", linthresh=0.01)
    axes.set(xlabel="outliers, %", ylabel="inliers, %", xlim=(0, 30), ylim=(0, 101))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    page.figure("Inliers against outliers", figure)
    budget = f"most inliers at {OUTLIER_BUDGET:.0%} outliers"
    page.table(("method", "inliers", "outliers", budget, "its threshold"), rows)
    if sweeps:
        page.text(
            "The sweep chose: " + " ".join(f"--set depth.{k}={v:g}" for k, v in swept.items())
        )
    page.section("The first frame", "Grey has no depth.")
    raw = frames[0]
    depths = {
        method: KinectDecoder(raw.p0, raw.ir, **chosen[method]).decode(raw.packet).depth
        for method in _METHODS
    }
    page.images("depth, m", {"reference": truth} | depths, "turbo", (0, np.nanmax(truth)))
    errors = {"reference": truth - truth} | {m: np.abs(d - truth) for m, d in depths.items()}
    page.images("from the reference, m", errors, "inferno", (0, INLIER_M))
    return page.html()
