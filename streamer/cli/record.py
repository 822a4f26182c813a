"""`streamer record`"""

from pathlib import Path

from streamer.cli.options import Playing, Settings


def record(
    *inputs: str,
    out: Path,
    family: str | None = None,
    settings: Settings = (),
    playing: Playing = Playing(),  # noqa: B008
) -> None:
    """Record inputs as they come, with no processing.

    Args:
        inputs: Files, folders or device addresses. NAME=INPUT gives one a name.
        out: The .mcap file to write.
        family: The kind of sensor, such as kinect2 or events, where an input does not show it.
    """
    from streamer.cli.execution import execute
    from streamer.cli.inputs import graph_of_inputs

    graph = graph_of_inputs(inputs, family, settings)
    execute(graph, playing.options() | {"record": out}, playing.stats)
