"""The parameters of unwrapping by kernel density estimation."""

from typing import Annotated

from pydantic import Field

from streamer.core.parameters import Configurable, Tunable

MOST_KEPT = 4


class KdeSettings(Configurable):
    """The defaults are the paper's."""

    radius: Annotated[
        Tunable[int], Field(ge=1, le=32, description="KDE: the window's radius in pixels.")
    ] = 5
    kernel_scale: Annotated[
        Tunable[float],
        Field(
            ge=1e-3, le=1e3, description="KDE: the kernel's deviation h, in turns of mean phase."
        ),
    ] = 0.0239282226563**0.5
    hypotheses: Annotated[
        Tunable[int], Field(ge=1, le=MOST_KEPT, description="KDE: how many to keep for each pixel.")
    ] = 2
    unwrapping_scale: Annotated[
        Tunable[float], Field(ge=1e-6, description="KDE: s1², of the unwrapping likelihood.")
    ] = 2.0
    phase_scale: Annotated[
        Tunable[float], Field(ge=1e-6, description="KDE: s2², of the phase likelihood.")
    ] = 3.0
    min_confidence: Annotated[
        Tunable[float], Field(ge=0, le=1, description="KDE: pixels below this are unknown.")
    ] = 0.5
