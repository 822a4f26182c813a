"""Input nodes, and the drivers that they choose from to open a camera, a file or a simulator."""

import os
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, NamedTuple, cast

from pydantic import Field

from streamer.core.errors import UsageError, unknown
from streamer.core.message import Message
from streamer.core.mounting import Mounted
from streamer.core.node import Source
from streamer.core.parameters import Configurable, parameters_of
from streamer.core.registry import registered

SIMULATOR = "sim"


class Undecoded(NamedTuple):
    """What an input node yields for the recorder, ahead of the outputs that it decodes from it."""

    message: Message


class Driver(Configurable):
    """Reads one kind of input. Its parameters are set on the input node.

    Register it in the entry point group `streamer.drivers` as `FAMILY.NAME`, or as `any.NAME` if
    it serves every family.
    """

    reads: ClassVar[str]
    """What it opens, for messages: "a Prophesee .raw file"."""
    live: ClassVar[bool] = False
    replays: ClassVar[bool] = False
    """True for recordings, in which the parameters of other drivers have done their work."""
    progress = cast("float | None", None)
    """The fraction of the input that has been read, for a driver that knows it to set."""

    @classmethod
    def accepts(cls, location: str) -> bool:
        raise NotImplementedError

    def open(self, location: str, node: "Input") -> None:
        """Check the input, raising UsageError if it is bad. A camera does not start yet."""

    def read(self) -> Iterator[Message | None]:
        """Yield the family's undecoded messages from the beginning, or None while waiting."""
        raise NotImplementedError

    def close(self) -> None:
        """Release what `open` acquired."""


def check_exists(location: str) -> None:
    if location != SIMULATOR and "://" not in location and not os.path.exists(location):
        raise UsageError(f"'{location}' does not exist.")


def drivers_of(family: str) -> list[type[Driver]]:
    points = registered("drivers")
    return [points[name].load() for name in sorted(points) if name.split(".")[0] in (family, "any")]


class Input(Mounted, Source):
    """The node that opens any input of one sensor family, and decodes what its driver reads."""

    family: ClassVar[str]

    source: Annotated[str, Field(description="A file, a folder, a device address or sim.")] = (
        SIMULATOR
    )

    reconnect: Annotated[bool, Field(description="Open a camera again if it is lost.")] = True
    stall_s: Annotated[
        float, Field(ge=0, description="A camera is lost after this much silence. 0: never.")
    ] = 5.0

    def __init__(self, **values: Any) -> None:
        values["source"] = source = str(values.get("source", SIMULATOR))
        driver = self._driver_for(source)
        ours, theirs = parameters_of(type(self)), parameters_of(driver)
        if driver.replays:  # So that the command which made a recording also plays it.
            spent = {name for each in drivers_of(self.family) for name in parameters_of(each)}
            values = {name: values[name] for name in values if name in ours or name not in spent}
        for name in values.keys() - ours.keys() - theirs.keys():
            raise unknown("parameter", name, [*ours, *theirs], f" for {driver.reads}")
        super().__init__(**{name: values[name] for name in values.keys() & ours.keys()})
        self.driver = driver(**{name: values[name] for name in values.keys() - ours.keys()})
        self.name = "input"

    @classmethod
    def _driver_for(cls, location: str) -> type[Driver]:
        check_exists(location)
        drivers = drivers_of(cls.family)
        for driver in drivers:
            if driver.accepts(location):
                return driver
        kinds = "; ".join(driver.reads for driver in drivers)
        raise UsageError(f"{cls.family}.input cannot read {location}. It takes: {kinds}.")

    @property
    def live(self) -> bool:
        return self.driver.live

    @property
    def progress(self) -> float | None:
        return self.driver.progress

    def open(self) -> None:
        try:
            self.driver.open(self.source, self)
        except OSError as error:
            raise UsageError(f"Cannot read {self.source}: {error}") from error

    def close(self) -> None:
        self.driver.close()
