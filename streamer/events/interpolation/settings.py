"""The parameters of interpolation, which its node shares."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from streamer.core.parameters import Configurable


class InterpolationSettings(Configurable):
    method: Annotated[
        Literal["learned", "blend"], Field(description="learned, or blend, which has no network.")
    ] = "learned"
    model: Annotated[
        Path | None,
        Field(description="From `streamer train event-interpolator`, in place of ours."),
    ] = None
