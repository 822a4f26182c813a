"""`streamer train`, with one command for each model."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App, Parameter

from streamer.cli import terminal
from streamer.cli.jobs import every_message, graph_for, writing
from streamer.cli.options import Settings
from streamer.core.errors import UsageError
from streamer.core.extras import import_extra

if TYPE_CHECKING:
    from streamer.learn.training import Schedule

log = logging.getLogger(__name__)


def app() -> App:
    models = App(name="train", help="Train a network on your own recording.")
    models.command(phasor_denoiser)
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
