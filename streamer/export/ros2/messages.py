"""Our messages as ROS 2's, after REP 103 (frames) and REP 118 (depth). docs/ros2.md lists them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from streamer.core.errors import UsageError
from streamer.core.extras import import_extra
from streamer.core.input import Input
from streamer.core.message import Message
from streamer.core.mounting import OPTICAL_TO_BODY
from streamer.events.frames import Synced
from streamer.events.messages import Events, Triggers
from streamer.tof.lens import DISTORTION
from streamer.tof.messages import DepthImage, DepthPng, Mesh, Points, Pose

TF_STATIC = "/tf_static"
_EVENT_PACKET = "event_camera_msgs/msg/EventPacket"
_EVENT_PACKET_FIELDS = (
    "std_msgs/Header header", "uint32 height", "uint32 width", "uint64 seq", "uint64 time_base",
    "string encoding", "bool is_bigendian", "uint8[] events",
)  # fmt: skip
_LONGEST_PACKET_US = 4_000_000
"""An event's time within a packet is 32 bits of nanoseconds."""
_FLOAT32 = 7
_CHANNELS = {
    "u1": "8U",
    "i1": "8S",
    "u2": "16U",
    "i2": "16S",
    "i4": "32S",
    "f4": "32F",
    "f8": "64F",
}
_PHOTOGRAPHS = {
    "8UC1": "mono8",
    "16UC1": "mono16",
    "8UC3": "rgb8",
    "16UC3": "rgb16",
    "8UC4": "rgba8",
}

Converted = Iterator[tuple[str, Any]]


def ros_name(*parts: str) -> str:
    """An absolute topic name. ROS allows only letters, digits and _, and no digit first."""
    words = (re.sub(r"\W", "_", word, flags=re.ASCII) for word in "/".join(parts).split("/"))
    return "".join(f"/_{word}" if word[0].isdigit() else f"/{word}" for word in words if word)


