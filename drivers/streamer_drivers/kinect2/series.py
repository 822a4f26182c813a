"""Gives times to packets that come from files with no clock."""

from collections.abc import Callable, Iterator

import numpy as np

from streamer.tof.kinect2.messages import KinectPacket
from streamer.tof.kinect2.sensor import FRAME_RATE_HZ


def frame_time_ns(position: int) -> int:
    return round(position * 1e9 / FRAME_RATE_HZ)


def packets_at(
    positions: list[int], read: Callable[[int], tuple[np.ndarray, np.ndarray | None]]
) -> Iterator[KinectPacket]:
    """`read(i)`, a packet and any JPEG, at frame `positions[i]`, with any gaps marked."""
    for index, position in enumerate(positions):
        gap = index > 0 and position > positions[index - 1] + 1
        packet = KinectPacket(*read(index), t_ns=frame_time_ns(position), gap=gap)
        packet.validate()
        yield packet
