"""What the readers of files of taps share."""

import logging
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.compute.buffers import BufferPool
from streamer.core.errors import UsageError
from streamer.core.input import Driver, Input
from streamer.tof.itof.input import ItofInput
from streamer.tof.itof.messages import Taps
from streamer_drivers.itof.profile import ProfileName

log = logging.getLogger(__name__)


class TapFile(Driver):
    """Define `_survey` and `_planes`."""

    profile: ProfileName = None
    find_lost_taps: Annotated[
        bool, Field(description="Compare neighbouring cycles, and leave out a faulty one.")
    ] = True

    def _survey(self, location: str, node: ItofInput) -> tuple[Taps, int]:
        """Check the file. Return a message that lacks only its taps, and how many planes follow."""
        raise NotImplementedError

    def _planes(self) -> Iterator[np.ndarray]:
        """Each tap's image in turn."""
        raise NotImplementedError

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, ItofInput)
        self._node = node
        self._blank, self._count = self._survey(location, node)
        if self._count < (taps := len(self._blank.tap_degrees)):
            raise UsageError(f"{location} holds {self._count} of the {taps} taps of one cycle.")

    def read(self) -> Iterator[Taps]:
        from streamer_drivers.itof.lost_taps import cycles_of

        taps, pool = len(self._blank.tap_degrees), BufferPool()
        gap = given_any = False
        for index, planes in cycles_of(self._planes(), taps, self.find_lost_taps):
            if 0 < len(planes) < taps:
                problem = f"its last cycle has {len(planes)} of {taps} taps, and is left out"
                log.warning("%s is cut short: %s.", self._node.source, problem)
                break
            cycle = pool.empty((taps, *planes[0].shape), _dtype(planes[0])) if planes else None
            if cycle is None or not self._usable(np.stack(planes, out=cycle), index):
                self._tell("cycles_with_a_lost_tap", index, "lacks a tap, and is left out")
                gap = True
                continue
            self.progress = min(1.0, (index + 1) * taps / self._count)
            yield self._blank.replace(taps=cycle, t_ns=self._node.cycle_time_ns(index), gap=gap)
            gap, given_any = False, True
        if not given_any:
            raise UsageError(f"In every cycle of {self._node.source}, a tap is lost or all NaN.")

    def _usable(self, cycle: np.ndarray, index: int) -> bool:
        if cycle.dtype.kind != "f" or (finite := np.isfinite(cycle)).all():
            return True
        self._tell("cycles_with_NaN_taps", index, "has NaN or infinite taps, which give no depth")
        return bool(finite.any(axis=(1, 2)).all())

    def _tell(self, count: str, index: int, problem: str) -> None:
        self._node.counts[count] += 1
        if self._node.counts[count] == 1:
            log.warning("Cycle %d of %s %s.", index, self._node.source, problem)


def _dtype(plane: np.ndarray) -> np.dtype:
    return plane.dtype.newbyteorder("=")
