"""The arguments that several commands share."""

import math
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from streamer.core.errors import UsageError

if TYPE_CHECKING:
    from streamer.core.graph import Graph
    from streamer.running import Options

Settings = Annotated[
    tuple[str, ...],
    Parameter(name="--set", help="NODE.PARAM=VALUE overrides a parameter. Repeatable."),
]


@Parameter(name="*")
@dataclass(frozen=True)
class Playing:
    speed: str | None = None
    """The pace of a recording or simulator: a factor, or max. 1 if publishing or live, else max."""
    live: bool = False
    """Treat a recording or simulator as a camera, which cannot wait."""
    loop: bool = False
    """Repeat the input, with time still rising and a gap at each seam."""
    start: float = 0.0
    """Skip this many seconds of the stream."""
    duration: float | None = None
    """Stop after this many seconds of the stream."""
    stats: Path | None = None
    """Write the statistics to this JSON file at exit."""
    metrics: str | None = None
    """Serve the statistics to Prometheus on this PORT of loopback, or on HOST:PORT."""
    public: bool = False
    """Allow an address beyond loopback, with no keys."""
    compress: Literal["none", "lz4", "zstd"] = "none"
    """How to compress a recording. By default none, which keeps up with any sensor."""
    split_mb: float | None = None
    """Start another part of the recording after this many megabytes."""
    split_s: float | None = None
    """Start another part after this many seconds of the stream."""
    overwrite: bool = False
    """Replace output files that exist."""

    def options(self) -> "Options":
        return {
            "speed": _speed(self.speed),
            "live": self.live,
            "loop": self.loop,
            "start_s": self.start,
            "duration_s": self.duration,
            "metrics": self.metrics,
            "public": self.public,
            "compress": self.compress,
            "split_mb": self.split_mb,
            "split_s": self.split_s,
            "overwrite": self.overwrite,
        }


def _speed(text: str | None) -> float | None:
    try:
        return None if text is None else math.inf if text == "max" else float(text)
    except ValueError:
        raise UsageError(f"--speed takes a factor or max, not '{text}'.") from None


def parsed(settings: tuple[str, ...]) -> dict[str, Any]:
    """Each value is TOML if it can be, and otherwise a bare word."""
    values = {}
    for setting in settings:
        target, equals, text = setting.partition("=")
        if not equals:
            raise UsageError(f"--set takes NODE.PARAM=VALUE, not '{setting}'.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        values[target.strip()] = value
    return values


def load(graph: str, inputs: tuple[str, ...], settings: tuple[str, ...]) -> "Graph":
    from streamer.core import graph_file

    sys.path.append(str(Path.cwd()))  # For "module:attribute", as under `python -m`.
    return graph_file.load(graph, *inputs, set=parsed(settings))
