"""The node that puts frames on the event clock, and shares the events out between them."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.node import Node, Timing
from streamer.events.frames import Frame, Synced
from streamer.events.messages import Events, Triggers
from streamer.events.pairing import Pairing
from streamer.events.tracking import Exposure
from streamer.events.trigger_choice import PairingSettings

_HURRY_EVENTS = 6_000_000
_MOST_EVENTS = 12_000_000
"""156 MB. Beyond this, or this many packets, the oldest leave through `rest`."""
_MOST_PACKETS = 20_000


class SyncPorts(NamedTuple):
    synced: Synced | None = None
    rest: Events | None = None


class Sync(PairingSettings, Node):
    """Each frame with its exposure and its events. Events that no frame follows go to `rest`."""

    spans_gaps = True

    def timing(self) -> Timing:
        # The frames that it looks at before it begins all come out together.
        return Timing(history=None, delay_ns=2 * 10**9, burst=32)

    def open(self) -> None:
        from streamer.compute.buffers import BufferPool

        self._cut(np.zeros(1, np.int64), 0)
        self._pool = BufferPool(spare=16)
        self._latest: Events | None = None
        self._last_index: int | None = None
        self._ended: set[str] = set()
        self._gap = self._seam_passed = False
        self._begin_take()

    @staticmethod
    def _cut(t: np.ndarray, limit_us: int) -> int:
        from streamer.compute.jit import given
        from streamer.events.words import first_at_or_after

        return int(first_at_or_after(given(t, np.int64), limit_us))

    def _begin_take(self) -> None:
        self._pairing = Pairing(self, self.counts)
        self._frames: deque[Frame] = deque()
        self._packets: deque[Events] = deque()
        self._held = 0
        # Under --loop the two inputs start again separately, and each waits here for the other.
        self._next_take: dict[str, Frame | Events | Triggers] = {}

    def wanted_inputs(self) -> tuple[str, ...]:
        frames_open = not ({"frames"} & (self._ended | self._next_take.keys()))
        events_open = not (
            {"events"} & self._ended or {"events", "triggers"} & self._next_take.keys()
        )
        if frames_open and (self._pairing.needs_frames or not events_open):
            return ("frames",)
        return ("triggers", "events")

    def input_ended(self, port: str) -> Iterator[SyncPorts]:
        self._ended.add(port)
        if port == "frames":
            self._pairing.end_frames()
        elif port == "events":
            self._pairing.advance(0, math.inf)
        return self._results()

    def process(
        self, triggers: Triggers | None, events: Events | None, frames: Frame | None
    ) -> list[SyncPorts]:
        message = triggers or events or frames
        assert message is not None
        port = "triggers" if triggers else "events" if events else "frames"
        if self.playback.loop and self._starts_again(message):
            return self._seam(port, message)
        self._take(message)
        return list(self._results())

    def _starts_again(self, message: Frame | Events | Triggers) -> bool:
        if isinstance(message, Frame):
            return (
                message.gap and self._last_index is not None and message.index <= self._last_index
            )
        if isinstance(message, Triggers) and self._seam_passed:
            self._seam_passed = False  # The first triggers after a seam carry its gap.
            return False
        # A loss leaves a hole in time, and a seam leaves none.
        return message.gap and self._latest is not None and message.start_us == self._latest.end_us

    def _seam(self, port: str, message: Frame | Events | Triggers) -> list[SyncPorts]:
        self._next_take[port] = message
        if port == "frames":
            self._pairing.end_frames()
        else:
            self._pairing.advance(0, math.inf)
        results = list(self._results())
        if "frames" in self._next_take and len(self._next_take) > 1:
            waiting = self._next_take.values()
            self._seam_passed = "triggers" not in self._next_take
            self._begin_take()
            self._latest, self._gap = None, True
            for each in waiting:
                self._take(each)
        return results

    def _take(self, message: Frame | Events | Triggers) -> None:
        if isinstance(message, Triggers):
            self._pairing.add_triggers(message.t, message.id, message.value)
        elif isinstance(message, Events):
            self._latest = message
            self._packets.append(message)
            self._held += len(message)
            self._pairing.advance(message.start_us, message.end_us)
        else:
            self._last_index = message.index
            self._frames.append(message)
            self._pairing.add_frame(
                message.t_ns // 1000, message.on_event_clock, message.exposure_us
            )

    def _results(self) -> Iterator[SyncPorts]:
        for exposure in self._pairing.exposures(hurry=self._held > _HURRY_EVENTS):
            if self._pairing.assumed and self.playback.start_s:
                raise UsageError(
                    "After --start, nothing shows which pulse is the first frame's. Give "
                    "`offset_us` or `first_pulse`, or start at the beginning."
                )
            yield SyncPorts(synced=self._synced(self._frames.popleft(), exposure))
        last = not self._frames and ("frames" in self._ended or "frames" in self._next_take)
        while self._packets and (
            last or self._held > _MOST_EVENTS or len(self._packets) > _MOST_PACKETS
        ):
            packet = self._packets.popleft()
            self._held -= len(packet)
            self._gap |= not last
            self.counts["events_with_no_frame"] += len(packet)
            yield SyncPorts(rest=packet)

    def _synced(self, frame: Frame, exposure: Exposure) -> Synced:
        if self._latest is None:
            raise UsageError("There are frames, but the event camera has sent nothing.")
        t, x, y, p = self._events_before(exposure.end_us)
        t_ns = 500 * (exposure.start_us + exposure.end_us)
        gap, self._gap = self._gap or frame.gap, False
        return Synced(
            frame.image, np.array(exposure[:2], np.int64), t, x, y, p,
            first_during=self._cut(t, exposure.start_us),
            inferred=exposure.inferred,
            index=frame.index,
            frame_t_ns=frame.t_ns,
            width=self._latest.width,
            height=self._latest.height,
            bayer=frame.bayer,
            frame_id=frame.frame_id,
            t_ns=t_ns,
            host_ns=self._latest.host_ns + t_ns - self._latest.t_ns,
            gap=gap,
        )  # fmt: skip

    def _events_before(self, end_us: int) -> list[np.ndarray]:
        """Take the events up to the first that reaches `end_us`."""
        assert self._latest is not None
        parts = [(self._latest, 0)]
        while self._packets and self._packets[0].start_us < end_us:
            packet = self._packets.popleft()
            self._gap |= packet.gap
            cut = len(packet) if packet.end_us <= end_us else self._cut(packet.t, end_us)
            parts.append((packet, cut))
            if packet.end_us > end_us:
                tail = {name: array[cut:] for name, array in packet.arrays().items()}
                later = {
                    "t_ns": 1000 * end_us,
                    "host_ns": packet.host_ns + 1000 * end_us - packet.t_ns,
                }
                self._packets.appendleft(
                    packet.replace(start_us=end_us, gap=False, **later, **tail)
                )
        self._held -= sum(cut for _, cut in parts)
        columns = ([vars(packet)[name][:cut] for packet, cut in parts] for name in "txyp")
        return [self._pool.joined(each) for each in columns]
