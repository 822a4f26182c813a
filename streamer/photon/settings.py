"""The parameters of the filters, of edges and of flow, which their nodes share."""

from typing import Annotated, Literal

from pydantic import Field

from streamer.core.parameters import Configurable, Tunable

Wavelength = Annotated[float, Field(ge=2, le=128)]


class BankSettings(Configurable):
    """With `wavelength = 4`, the defaults are the paper's bank."""

    wavelength: Annotated[
        Tunable[Wavelength | None], Field(description="Of the finest filter, in pixels.")
    ] = None
    scales: Annotated[int, Field(ge=2, le=6, description="Each 2.1 times the last.")] = 3
    orientations: Annotated[int, Field(ge=2, le=12, description="Over half a turn.")] = 3
    velocities: Annotated[
        tuple[Annotated[float, Field(ge=-16, le=16)], ...],
        Field(min_length=1, max_length=9, description="Pixels per block, each in both senses."),
    ] = (0.0, 1 / 3, 1.0)
    repair: Annotated[
        Tunable[bool], Field(description="Find and fill in hot and dead pixels in each window.")
    ] = True


class EdgeSettings(BankSettings):
    threshold: Annotated[
        Tunable[Annotated[float, Field(gt=0)] | None],
        Field(description="The step, in deviations of the noise, that the mask needs."),
    ] = None


class FlowSettings(BankSettings):
    """The bank's parameters apply to the published method."""

    method: Annotated[
        Literal["phase", "published"], Field(description="phase, which is ours, or published.")
    ] = "phase"
    quick: Annotated[bool, Field(description="Phase: fewer steps, on a coarser grid.")] = False
    smoothness: Annotated[
        Tunable[float], Field(ge=1e-3, le=1e3, description="Scales the prior that phase estimates.")
    ] = 1.0
