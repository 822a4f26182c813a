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
    save: Path | None = None,
    record: Path | None = None,
    record_topics: Annotated[tuple[str, ...], Parameter(name="--record-topic")] = (),
    device: DeviceChoice = DEFAULT_DEVICE,
    playing: Playing = Playing(),  # noqa: B008
) -> None:
    """Run a graph on a camera, a recording or a simulator.

    Args:
        graph: A bundled name or a TOML file.
        inputs: A file, a folder, a device address or sim, the default. NAME=INPUT for several.
        publish: Publish on this ZeroMQ endpoint. With no output option, tcp://127.0.0.1:5555.
        wait_for: Start after this many subscriptions, which then lose nothing of a recording.
        save: Write each message to SAVE/TOPIC/000000.npz, or stack them in an .h5 file.
        record: Record the undecoded inputs to this .mcap file.
        record_topics: Also record this topic. Repeatable.
        device: Where to compute. auto is the GPU if there is one. By default cpu.
    """
    from streamer.cli.execution import execute
    from streamer.transport.publisher import DEFAULT_ENDPOINT

    loaded = load(graph, inputs, settings)
    keeps_nothing = bool(loaded.topics) and not (publish or save or record)
    options = playing.options() | {
        "publish": publish or (DEFAULT_ENDPOINT if keeps_nothing or wait_for else None),
        "wait_for": wait_for,
        "save": save,
        "record": record,
        "record_topics": record_topics,
        "device": device,
    }
    notes = ["This run keeps nothing: add --save or --record for that."] if keeps_nothing else []
    execute(loaded, options, playing.stats, notes)
