"""`streamer train`, with one command for each model."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App, Parameter

from streamer.cli import terminal
from streamer.cli.jobs import every_message, graph_for, writing
from streamer.cli.options import Settings
from streamer.core.errors import UsageError
from streamer.core.extras import import_extra

if TYPE_CHECKING:
    from streamer.learn.training import Schedule
    from streamer.learn.tuning import Tuned

log = logging.getLogger(__name__)


def app() -> App:
    models = App(name="train", help="Train a network on your own recording.")
    for command in (phasor_denoiser, photon_video, event_interpolator):
        models.command(command)
    return models


@Parameter(name="*")
@dataclass(frozen=True)
class Training:
    out: Path
    """The .onnx model to write."""
    minutes: float = 4.0
    """How long to train: 4."""
    seed: int = 0
    """Chooses the batches."""
    start: float = 0.0
    """Skip this many seconds of the input."""
    duration: float | None = None
    """Read this many seconds of it."""
    overwrite: bool = False
    """Replace the model if it exists."""

    def schedule(self) -> "Schedule":
        if not 0 < self.minutes < math.inf or self.seed < 0:
            raise UsageError("--minutes must be above 0, and --seed cannot be negative.")
        for module in ("torch", "onnx", "onnxscript"):
            import_extra(module, "train")
        from streamer.learn.training import Schedule

        return Schedule(minutes=self.minutes, seed=self.seed)


def phasor_denoiser(recording: str, /, *, training: Training, settings: Settings = ()) -> None:
    """Learn an iToF camera's noise from about 20 cycles of a still scene, for depth.denoise.

    Args:
        recording: Any input of itof-depth.
    """
    from streamer.tof.itof.comparison import held_out, held_out_errors_m
    from streamer.tof.itof.still_scene import StillScene

    out = training.out
    graph = graph_for("itof-depth", (recording,), settings, out, training.overwrite, motion=0)
    scene = StillScene(every_message(graph, "input.taps", training.start, training.duration, 2 / 3))
    scene.check_still()
    schedule = training.schedule()
    from streamer.tof.itof.noise2noise import train_denoiser

    held = len(held_out(scene))
    log.info("Training on %d cycles, with %d held out.", len(scene.views) - held, held)
    model = train_denoiser(scene, schedule)
    with writing(out) as file:
        file.write(model)
    errors_m = held_out_errors_m(scene, out)
    rows = [
        (name, f"{1e3 * error_m:.2f}", f"{20 * math.log10(errors_m['raw'] / error_m):+.2f}")
        for name, error_m in errors_m.items()
    ]
    terminal.console().print(terminal.table(("held out", "RMS error, mm", "gain, dB"), rows, 2))
    if errors_m["learned"] < errors_m["filter"]:
        print(f"The model beats the default filter. Use it with --set depth.denoise={out}")
    else:
        print("The default filter is better than this model. Keep to it, or train for longer.")


def photon_video(
    recording: str,
    /,
    *,
    targets: Literal["split", "long"] = "split",
    training: Training,
    settings: Settings = (),
) -> None:
    """Fit spad-video's network to your own camera and scenes, for video.model.

    Args:
        recording: Any input of spad-video, with the counts.block that you will use.
        targets: split holds back the photons of each window's middle block. long takes the mean of
            260 blocks around the window, and suits only slow scenes.
    """
    graph = graph_for("spad-video", (recording,), settings, training.out, training.overwrite)
    schedule = training.schedule()
    from streamer.photon.video.node import MakeVideo
    from streamer.photon.video.tuning import tune

    node = MakeVideo(**graph.nodes["video"].parameters)
    blocks = every_message(graph, "counts", training.start, training.duration, 1.0)
    _conclude(tune(blocks, node.window, targets, node.model, schedule), training.out)


def event_interpolator(
    *inputs: str, most_skipped: int = 7, training: Training, settings: Settings = ()
) -> None:
    """Fit event-interpolate's network to your own rig, by skipping frames, for video.model.

    Args:
        inputs: As for event-interpolate: one recording, or events=INPUT frames=INPUT.
        most_skipped: Skip from one frame up to this many: 7.
    """
    graph = graph_for("event-interpolate", inputs, settings, training.out, training.overwrite)
    schedule = training.schedule()
    from streamer.events.interpolation.node import Interpolate
    from streamer.events.interpolation.tuning import tune

    node = Interpolate(**graph.nodes["video"].parameters)
    frames = every_message(graph, "align", training.start, training.duration, 2.0)
    _conclude(tune(frames, most_skipped, node.model, schedule), training.out)


def _conclude(tuned: "Tuned", out: Path) -> None:
    with writing(out) as file:
        file.write(tuned.model)
    print(f"On the held-out end of the input, the error changed by {-tuned.gain_db:+.3f} dB.")
    if tuned.gain_db > 0:
        print(f"The new model is better. Use it with --set video.model={out}")
    else:
        print("The model that it started from is better. Keep to that, or record for longer.")
