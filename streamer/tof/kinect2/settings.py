"""The parameters of the Kinect decoder, which its node shares."""

from typing import Annotated, Literal

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.parameters import Tunable
from streamer.tof.kde_settings import KdeSettings
from streamer.tof.kinect2.sensor import UNAMBIGUOUS_RANGE_M


class KinectSettings(KdeSettings):
    method: Annotated[
        Tunable[Literal["kde", "standard", "pooled"]],
        Field(description="kde, standard, or pooled: kde after an edge-stopping filter."),
    ] = "kde"
    min_m: Annotated[Tunable[float], Field(ge=0, description="Nearer depth is unknown.")] = 0.5
    max_m: Annotated[Tunable[float], Field(gt=0, description="Farther depth is unknown.")] = (
        UNAMBIGUOUS_RANGE_M
    )
    bilateral_filter: Annotated[Tunable[bool], Field(description="Smooth the phasors.")] = True
    edge_filter: Annotated[
        Tunable[bool], Field(description="Standard method: remove flying pixels.")
    ] = True

    def validate(self) -> None:
        if self.min_m >= self.max_m:
            raise UsageError(f"min_m, {self.min_m}, must be less than max_m, {self.max_m}.")
