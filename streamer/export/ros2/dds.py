"""Publishes ROS 2 topics over Cyclone DDS."""

import functools
import logging
import os
import time
from typing import Any

from streamer.core.errors import UsageError
from streamer.core.extras import import_extra
from streamer.core.input import Input
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.plan import Plan
from streamer.export.output import Exporter
from streamer.export.ros2.messages import TF_STATIC, Converter, ros_name

log = logging.getLogger(__name__)

LOOPBACK_ONLY = """<CycloneDDS><Domain id="any">
<General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
<AllowMulticast>false</AllowMulticast></General>
<Discovery><ParticipantIndex>auto</ParticipantIndex>
<MaxAutoParticipantIndex>32</MaxAutoParticipantIndex>
<Peers><Peer address="127.0.0.1"/></Peers></Discovery>
</Domain></CycloneDDS>"""
_SENSOR_DATA_DEPTH = 5


class Dds(Exporter):
    """It stays on loopback, unless ROS's own variables say that it should not."""

    name = "ros2"

    def __init__(self, namespace: str) -> None:
        super().__init__()
        self._namespace, self._converter = namespace, Converter(namespace)
        self._writers: dict[str, Any] = {}
        self._entities: list[Any] = []

    def sinks(self, plan: Plan) -> dict[str, Node]:
        self._inputs = [step.node for step in plan.steps.values() if isinstance(step.node, Input)]
        return super().sinks(plan)

    def claim(self) -> None:
        domains = import_extra("cyclonedds.domain", "ros2")
        from cyclonedds.core import DDSException

        domain = os.environ.get("ROS_DOMAIN_ID") or "0"
        if not domain.isdecimal() or int(domain) > 232:
            raise UsageError(f"ROS_DOMAIN_ID must be from 0 to 232, not '{domain}'.")
        reach = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE")
        local = not os.environ.get("CYCLONEDDS_URI") and reach != "SUBNET"
        try:
            self._entities = [domains.Domain(int(domain), LOOPBACK_ONLY)] if local else []
            self._entities.append(domains.DomainParticipant(int(domain)))
        except DDSException as error:
            raise UsageError(f"DDS did not start: {error}") from None
        self._where = f"domain {domain}, {'on this machine only' if local else 'on the network'}"

    async def ready(self) -> None:
        log.info("Publishing ROS 2 topics under %s/ in %s.", ros_name(self._namespace), self._where)
        self._send(TF_STATIC, self._converter.transforms(self._inputs, time.time_ns()))

    def write(self, topic: str, message: Message) -> None:
        for name, converted in self._converter.convert(topic, message, message.host_ns):
            self._send(name, converted)

    def _send(self, name: str, message: Any) -> None:
        if name not in self._writers:
            self._writers[name] = self._writer(name, message.__msgtype__)
        writer = self._writers[name]
        sample = object.__new__(writer.data_type)
        sample.cdr = self._converter.serialised(message)
        writer.write(sample)

    def _writer(self, name: str, kind: str) -> Any:
        from cyclonedds.pub import DataWriter
        from cyclonedds.qos import Policy, Qos
        from cyclonedds.topic import Topic

        policies = [Policy.Reliability.BestEffort, Policy.History.KeepLast(_SENSOR_DATA_DEPTH)]
        if name == TF_STATIC:
            policies = [Policy.Reliability.Reliable(10**8), Policy.Durability.TransientLocal]
        participant = self._entities[-1]
        topic = Topic(participant, f"rt{name}", _idl_type(self._converter.store, kind))
        plain_cdr = Policy.DataRepresentation(use_cdrv0_representation=True)
        return DataWriter(participant, topic, Qos(*policies, plain_cdr))

    def release(self) -> None:
        self._writers.clear()
        while self._entities:  # The participant before its domain.
            self._entities.pop()


@functools.cache
def _idl_type(store: Any, kind: str) -> Any:
    """The type as DDS must know it. Its samples hold `cdr`, which rosbags writes far faster."""
    from cyclonedds.idl import make_idl_struct, types

    def described(node: Any, detail: Any) -> Any:
        if node.name == "NAME":
            return _idl_type(store, detail)
        if node.name == "BASE":
            return {"string": str, "bool": bool}.get(detail[0]) or getattr(types, detail[0])
        element = described(*detail[0])
        return types.array[element, detail[1]] if node.name == "ARRAY" else types.sequence[element]

    package, _, name = kind.split("/")
    fields = {field: described(*how) for field, how in store.fielddefs[kind][1]}
    made = make_idl_struct(name, f"{package}::msg::dds_::{name}_", fields)
    made.serialize = lambda sample, **_: bytes(sample.cdr)
    return made
