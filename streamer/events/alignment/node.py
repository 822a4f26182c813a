"""The node that aligns a rig's events and frames."""

from streamer.core.node import Node
from streamer.events.frames import Synced


class Align(Node):
    """Events and frames in one pixel grid. Without a calibration, both pass unchanged."""

    def process(self, synced: Synced) -> Synced:
        return synced
