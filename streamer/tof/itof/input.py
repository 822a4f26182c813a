"""The input node of indirect time-of-flight cameras."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.input import Input, Undecoded
from streamer.tof.itof.messages import RangeTruth, Taps, check_shape
from streamer.tof.itof.tap_plan import DEFAULT_DEGREES, for_each_tap

_LOWEST_HZ = 1e4
"""Any less is a figure in the wrong unit: it would range over 15 km."""


class ItofPorts(NamedTuple):
    taps: Taps | None = None
    truth: RangeTruth | None = None


class ItofInput(Input):
    """Cycles of raw taps. A simulator also gives the true range."""

    family = "itof"

    frequency_hz: Annotated[
        float | list[float] | None,
        Field(description="The modulation's. A list for several: one a round of taps, or a tap."),
    ] = None
    tap_degrees: Annotated[
        list[float] | None,
        Field(description="The taps' angles in their order. By default 0, 90, 180, 270."),
    ] = None
    rate_hz: Annotated[
        float, Field(gt=0, le=1e6, description="Cycles a second, for an input with no clock.")
    ] = 30.0
    saturation: Annotated[
        float | tuple[float, float] | None,
        Field(description="A tap this high is saturated. [low, high] gives both limits."),
    ] = None
    temperature_c: Annotated[
        float | None, Field(description="The sensor's, for an input that does not give it.")
    ] = None
    frame_id: Annotated[str, Field(description="The name of the camera's frame.")] = "itof"

    @property
    def period_ns(self) -> int:
        return self.cycle_time_ns(1)

    def cycle_time_ns(self, index: int) -> int:
        return round(index * 1e9 / self.rate_hz)

    def modulation(
        self,
        shape: tuple[int | None, int, int],
        frequency_hz: float | Sequence[float] | None = None,
        tap_degrees: Sequence[float] | None = None,
    ) -> tuple[list[float], list[float]]:
        """Each tap's frequency and angle: the user's, or else those that the driver knows.

        `shape` is (taps, H, W). With None for taps, each frequency has one round of the angles.
        """
        if shape[0] is not None:
            check_shape(shape[0], *shape[1:])
        frequencies = frequency_hz if self.frequency_hz is None else self.frequency_hz
        if frequencies is None:
            raise UsageError(
                f"{self.source} does not store its modulation frequency. Give it with "
                f"--set {self.name}.frequency_hz=20e6, or as a list if there are several."
            )
        listed = list(frequencies) if isinstance(frequencies, Sequence) else [frequencies]
        if not _LOWEST_HZ <= min(listed, default=0) <= max(listed, default=0) <= 1e11:
            raise UsageError(
                f"frequency_hz is in hertz, such as 20e6, and cannot be {frequencies}."
            )
        degrees = self.tap_degrees or tap_degrees or DEFAULT_DEGREES
        taps = shape[0] or len(degrees) * (1 if len(listed) == len(degrees) else len(listed))
        check_shape(taps, *shape[1:])
        return for_each_tap(taps, listed, degrees)

    def read(self) -> Iterator[ItofPorts | Undecoded | None]:
        for message in self.driver.read():
            match message:
                case Taps():
                    message.validate()
                    message = self._as_the_user_says(message)
                    yield Undecoded(message)
                    yield ItofPorts(taps=message)
                case RangeTruth():
                    yield Undecoded(message)
                    yield ItofPorts(truth=message)
                case None:
                    yield None
                case _:
                    raise UsageError(f"{self.source} gave a {message.type_name}, not taps.")

    def _as_the_user_says(self, cycle: Taps) -> Taps:
        if self.driver.replays:  # Other drivers have asked already.
            frequencies, degrees = self.modulation(
                cycle.taps.shape, cycle.frequency_hz, cycle.tap_degrees
            )
            cycle = cycle.replace(frequency_hz=frequencies, tap_degrees=degrees)
        if isinstance(limits := self.saturation, float):
            cycle = cycle.replace(saturation=[-abs(limits) - 1, limits])
        elif limits is not None:
            cycle = cycle.replace(saturation=list(limits))
        if self.temperature_c is not None:
            cycle = cycle.replace(temperature_c=self.temperature_c)
        return cycle.replace(frame_id=self.frame_id, mount=self.mounting())
