"""Writes a rosbag2 folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamer.core.errors import UsageError
from streamer.core.input import Input
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.plan import Plan
from streamer.export.output import Exporter, claim_folder
from streamer.export.ros2.messages import TF_STATIC, Converter

_METADATA_VERSION = 8
"""The last that Humble reads."""


class Bag(Exporter):
    name = "ros2"

    def __init__(self, path: Path, stamp_ns: Callable[[Message], int]) -> None:
        super().__init__()
        self._path, self._stamp_ns, self._converter = path, stamp_ns, Converter()
        self._writer: Any = None
        self._connections: dict[str, Any] = {}

    def sinks(self, plan: Plan) -> dict[str, Node]:
        self._inputs = [step.node for step in plan.steps.values() if isinstance(step.node, Input)]
        return super().sinks(plan)

    def claim(self) -> None:
        claim_folder(self._path)

    def write(self, topic: str, message: Message) -> None:
        stamp_ns = self._stamp_ns(message)
        for name, converted in self._converter.convert(topic, message, stamp_ns):
            if self._writer is None:
                self._open()
                self._store(TF_STATIC, self._converter.transforms(self._inputs, stamp_ns), stamp_ns)
            stamp = converted.header.stamp
            self._store(name, converted, 10**9 * stamp.sec + stamp.nanosec)

    def _open(self) -> None:
        from rosbags.rosbag2 import StoragePlugin, Writer

        if self._path.exists():
            self._path.rmdir()  # It is empty, and the writer insists on making it.
        writer = Writer(self._path, version=_METADATA_VERSION, storage_plugin=StoragePlugin.MCAP)
        writer.open()
        self._writer = writer

    def _store(self, name: str, message: Any, stamp_ns: int) -> None:
        if name not in self._connections:
            self._connections[name] = self._writer.add_connection(
                name, message.__msgtype__, typestore=self._converter.store,
                offered_qos_profiles=[_latched()] if name == TF_STATIC else [],
            )  # fmt: skip
        data = self._converter.serialised(message)
        self._writer.write(self._connections[name], max(stamp_ns, 0), data)

    def finish(self) -> None:
        if self._writer is None:
            raise UsageError("There is nothing that ROS 2 has a message for.")

    def release(self) -> None:
        if self._writer:
            self._writer.close()


def _latched() -> Any:
    """So that a listener which joins late still gets the transforms when the bag is played."""
    from rosbags import interfaces as ros

    never = ros.QosTime(0, 0)
    return ros.Qos(
        ros.QosHistory.KEEP_LAST, 1, ros.QosReliability.RELIABLE, ros.QosDurability.TRANSIENT_LOCAL,
        never, never, ros.QosLiveliness.AUTOMATIC, never, False,
    )  # fmt: skip
