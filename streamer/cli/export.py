"""`streamer export`"""

import operator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from streamer.cli.options import Settings, load, parsed
from streamer.core.errors import UsageError

if TYPE_CHECKING:
    from streamer.core.graph import Graph

_PLACE = ("frame_id", "mount", "parent_frame")


def export(
    recording: str,
    out: Path,
    /,
    *,
    to: Literal["ros2", "ply", "tum"],
    graph: str | None = None,
    clock: Literal["host", "sensor"] | None = None,
    start: float = 0.0,
    duration: float | None = None,
    settings: Settings = (),
) -> None:
    """Decode a recording into a rosbag2 folder, PLY files or a TUM RGB-D folder.

    Args:
        recording: An .mcap file, or any other file or folder that run takes.
        out: The folder to make.
        to: The format.
        graph: Export this graph's topics. By default each sensor's usual ones, and those recorded.
        clock: Stamp with Unix time, the default for what a camera gave, or with the sensor's.
        start: Skip this many seconds.
        duration: Stop after this many seconds.
    """
    from streamer.cli.execution import execute
    from streamer.core.files import has_suffix
    from streamer.core.input import SIMULATOR
    from streamer.transport.recording import Recording

    if duration is None and (recording == SIMULATOR or "://" in recording):
        raise UsageError(f"{recording} never ends. Add --duration, or record it first.")
    loaded = load(graph, (recording,), ()) if graph else _usual_graph(recording, to)
    stored = Recording(recording) if has_suffix(recording, ".mcap") else None
    nodes = _stored_nodes(stored.graph) if stored else {}
    for name in nodes.keys() & loaded.input_names():
        place = {key: value for key, value in nodes[name].items() if key in _PLACE}
        loaded.nodes[name].parameters.update(place)
    for index, topic in enumerate(stored.topics if stored and not graph else ()):
        loaded.topic(
            topic, loaded.add(f"recorded-{index}", "recorded", path=recording, topic=topic)
        )
    for target, value in parsed(settings).items():
        loaded.set(target, value)
    # A file or a simulator can be recorded at any pace, so its Unix times say nothing of the scene.
    sources = [recording, *(str(each.get("source")) for each in nodes.values())]
    host = clock == "host" or (clock is None and any("://" in each for each in sources))
    output = _exporter(to, out, operator.attrgetter("host_ns" if host else "t_ns"))
    execute(loaded, {"start_s": start, "duration_s": duration}, None, outputs=[output])


def _stored_nodes(graph: Any) -> dict[str, dict[str, Any]]:
    nodes = graph.get("nodes") if isinstance(graph, dict) else None
    return (
        {k: v for k, v in nodes.items() if isinstance(v, dict)} if isinstance(nodes, dict) else {}
    )


def _exporter(to: str, out: Path, stamp_ns: Any) -> Any:
    from streamer.export.ply import PlyFolder
    from streamer.export.ros2.bag import Bag
    from streamer.export.tum import TumFolder

    return PlyFolder(out) if to == "ply" else (Bag if to == "ros2" else TumFolder)(out, stamp_ns)


def _usual_graph(recording: str, to: str) -> "Graph":
    """With several inputs of one family, names begin with the input's."""
    from streamer.cli.inputs import graph_of_inputs

    graph = graph_of_inputs((recording,), None, ())
    inputs = {name: entry.uses.partition(".")[0] for name, entry in graph.nodes.items()}
    for name, family in inputs.items():
        start = f"{name}_" if list(inputs.values()).count(family) > 1 else ""
        if family in ("kinect2", "itof"):
            port = "raw" if family == "kinect2" else "taps"
            graph.topic(depth := graph.add(f"{start}depth", f"{family}.depth", f"{name}.{port}"))
        if family == "kinect2":
            feeds = {
                "points": graph.add(f"{start}cloud", "tof.points", depth),
                "raw": f"{name}.raw",
            }
            graph.topic(graph.add(f"{start}points", "kinect2.color", feeds))
        elif family == "itof" and to != "ros2":
            graph.topic(graph.add(f"{start}points", "tof.points", depth))
        elif family == "photon":
            graph.topic(graph.add(f"{start}counts", "photon.counts", f"{name}.frames"))
        for port in {"events": ("events", "triggers"), "frames": ("frames",)}.get(family, ()):
            graph.topic(start + port, f"{name}.{port}")
    return graph
