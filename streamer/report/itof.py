"""The page that compares the ways of denoising an iToF recording."""

import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from streamer.report.page import Page
from streamer.tof.itof.comparison import Quality, pair_check, qualities, rms_m
from streamer.tof.itof.still_scene import StillScene

_FEWEST_PIXELS = 20
_PLOTTED_PIXELS = 4000


def itof_report(name: str, scene: StillScene, model: Path | None) -> bytes:
    page, usable = Page(f"iToF denoising: {name}"), scene.usable()
    count, _, height, width = scene.views.shape
    megahertz = " and ".join(f"{each / 1e6:g}" for each in scene.frequencies_hz)
    page.text(
        f"{count} cycles of {width}×{height} at {megahertz} MHz. The figures cover the "
        f"{usable.mean():.0%} of the pixels that are still, unsaturated and bright enough."
    )
    _pairs(page, scene, usable)
    found = qualities(scene, model)
    _tables(page, scene, found, usable)
    if model is None:
        page.text("For a learned column too, run `streamer train phasor-denoiser` and add --model.")
    _pictures(page, scene, found, usable)
    return page.html()


def _pairs(page: Page, scene: StillScene, usable: np.ndarray) -> None:
    page.section(
        "Are two cycles independent views of one scene?",
        "A mean phase difference is drift. The difference of two views should not correlate with "
        "their mean. With one view's noise it correlates by about 0.71, which is no fault.",
    )
    views, signal = scene.views[:, 0, usable], scene.guide[0, usable]
    recorded = views * scene.drift[:, :1]
    pairs = {
        "first and second, as recorded": recorded[:2],
        "first and last, as recorded": recorded[[0, -1]],
        "first and last, without drift": views[[0, -1]],
    }
    page.table(
        ("cycles", "coherence |ρ|", "mean, rad", "deviation, rad", "with mean", "with one's noise"),
        ((name, *(f"{e:.3f}" for e in pair_check(a, b, signal))) for name, (a, b) in pairs.items()),
    )


def _tables(page: Page, scene: StillScene, found: dict[str, Quality], usable: np.ndarray) -> None:
    amplitude = np.abs(scene.guide).mean(axis=0)
    edges = np.quantile(amplitude[usable], np.linspace(0, 1, 5))
    areas = {"whole image": usable}
    for low, high in itertools.pairwise(edges):
        areas[f"amplitude {low:.3g} to {high:.3g}"] = (amplitude >= low) & (amplitude <= high)
    rows, columns = (3 * np.indices(usable.shape)[axis] // usable.shape[axis] for axis in (0, 1))
    for row, level in enumerate(("top", "middle", "bottom")):
        for column, side in enumerate(("left", "centre", "right")):
            areas[f"{level} {side}"] = (rows == row) & (columns == column)
    areas = {name: each & usable for name, each in areas.items()}
    power = np.abs(scene.guide) ** 2

    def phase_mrad(quality: Quality, at: np.ndarray) -> float:
        return 1e3 * np.sqrt(quality.phase_variance_rad2[:, at].mean())

    def stability_mm(quality: Quality, at: np.ndarray) -> float:
        return 1e3 * rms_m(scene, quality.phase_variance_rad2, at)

    def snr_db(quality: Quality, at: np.ndarray) -> float:
        return 10 * np.log10(power[:, at].sum() / max(quality.noise_power[:, at].sum(), 1e-30))

    def error_mm(quality: Quality, at: np.ndarray) -> float:
        return 1e3 * rms_m(scene, quality.squared_error_rad2, at)

    for heading, text, measure in [
        ("Depth error, mm", "RMS, against the other cycles. Blur counts here alone.", error_mm),
        ("Depth stability, mm", "The RMS of each pixel's deviation over time.", stability_mm),
        ("Phase deviation, mrad", "The same, as a phase.", phase_mrad),
        ("SNR, dB", "The phasors' power over that of their changes in time.", snr_db),
    ]:
        page.section(heading, text)
        page.table(
            ("pixels", *found),
            (
                (name, *(f"{measure(quality, at):.1f}" for quality in found.values()))
                for name, at in areas.items()
                if at.sum() >= _FEWEST_PIXELS
            ),
        )


def _pictures(page: Page, scene: StillScene, found: dict[str, Quality], usable: np.ndarray) -> None:
    page.section("Pictures", "At the first frequency, and so not unwrapped.")
    to_m, phasors = scene.metres_per_rad[0], {name: q.example[0] for name, q in found.items()}
    span_m = np.percentile(np.angle(scene.guide[0, usable]) % (2 * np.pi) * to_m, [0.5, 99.5])
    ranges = {name: np.angle(each) % (2 * np.pi) * to_m for name, each in phasors.items()}
    page.images("range, m", ranges, "turbo", span_m.tolist())
    off = {name: 1e3 * to_m * np.angle(z * scene.guide[0].conj()) for name, z in phasors.items()}
    reach = np.percentile(np.abs(off["raw"][usable]), 75)
    page.images("from the best estimate, mm", off, "RdBu", (-reach, reach))
    bright = np.percentile(np.abs(scene.guide[0, usable]), 95)
    page.images("amplitude", {n: np.abs(z) for n, z in phasors.items()}, "magma", (0, bright))
    figure = Figure((12, 12 / len(found)), layout="constrained")
    step, span = max(1, usable.sum() // _PLOTTED_PIXELS), (-1.2 * bright, 1.2 * bright)
    for axes, (name, each) in zip(figure.subplots(1, len(found)), phasors.items(), strict=True):
        points = each[usable][::step]
        axes.scatter(points.real, points.imag, s=2, linewidths=0)
        axes.set(title=name, xlabel="I", ylabel="Q", xlim=span, ylim=span, aspect="equal")
    page.figure("The phasors in the complex plane", figure)
