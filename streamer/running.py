"""Running a graph from Python, with the options of `streamer run`."""

import math
import os
from collections.abc import AsyncIterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from streamer.compute.processors import processor_for
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice, choose_device
from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.core.graph import Graph
from streamer.core.iteration import Stream, iterate_in_thread
from streamer.core.output import Output
from streamer.core.playback import Playback
from streamer.core.runtime import Run
from streamer.core.statistics import Statistics


class Options(TypedDict, total=False):
    """Each is the command line option of the same name."""

    publish: str | None
    wait_for: int
    save: str | PathLike[str] | None
    record: str | PathLike[str] | None
    record_topics: Sequence[str]
    compress: Literal["none", "lz4", "zstd"]
    split_mb: float | None
    split_s: float | None
    keys: str | PathLike[str] | None
    public: bool
    publish_stats: bool
    metrics: str | int | None
    video: str | PathLike[str] | None
    video_topic: str | None
    fps: float
    view: bool
    view_port: int
    open: bool
    ros2: str | None
    rerun: bool
    rerun_file: str | PathLike[str] | None
    overwrite: bool
    speed: float | Literal["max"] | None
    live: bool
    loop: bool
    start_s: float
    duration_s: float | None
    device: DeviceChoice


def prepare(graph: Graph, *extra: Output, **options: Unpack[Options]) -> Run:
    """Check the graph and the options, and return a run to `await run.execute()`."""
    if stray := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected option '{min(stray)}'")
    speed, duration_s = options.get("speed"), options.get("duration_s")
    if speed == "max":
        speed = math.inf
    elif speed is None:
        watched = any(map(options.get, ("publish", "live", "view", "rerun")))
        speed = 1.0 if watched or options.get("ros2") is not None else math.inf
    playback = Playback(
        speed=speed,
        live=options.get("live", False),
        loop=options.get("loop", False),
        start_s=options.get("start_s", 0.0),
        duration_s=math.inf if duration_s is None else duration_s,
    )
    device = choose_device(options.get("device", DEFAULT_DEVICE))
    download = None if device == "cpu" else processor_for(device).get
    return Run(
        graph,
        playback,
        [*_outputs(graph, options), *_exports(graph, options), *extra],
        device,
        download,
    )


def run(graph: Graph, *extra: Output, **options: Unpack[Options]) -> Statistics:
    """Run a graph to its end. It also works where an event loop is running, as in a notebook."""
    prepared = prepare(graph, *extra, **options)

    async def execute() -> AsyncIterator[Statistics]:
        yield await prepared.execute()

    (statistics,) = iterate_in_thread(execute())
    return statistics


def stream(graph: Graph, output: str | None = None, **options: Unpack[Options]) -> Stream:
    """The messages of a topic, "NODE" or "NODE.PORT", for `for` or `async for`.

    The default is the graph's first topic, or else its last node.
    """
    return Stream(output, lambda reader: prepare(graph, reader, **options))


def check_distinct(graph: Graph, *outputs: str | PathLike[str] | None) -> None:
    """Refuse to write a file that the run also reads or writes, even with `overwrite`."""
    sources = (entry.parameters.get("source") for entry in graph.nodes.values())
    used = [Path(source) for source in sources if isinstance(source, str | PathLike)]
    for path in (Path(output) for output in outputs if output):
        for other in used:
            linked = os.path.exists(path) and os.path.exists(other) and path.samefile(other)
            if (linked or path.resolve() == other.resolve()) and not os.path.isdir(path):
                raise UsageError(f"{path} is already an input or an output of this run.")
        used.append(path)


def _outputs(graph: Graph, options: Options) -> list[Output]:
    publish, save, record = options.get("publish"), options.get("save"), options.get("record")
    wait_for, overwrite = options.get("wait_for", 0), options.get("overwrite", False)
    if wait_for < 0 or (wait_for and not publish):
        raise UsageError("--wait-for takes a number of subscriptions, and needs --publish.")
    if options.get("record_topics") and not record:
        raise UsageError("--record-topic needs --record FILE.mcap.")
    if not publish and (options.get("keys") or options.get("publish_stats")):
        raise UsageError("--keys and --publish-stats need --publish.")
    if record and not has_suffix(Path(record), ".mcap"):
        raise UsageError(f"A recording's name must end in .mcap, and {record} does not.")
    if save and not graph.topics:
        raise UsageError("This graph has no [topics], so there is nothing to save.")
    check_distinct(graph, save, record, options.get("video"), options.get("rerun_file"))

    # Each transport is imported only if it is used, which keeps the start quick.
    outputs: list[Output] = []
    public = options.get("public", False)
    if publish:
        from streamer.transport.publisher import Publisher

        keys = Path(folder) if (folder := options.get("keys")) else None
        outputs.append(
            Publisher(publish, wait_for, keys, public, options.get("publish_stats", False))
        )
    if (address := options.get("metrics")) is not None:
        from streamer.transport.metrics import Metrics

        outputs.append(Metrics(str(address), public))
    if any(entry.process for entry in graph.nodes.values()):
        from streamer.workers.placement import Workers

        outputs.append(Workers(graph))
    if save and has_suffix(Path(save), ".h5", ".hdf5"):
        from streamer.transport.hdf5 import Hdf5File

        outputs.append(Hdf5File(Path(save), overwrite))
    elif save:
        from streamer.transport.npz import NpzFolder

        outputs.append(NpzFolder(Path(save), overwrite))
    if record:
        from streamer.transport.parts import Storing
        from streamer.transport.recorder import Recorder
        from streamer.transport.recording import is_later_part, later_parts

        if is_later_part(Path(record)):
            raise UsageError(f"{record} is named as a part of a recording. Choose another name.")
        check_distinct(graph, *later_parts(Path(record)))  # Overwriting deletes them.
        topics = options.get("record_topics", ())
        topics = [topics] if isinstance(topics, str) else topics
        limits = (options.get("split_mb"), options.get("split_s"))
        storing = Storing(
            options.get("compress", "none"), *(math.inf if e is None else e for e in limits)
        )
        outputs.append(Recorder(Path(record), graph.as_table(), topics, overwrite, storing))
    return outputs


def _exports(graph: Graph, options: Options) -> list[Output]:
    outputs: list[Output] = []
    overwrite, rerun_file = options.get("overwrite", False), options.get("rerun_file")
    if video := options.get("video"):
        from streamer.export.video import VideoFile

        if not graph.topics:
            raise UsageError("This graph has no [topics], so there is nothing to make a video of.")
        fps, topic = options.get("fps", 30.0), options.get("video_topic")
        outputs.append(VideoFile(Path(video), fps, topic, overwrite))
    if options.get("view"):
        from streamer.view.output import View

        outputs.append(View(options.get("view_port", 0), options.get("open", False)))
    if (namespace := options.get("ros2")) is not None:
        from streamer.export.ros2.dds import Dds

        outputs.append(Dds(namespace))
    if options.get("rerun") or rerun_file:
        from streamer.export.rerun import Rerun

        outputs.append(Rerun(Path(rerun_file) if rerun_file else None, overwrite))
    return outputs
