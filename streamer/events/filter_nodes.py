"""Nodes that pass on some of each packet's events, and count the rest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.masks import load_mask
from streamer.core.node import Node, Timing
from streamer.events.messages import LARGEST_SIDE, Events

if TYPE_CHECKING:
    from streamer.events.denoising import NeighbourFilter


class _Denoise(Node):
    def _new_filter(self, shape: tuple[int, int]) -> "NeighbourFilter":
        raise NotImplementedError

    def _count_removed(self, count: int) -> None:
        raise NotImplementedError

    def timing(self) -> Timing:
        return Timing(history=None)

    def open(self) -> None:
        both = np.arange(2)  # An event on the sensor and one off it run every kernel.
        self._new_filter((1, 1))(both, both, both, both)
        self.reset()

    def reset(self) -> None:
        self._filter: NeighbourFilter | None = None

    def process(self, events: Events) -> Events:
        shape = (events.height, events.width)
        if self._filter is None or self._filter.shape != shape:
            self._filter = self._new_filter(shape)
        self._filter.removed = self._filter.outside = 0
        kept = self._filter(events.t, events.x, events.y, events.p)
        self._count_removed(self._filter.removed)
        self.counts["events_outside_the_sensor"] += self._filter.outside
        return events.replace(**kept._asdict())


class RemoveHotPixels(_Denoise):
    """Silences pixels for as long as they fire far more often than their neighbours."""

    ratio: Annotated[
        float, Field(ge=1, le=128, description="How many times its neighbours' mean rate is hot.")
    ] = 16.0
    mask: Annotated[
        Path | None, Field(description="A .npy mask of known hot pixels, to use in place of that.")
    ] = None

    def open(self) -> None:
        self._mask = None
        super().open()
        if self.mask:
            self._mask = load_mask(self.mask)
            self._new_filter(self._mask.shape)(*np.zeros((4, 1), int))

    def _new_filter(self, shape: tuple[int, int]) -> "NeighbourFilter":
        from streamer.events.denoising import HotPixelFilter, MaskFilter

        if self._mask is None:
            return HotPixelFilter(shape, self.ratio)
        if self._mask.shape != shape:
            raise UsageError(f"The mask has the shape {self._mask.shape}, and the sensor {shape}.")
        return MaskFilter(self._mask)

    def _count_removed(self, count: int) -> None:
        self.counts["hot_pixel_events"] += count


class RemoveBackground(_Denoise):
    """Removes events that no neighbouring pixel has lately preceded."""

    support_ms: Annotated[
        float, Field(ge=0.001, le=60_000, description="How lately a neighbour must have fired.")
    ] = 10.0

    def _new_filter(self, shape: tuple[int, int]) -> "NeighbourFilter":
        from streamer.events.denoising import BackgroundFilter

        return BackgroundFilter(shape, round(1000 * self.support_ms))

    def _count_removed(self, count: int) -> None:
        self.counts["background_events"] += count


class Crop(Node):
    """The events of a rectangle, as those of a smaller sensor."""

    left: Annotated[int, Field(ge=0, lt=LARGEST_SIDE, description="The first column.")] = 0
    top: Annotated[int, Field(ge=0, lt=LARGEST_SIDE, description="The first row.")] = 0
    width: Annotated[int | None, Field(ge=1, description="By default, to the right edge.")] = None
    height: Annotated[int | None, Field(ge=1, description="By default, to the bottom.")] = None

    def open(self) -> None:
        from streamer.events.columns import NO_EVENTS
        from streamer.events.cropping import crop

        self._crop = crop
        crop(*NO_EVENTS, width=1, height=1)

    def process(self, events: Events) -> Events:
        room_x, room_y = events.width - self.left, events.height - self.top
        width, height = self.width or max(room_x, 1), self.height or max(room_y, 1)
        if width > room_x or height > room_y:
            raise UsageError(
                f"A crop of {width}×{height} from ({self.left}, {self.top}) leaves the "
                f"{events.width}×{events.height} sensor. Lower left, top, width or height."
            )
        columns = (events.t, events.x, events.y, events.p)
        kept = self._crop(*columns, left=self.left, top=self.top, width=width, height=height)
        self.counts["cropped_events"] += len(events) - len(kept.t)
        return events.replace(width=width, height=height, **kept._asdict())
