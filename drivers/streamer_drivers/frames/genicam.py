"""GenICam cameras, through harvesters and the GenTL producer of the camera's maker."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from streamer.core.errors import RunError, UsageError, unknown
from streamer.core.extras import import_extra
from streamer.core.input import Driver, Input
from streamer.events.frames import Frame
from streamer_drivers.camera_support import PATIENCE_S, serial_in
from streamer_drivers.frames.genicam_pixels import image_of

_Features = dict[str, bool | int | float | str]


class Genicam(Driver):
    reads = "a GenICam camera at genicam://[SERIAL]"
    live = True

    cti: Annotated[str | None, Field(description="The path of the maker's .cti file.")] = None
    features: Annotated[
        _Features | list[_Features] | None,
        Field(description="Set in order, such as {ExposureTime=2000}. A list can repeat names."),
    ] = None
    buffers: Annotated[int, Field(ge=1, le=1024, description="Frames that can wait.")] = 16

    _harvester: Any = None
    _camera: Any = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.startswith("genicam://")

    def open(self, location: str, node: Input) -> None:
        core = import_extra("harvesters.core", "genicam")
        self._errors = tuple(
            import_extra(f"genicam.{name}", "genicam").GenericException
            for name in ("gentl", "genapi")
        )
        self._location, self._node = location, node
        if not (self.cti and Path(self.cti).is_file()):
            problem = f"{self.cti} does not exist" if self.cti else f"{location} needs a producer"
            raise UsageError(
                f"{problem}. Give the .cti file of the camera maker's SDK with "
                f"--set {node.name}.cti=PATH."
            )
        self._harvester = core.Harvester()
        try:
            self._connect()
        except (OSError, *self._errors) as error:
            self.close()
            raise UsageError(f"Cannot open {location} through {self.cti}: {error}") from None
        except UsageError:
            self.close()
            raise

    def read(self) -> Iterator[Frame | None]:
        exposure_us = self._fixed_exposure_us()
        previous = None
        try:
            self._camera.start()
            while True:
                if (buffer := self._camera.try_fetch(timeout=PATIENCE_S)) is None:
                    yield None
                    continue
                with buffer:
                    image, bayer = image_of(buffer.payload.components[0])
                    index, t_ns = int(buffer.module.frame_id), _time_ns(buffer)
                lost = 0 if previous is None else max(0, index - previous - 1)
                self._node.counts["frames_lost"] += lost
                previous = index
                yield Frame(image, index, bayer, exposure_us=exposure_us, t_ns=t_ns, gap=lost > 0)
        except self._errors as error:
            raise RunError(f"{self._location} stopped: {error}") from None

    def close(self) -> None:
        if self._camera is not None:
            self._camera.destroy()
        if self._harvester is not None:
            self._harvester.reset()
        self._camera = self._harvester = None

    def _connect(self) -> None:
        self._harvester.add_file(self.cti, check_existence=True, check_validity=True)
        self._harvester.update()
        serials = [each.serial_number for each in self._harvester.device_info_list]
        if not serials:
            raise UsageError(f"{self.cti} finds no camera. Check its cable and its power.")
        serial = serial_in(self._location) or serials[0]
        if serial not in serials:
            raise UsageError(
                f"There is no camera {serial}. {self.cti} finds: {', '.join(serials)}."
            )
        self._camera = self._harvester.create(serials.index(serial))
        self._camera.num_buffers = max(self.buffers, self._camera.min_num_buffers)
        groups = self.features if isinstance(self.features, list) else [self.features or {}]
        for group in groups:
            for name, value in group.items():
                self._set(name, value)

    def _set(self, name: str, value: object) -> None:
        features = self._camera.remote_device.node_map
        known = [each for each in dir(features) if each[0].isupper()]
        if name not in known:
            raise unknown("feature", name, known, " on this camera")
        feature = getattr(features, name)
        try:
            if hasattr(feature, "execute"):
                feature.execute()
            else:
                feature.value = value
        except (TypeError, ValueError, OverflowError, AttributeError, *self._errors) as error:
            choices = ", ".join(getattr(feature, "symbolics", ()))
            cause = f"it takes {choices}." if choices else error
            raise UsageError(f"Cannot set the feature {name} to {value!r}: {cause}") from None

    def _fixed_exposure_us(self) -> int | None:
        """The exposure, if the camera states it and nothing varies it."""
        if self._value("ExposureAuto") not in (None, "Off"):
            return None
        if self._value("ExposureMode") not in (None, "Timed"):
            return None
        exposure_us = self._value("ExposureTime") or self._value("ExposureTimeAbs")
        return round(exposure_us) if exposure_us else None

    def _value(self, name: str) -> Any:
        try:
            return getattr(self._camera.remote_device.node_map, name).value
        except (AttributeError, *self._errors):
            return None


def _time_ns(buffer: Any) -> int:
    """On the camera's clock, or the time of arrival if the producer gives none."""
    if ticks := buffer.timestamp:
        return int(ticks) * 10**9 // int(buffer.timestamp_frequency or 10**9)
    return time.monotonic_ns()