class Converter:
    def __init__(self, namespace: str = "") -> None:
        typesys = import_extra("rosbags.typesys", "ros2")
        self.store = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
        definition = "\n".join(_EVENT_PACKET_FIELDS)
        self.store.register(typesys.get_types_from_msg(definition, _EVENT_PACKET))
        self._namespace = namespace
        self._owners: dict[str, str] = {}
        self._packets: Counter[str] = Counter()

    def serialised(self, message: Any) -> memoryview:
        return self.store.serialize_cdr(message, message.__msgtype__)

    def _new(self, name: str, *fields: Any) -> Any:
        return self.store.types[name.replace("/", "/msg/") if "/msg/" not in name else name](
            *fields
        )

    def _header(self, stamp_ns: int, frame: str) -> Any:
        stamp = self._new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
        return self._new("std_msgs/Header", stamp, frame)

    def _placed(self, kind: str, vector: str, pose: np.ndarray) -> Any:
        turn = Rotation.from_matrix(pose[:3, :3].copy()).as_quat(canonical=True).tolist()
        place = self._new(f"geometry_msgs/{vector}", *pose[:3, 3].tolist())
        return self._new(
            f"geometry_msgs/{kind}", place, self._new("geometry_msgs/Quaternion", *turn)
        )

    def transforms(self, inputs: Iterable[Input], stamp_ns: int) -> Any:
        """For each camera: its optical frame in its body's, and that in any parent's."""
        links = {}
        for node in inputs:
            body = str(getattr(node, "frame_id", node.name))
            links[_optical(body)] = body, OPTICAL_TO_BODY
            if mount := node.mounting():
                links[body] = mount["parent"], np.array(mount["pose"]) @ OPTICAL_TO_BODY.T
        stamped = [
            self._new(
                "geometry_msgs/TransformStamped", self._header(stamp_ns, parent), child,
                self._placed("Transform", "Vector3", pose),
            )
            for child, (parent, pose) in links.items()
        ]  # fmt: skip
        return self._new("tf2_msgs/TFMessage", stamped)

    def convert(self, topic: str, message: Message, stamp_ns: int) -> Converted:
        """Each ROS topic's name, and its message."""
        for part, converted in self._parts(topic, message, stamp_ns):
            name = ros_name(self._namespace, topic, part)
            if self._owners.setdefault(name, topic) != topic:
                raise UsageError(f"'{topic}' and '{self._owners[name]}' are both {name} in ROS.")
            yield name, converted

    def _parts(self, topic: str, message: Message, stamp_ns: int) -> Converted:
        frame = str(getattr(message, "frame_id", ""))
        header = self._header(stamp_ns, _optical(frame))
        match message:
            case Points():
                header = header if message.intrinsics else self._header(stamp_ns, frame)
                yield "", self._cloud(header, message.xyz, message.rgb)
            case Mesh():
                yield "", self._cloud(self._header(stamp_ns, _first(frame)), message.vertices[None])
            case Pose() if message.tracking:
                pose = self._placed("Pose", "Point", message.pose)
                yield (
                    "",
                    self._new(
                        "geometry_msgs/PoseStamped", self._header(stamp_ns, _first(frame)), pose
                    ),
                )
            case Pose():
                pass
            case Events() | Triggers():
                yield from self._events(topic, "", message, stamp_ns, header.frame_id)
            case Synced():
                yield "image", self._image(header, message.image, message.bayer, photograph=True)
                yield from self._events(topic, "events", message, stamp_ns, header.frame_id)
            case DepthImage():
                depth = message.millimetres() if isinstance(message, DepthPng) else message.depth
                # REP 118's depth is along the axis, which it is only with intrinsics.
                yield "image" if message.intrinsics else "range", self._image(header, depth)
                if message.intrinsics:
                    yield "camera_info", self._info(header, message.intrinsics, *depth.shape)
                yield from self._images(header, message, but="depth")
            case _:
                yield from self._images(header, message)

    def _images(self, header: Any, message: Message, but: str = "") -> Converted:
        for name, array in message.arrays().items():
            if name != but and array.ndim in (2, 3) and array.size:
                if array.ndim == 3 and array.shape[2] > 4:  # Planes, such as a voxel grid's.
                    array = np.moveaxis(array, 0, -1)
                bayer = getattr(message, "bayer", None)
                yield name, self._image(header, array, bayer, photograph=name == "image")

    def _image(
        self, header: Any, array: np.ndarray, bayer: str | None = None, photograph: bool = False
    ) -> Any:
        array = np.atleast_3d(array.view(np.uint8) if array.dtype == bool else array)
        kind = array.dtype.str[1:] if array.dtype.str[1:] in _CHANNELS else "f8"
        data = np.ascontiguousarray(array, f"<{kind}").reshape(len(array), -1).view(np.uint8)
        encoding = f"{_CHANNELS[kind]}C{array.shape[2]}"
        if bayer:
            encoding = f"bayer_{bayer.lower()}{8 * array.itemsize}"
        elif photograph:
            encoding = _PHOTOGRAPHS.get(encoding, encoding)
        sizes = array.shape[:2]
        return self._new(
            "sensor_msgs/Image", header, *sizes, encoding, 0, len(data.T), data.ravel()
        )

    def _info(self, header: Any, lens: dict[str, float], height: int, width: int) -> Any:
        matrix = np.array([[lens["fx"], 0, lens["cx"]], [0, lens["fy"], lens["cy"]], [0, 0, 1]])
        return self._new(
            "sensor_msgs/CameraInfo", header, height, width, "plumb_bob",
            np.array([lens.get(name, 0.0) for name in DISTORTION]), matrix.ravel(),
            np.eye(3).ravel(), np.pad(matrix, [(0, 0), (0, 1)]).ravel(), 0, 0,
            self._new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
        )  # fmt: skip

    def _cloud(self, header: Any, xyz: np.ndarray, rgb: np.ndarray | None = None) -> Any:
        names = ["x", "y", "z"] + ["rgb"] * (rgb is not None)
        points = np.zeros((*xyz.shape[:2], len(names)), "<f4")
        points[..., :3] = xyz
        if rgb is not None:  # As PCL packs it.
            points.view(np.uint8)[..., 12:15] = rgb[..., ::-1]
        fields = [
            self._new("sensor_msgs/PointField", e, 4 * n, _FLOAT32, 1) for n, e in enumerate(names)
        ]
        step = 4 * len(names)
        return self._new(
            "sensor_msgs/PointCloud2", header, *xyz.shape[:2], fields, False, step,
            step * xyz.shape[1], points.ravel().view(np.uint8), False,
        )  # fmt: skip

    def _events(
        self, topic: str, part: str, message: Events | Triggers | Synced, stamp_ns: int, frame: str
    ) -> Converted:
        """64 bits each: the polarity, 15 of y, 16 of x, and 32 of nanoseconds since the stamp."""
        if isinstance(message, Triggers):
            sizes, encoding, words = (0, 0), "trigger", message.value.astype("u8") << 63
        else:
            sizes, encoding = (message.height, message.width), "mono"
            words = message.p.astype("u8") << 63 | message.y.astype("u8") << 48
            words |= message.x.astype("u8") << 32
        first_us = min(message.t_ns // 1000, int(message.t.min(initial=2**62)))
        pieces = (message.t - first_us) // _LONGEST_PACKET_US
        for piece in np.unique(pieces).tolist():
            base_us, chosen = first_us + piece * _LONGEST_PACKET_US, pieces == piece
            data = words[chosen] | (1000 * (message.t[chosen] - base_us)).astype("u8")
            header = self._header(stamp_ns + 1000 * base_us - message.t_ns, frame)
            fields = (self._packets[topic], 1000 * base_us, encoding, False)
            yield (
                part,
                self._new(_EVENT_PACKET, header, *sizes, *fields, data.astype("<u8").view("u1")),
            )
            self._packets[topic] += 1


def _optical(frame: str) -> str:
    return f"{frame}_optical_frame" if frame else ""


def _first(frame: str) -> str:
    return f"{frame}_first_optical_frame"
