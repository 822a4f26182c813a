"""The parameters of the iToF decoder, which its node shares."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from streamer.core.parameters import Tunable
from streamer.tof.kde_settings import KdeSettings


class ItofSettings(KdeSettings):
    denoise: Annotated[
        str | Path, Field(description="filter, none, or a model from `streamer train`.")
    ] = "filter"
    calibration: Annotated[
        Path | None, Field(description="A file from `streamer calibrate itof`.")
    ] = None
    intrinsics: Annotated[
        dict[str, float] | None,
        Field(description="fx, fy, cx, cy and any distortion, for depth along the optical axis."),
    ] = None
    min_amplitude: Annotated[
        Tunable[float], Field(ge=0, description="Dimmer pixels are unknown, in the taps' units.")
    ] = 0.0
    min_snr: Annotated[
        Tunable[float],
        Field(ge=0, description="So are those under this many deviations of the noise left."),
    ] = 2.5
