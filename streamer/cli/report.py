"""`streamer report`, with one command for each sensor."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from cyclopts import App, Parameter

from streamer.cli.jobs import every_message, graph_for, writing
from streamer.cli.options import Settings

_REFERENCE_FRAMES, _SCORED_FRAMES = 100, 25


def app() -> App:
    reports = App(name="report", help="Judge the methods on your own recording, as one web page.")
    reports.command(itof)
    reports.command(kinect)
    return reports


@Parameter(name="*")
@dataclass(frozen=True)
class Reporting:
    out: Path = Path("report.html")
    """The page to write: report.html."""
    start: float = 0.0
    """Skip this many seconds of the input."""
    duration: float | None = None
    """Read this many seconds of it."""
    overwrite: bool = False
    """Replace the page if it exists."""

    def write(self, html: bytes) -> None:
        with writing(self.out) as file:
            file.write(html)
        print(f"Wrote {self.out}.")


def itof(
    recording: str,
    /,
    *,
    model: Path | None = None,
    settings: Settings = (),
    job: Reporting = Reporting(),
) -> None:
    """Compare raw, averaged, filtered and learned phasors of a still scene.

    Args:
        recording: Any input of itof-depth, with about 20 cycles.
        model: A file from `streamer train phasor-denoiser`. By default that of depth.denoise.
    """
    from streamer.report.itof import itof_report
    from streamer.tof.itof.still_scene import StillScene

    graph = graph_for("itof-depth", (recording,), settings, job.out, job.overwrite, motion=0)
    if (chosen := graph.nodes["depth"].parameters["denoise"]) not in ("filter", "none"):
        model = model or Path(str(chosen))
    scene = StillScene(every_message(graph, "input.taps", job.start, job.duration, 2 / 3))
    scene.check_still()
    job.write(itof_report(Path(recording).name, scene, model))


def kinect(
    recording: str,
    /,
    *,
    truth: Path | None = None,
    sweep: bool = False,
    settings: Settings = (),
    job: Reporting = Reporting(),
) -> None:
    """Count each method's inliers and outliers on a still scene.

    Args:
        recording: Any input of kinect-depth, with about 100 frames.
        truth: The KDE paper's SCENE_gt.bin, in place of a reference built from the recording.
        sweep: Also search the KDE's parameters for the most inliers at 1 % outliers.
    """
    from streamer.report.kinect import kinect_report
    from streamer.tof.kinect2.reference import Reference, authors_truth

    graph = graph_for("kinect-depth", (recording,), settings, job.out, job.overwrite, motion=0)
    raws = every_message(graph, "input.raw", job.start, job.duration, _REFERENCE_FRAMES / 30)
    scored = list(itertools.islice(raws, _SCORED_FRAMES))
    if truth:
        reference = authors_truth(truth), truth.name
    else:
        modes = Reference(scored[0])
        for raw in itertools.islice(itertools.chain(scored, raws), _REFERENCE_FRAMES):
            modes.add(raw)
        reference = modes.depth(), f"each pixel's strongest mode over {modes.frames} frames"
    parameters = graph.nodes["depth"].parameters
    job.write(kinect_report(Path(recording).name, scored, reference, parameters, sweep))
