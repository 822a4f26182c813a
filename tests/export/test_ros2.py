import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

import streamer
from helpers import PATIENCE_S, command
from streamer.export.ros2.messages import ros_name


def read_bag(path):
    topics = {}
    with AnyReader([path]) as reader:
        assert {each.ext.serialization_format for each in reader.connections} == {"cdr"}
        for connection, _, data in reader.messages():
            topics.setdefault(connection.topic, []).append(
                reader.deserialize(data, connection.msgtype)
            )
    return topics


def stamp_ns(message):
    return 10**9 * message.header.stamp.sec + message.header.stamp.nanosec


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    path = tmp_path_factory.mktemp("take") / "take.mcap"
    settings = {"input.color": True, "input.mount": [1, 0, 2, 0, 0, 90], "input.frame_id": "head"}
    graph = streamer.load("kinect-fusion", set=settings)
    streamer.run(graph, record=path, record_topics=["pose"], duration_s=0.1)
    return path


def test_a_kinect_recording_reads_back_with_equal_values_and_stamps(cli, take, tmp_path):
    assert cli("export", take, tmp_path / "bag", "--to", "ros2")[0] == 0
    assert sorted(e.suffix for e in (tmp_path / "bag").iterdir()) == [".mcap", ".yaml"]
    bag, graph = read_bag(tmp_path / "bag"), streamer.load("kinect-points", take)
    for image, info, ours in zip(
        bag["/depth/image"], bag["/depth/camera_info"], streamer.stream(graph, "depth"), strict=True
    ):
        assert (image.encoding, image.header.frame_id) == ("32FC1", "head_optical_frame")
        assert (image.data.tobytes(), image.step) == (ours.depth.tobytes(), 2048)
        assert stamp_ns(image) == stamp_ns(info) == ours.t_ns
        assert [*info.k[[0, 4, 2, 5]], *info.d] == [
            ours.intrinsics[n] for n in ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
        ]
    for cloud, ours in zip(bag["/points"], streamer.stream(graph), strict=True):
        points = cloud.data.reshape(cloud.height, cloud.width, cloud.point_step)
        assert [(e.name, e.offset) for e in cloud.fields] == [
            ("x", 0),
            ("y", 4),
            ("z", 8),
            ("rgb", 12),
        ]
        assert points[..., :12].tobytes() == ours.xyz.tobytes()
        np.testing.assert_array_equal(points[..., 14:11:-1], ours.rgb)
    poses = [each.message for each in streamer.Recording(take).read("pose")]
    for stamped, ours in zip(bag["/pose"], poses, strict=True):
        place = stamped.pose.position
        assert ([place.x, place.y, place.z], stamp_ns(stamped)) == (
            list(ours.pose[:3, 3]),
            ours.t_ns,
        )


def test_the_static_transforms_follow_rep_103(cli, take, tmp_path):
    assert cli("export", take, tmp_path, "--to", "ros2", "--clock", "host")[0] == 0
    bag, (first, *_) = read_bag(tmp_path), streamer.stream(streamer.load("kinect-depth", take))
    assert stamp_ns(bag["/points"][0]) == first.host_ns
    links = {e.child_frame_id: e for e in bag["/tf_static"][0].transforms}
    point, frame = np.array([0.1, 0.2, 3.0]), "head_optical_frame"
    while link := links.get(frame):
        q, t, frame = link.transform.rotation, link.transform.translation, link.header.frame_id
        point = Rotation.from_quat([q.x, q.y, q.z, q.w]).apply(point) + np.array([t.x, t.y, t.z])
    assert (frame, point) == ("base_link", pytest.approx([1.1, 3, 1.8]))


def test_every_event_and_trigger_reads_back(cli, data, tmp_path):
    source = data("events/two_triggers.raw")
    assert cli("export", source, tmp_path / "bag", "--to", "ros2")[0] == 0
    bag, graph = read_bag(tmp_path / "bag"), streamer.load("events", source)
    for topic, columns in [("events", "xyp"), ("triggers", ["value"])]:
        packets, ours = bag[f"/{topic}"], list(streamer.stream(graph, topic))
        words = np.concatenate([each.events.view("<u8") for each in packets]).astype(object)
        bases = np.concatenate([[each.time_base] * (len(each.events) // 8) for each in packets])
        found = {"t": (bases + words % 2**32) // 1000, "x": words >> 32 & 0xFFFF}
        found |= {"y": words >> 48 & 0x7FFF, "p": words >> 63, "value": words >> 63}
        for name in ("t", *columns):
            assert found[name].tolist() == np.concatenate([getattr(e, name) for e in ours]).tolist()
        assert [(e.seq, stamp_ns(e)) for e in packets] == [
            (n, e.time_base) for n, e in enumerate(packets)
        ]


@pytest.mark.parametrize(
    ("graph", "topic", "encoding"),
    [
        ("itof-depth", "/depth/range", "32FC1"),
        ("spad-flow", "/flow/flow", "32FC2"),
        ("spad-edges", "/edges/mask", "8UC1"),
        ("event-voxels", "/voxels/voxels", "32FC5"),
        ("event-sync", "/synced/image", "mono8"),
        ("two-kinects", "/left_mm/image", "16UC1"),
    ],
)
def test_other_graphs_export_as_images(cli, tmp_path, graph, topic, encoding):
    assert (
        cli("export", "sim", tmp_path, "--to", "ros2", "--graph", graph, "--duration", 0.2)[0] == 0
    )
    image = read_bag(tmp_path)[topic][0]
    assert (image.encoding, len(image.data)) == (encoding, image.step * image.height)


def test_an_export_never_writes_into_a_folder_that_holds_something(cli, take, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for to in ("ros2", "ply", "tum"):
        assert cli("export", take, tmp_path, "--to", to)[0] == 2
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]


def test_names_become_valid_in_ros():
    assert ros_name("/rig-1/", "2nd.cam", "") == "/rig_1/_2nd_cam"


def test_another_process_hears_depth_and_the_static_transforms_over_dds(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "71")
    for name in ("CYCLONEDDS_URI", "ROS_AUTOMATIC_DISCOVERY_RANGE"):
        monkeypatch.delenv(name, raising=False)
    still = ("--set", "input.motion=0", "--set", "input.noise=0", "--duration", PATIENCE_S)
    with command("run", "kinect-depth", *still, "--ros2", "rig") as run:
        while (
            "ROS 2 topics under /rig/ in domain 71, on this machine only"
            not in run.stderr.readline()
        ):
            assert run.poll() is None
        listener = [sys.executable, Path(__file__).with_name("dds_listener.py")]
        heard = json.loads(subprocess.check_output(listener, timeout=PATIENCE_S))
    graph = streamer.load("kinect-depth", set={"input.noise": 0})
    (ours,) = streamer.stream(graph, duration_s=0.01)
    assert heard == ["kinect2_optical_frame", "32FC1", float(ours.depth[212, 256]), "kinect2"]
