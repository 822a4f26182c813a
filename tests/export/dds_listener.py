"""Listens as a ROS 2 node would, with types written from ROS's own definitions."""

import json
import struct
from dataclasses import dataclass

from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from streamer.export.ros2.dds import LOOPBACK_ONLY


@dataclass
class Time(IdlStruct, typename="builtin_interfaces::msg::dds_::Time_"):
    sec: types.int32
    nanosec: types.uint32


@dataclass
class Header(IdlStruct, typename="std_msgs::msg::dds_::Header_"):
    stamp: Time
    frame_id: str


@dataclass
class Image(IdlStruct, typename="sensor_msgs::msg::dds_::Image_"):
    header: Header
    height: types.uint32
    width: types.uint32
    encoding: str
    is_bigendian: types.uint8
    step: types.uint32
    data: types.sequence[types.uint8]


@dataclass
class Vector3(IdlStruct, typename="geometry_msgs::msg::dds_::Vector3_"):
    x: types.float64
    y: types.float64
    z: types.float64


@dataclass
class Quaternion(IdlStruct, typename="geometry_msgs::msg::dds_::Quaternion_"):
    x: types.float64
    y: types.float64
    z: types.float64
    w: types.float64


@dataclass
class Transform(IdlStruct, typename="geometry_msgs::msg::dds_::Transform_"):
    translation: Vector3
    rotation: Quaternion


@dataclass
class TransformStamped(IdlStruct, typename="geometry_msgs::msg::dds_::TransformStamped_"):
    header: Header
    child_frame_id: str
    transform: Transform


@dataclass
class TFMessage(IdlStruct, typename="tf2_msgs::msg::dds_::TFMessage_"):
    transforms: types.sequence[TransformStamped]


domain = Domain(71, LOOPBACK_ONLY)
participant = DomainParticipant(71)
latched = Qos(Policy.Reliability.Reliable(10**8), Policy.Durability.TransientLocal)
sensor_data = Qos(Policy.Reliability.BestEffort, Policy.History.KeepLast(5))
image = DataReader(
    participant, Topic(participant, "rt/rig/depth/image", Image), sensor_data
).take_one()
tf = DataReader(participant, Topic(participant, "rt/tf_static", TFMessage), latched).take_one()
(middle,) = struct.unpack_from("<f", bytes(image.data), 212 * image.step + 4 * 256)
print(json.dumps([image.header.frame_id, image.encoding, middle, tf.transforms[0].header.frame_id]))
