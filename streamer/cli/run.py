"""`streamer run`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from streamer.cli.options import Playing, Settings, load
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice


def run(
    graph: str,
    /,
    *inputs: str,
    settings: Settings = (),
    publish: str | None = None,
    wait_for: int = 0,
    keys: Path | None = None,
    publish_stats: bool = False,
    save: Path | None = None,
    record: Path | None = None,
    record_topics: Annotated[tuple[str, ...], Parameter(name="--record-topic")] = (),
    video: Path | None = None,
    video_topic: str | None = None,
    fps: float = 30.0,
    view: bool = False,
    view_port: int = 0,
    open: bool = False,
    ros2: str | None = None,
    rerun: bool = False,
    rerun_file: Path | None = None,
    device: DeviceChoice = DEFAULT_DEVICE,
    playing: Playing = Playing(),  # noqa: B008
) -> None:
    """Run a graph on a camera, a recording or a simulator.

    Args:
        graph: A bundled name or a TOML file.
        inputs: A file, a folder, a device address or sim, the default. NAME=INPUT for several.
        publish: Publish on this ZeroMQ endpoint. With no output option, tcp://127.0.0.1:5555.
        wait_for: Start after this many subscriptions, which then lose nothing of a recording.
        keys: Encrypt, and admit only the subscribers in this folder from `streamer keys`.
        publish_stats: Also publish the statistics each second, as the topic statistics.
        save: Write each message to SAVE/TOPIC/000000.npz, or stack them in an .h5 file.
        record: Record the undecoded inputs to this .mcap file.
        record_topics: Also record this topic. Repeatable.
        video: Write a topic's pictures to this .mp4, .mov, .avi or lossless .mkv file.
        video_topic: That topic. By default the first.
        fps: The video's frames a second, whatever the stream's: 30.
        view: Serve the live page, and print its address.
        view_port: Its port on loopback. By default any that is free.
        open: Also open the page in a browser.
        ros2: Publish ROS 2 topics under this namespace.
        rerun: Start Rerun's viewer, and send the topics to it.
        rerun_file: Write them to this .rrd file for Rerun instead.
        device: Where to compute. auto is the GPU if there is one. By default cpu.
    """
    from streamer.cli.execution import execute
    from streamer.transport.endpoints import DEFAULT_ENDPOINT

    loaded = load(graph, inputs, settings)
    view = view or open or bool(view_port)
    others = (save, record, video, view, ros2 is not None, rerun, rerun_file)
    keeps_nothing = bool(loaded.topics) and not (publish or any(others))
    options = playing.options() | {
        "publish": publish
        or (DEFAULT_ENDPOINT if keeps_nothing or wait_for or keys or publish_stats else None),
        "wait_for": wait_for,
        "keys": keys,
        "publish_stats": publish_stats,
        "save": save,
        "record": record,
        "record_topics": record_topics,
        "video": video,
        "video_topic": video_topic,
        "fps": fps,
        "view": view,
        "view_port": view_port,
        "open": open,
        "ros2": ros2,
        "rerun": rerun,
        "rerun_file": rerun_file,
        "device": device,
    }
    notes = ["This run keeps nothing: add --save or --record for that."] if keeps_nothing else []
    execute(loaded, options, playing.stats, notes)
