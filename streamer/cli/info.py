"""`streamer info`"""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamer.cli import terminal
from streamer.cli.options import Settings
from streamer.core.errors import UsageError

if TYPE_CHECKING:
    from streamer.core.message import Message


def info(file: str, /, *, family: str | None = None, settings: Settings = ()) -> None:
    """Read a recording through, and say what it holds.

    Args:
        file: Any file or folder that run takes as an input.
        family: The kind of sensor, where the file does not show it.
    """
    from streamer.core.input import SIMULATOR

    if file == SIMULATOR or "://" in file:
        raise UsageError(f"{file} is not a file, and never ends.")
    facts: dict[str, str] = {}
    first: dict[str, Message] = {}
    end_ns: dict[str, int] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for stream, message in _messages(file, family, settings, facts):
        first.setdefault(stream, message)
        end_ns[stream] = message.end_ns
        counts[stream, "messages"] += 1
        counts[stream, "gaps"] += message.gap
        if message.ragged:
            counts[stream, "items"] += max(map(len, message.arrays().values()), default=0)
    rows = [
        (
            stream,
            counts[stream, "messages"],
            counts[stream, "items"] or "",
            f"{message.t_ns / 1e9:.6f}",
            f"{(end_ns[stream] - message.t_ns) / 1e9:.6f}",
            counts[stream, "gaps"],
            described(message),
        )
        for stream, message in first.items()
    ]
    console = terminal.console()
    console.print(terminal.table(("", ""), facts.items()), "")
    headings = ("stream", "messages", "items", "start s", "length s", "gaps", "first message")
    console.print(terminal.table(headings, rows, numbers=5))


def described(message: "Message") -> str:
    arrays = [f"{name} {each.dtype}{list(each.shape)}" for name, each in message.arrays().items()]
    return f"{message.type_name}: {', '.join(arrays)}" if arrays else message.type_name


def _messages(
    file: str, family: str | None, settings: tuple[str, ...], facts: dict[str, str]
) -> "Iterator[tuple[str, Message]]":
    from streamer.cli.inputs import graph_of_inputs
    from streamer.core.files import has_suffix
    from streamer.core.input import Input, Undecoded
    from streamer.core.plan import Plan
    from streamer.transport.recording import VERSION, Recording

    graph = graph_of_inputs((file,), family, settings)
    facts["file"] = file
    for name, step in (Plan(graph).steps if graph.nodes else {}).items():
        node = step.node
        assert isinstance(node, Input)
        facts[name] = f"{node.family}, from {node.driver.reads}"
        node.open()
        try:
            for result in node.read():
                if isinstance(result, Undecoded):
                    facts |= _sensor_facts(name, result.message)
                elif result is not None:
                    for port, message in zip(step.ports.outputs, result, strict=True):
                        if message is not None:
                            yield f"{name}.{port.name}", message
        finally:
            node.close()
        facts |= {
            f"{name} {what.replace('_', ' ')}": str(n) for what, n in node.counts.items() if n
        }
    if has_suffix(file, ".mcap"):
        recording = Recording(file)
        facts["format version"] = str(VERSION)
        facts["graph"] = str(recording.graph.get("description") or "without a description")
        if recording.topics:
            yield from ((each.topic, each.message) for each in recording.read(*recording.topics))


def _sensor_facts(name: str, message: "Message") -> dict[str, str]:
    meta = message.meta()
    facts = {f"{name} encoding": meta["encoding"]} if "encoding" in meta else {}
    if "width" in meta:
        facts[f"{name} size"] = f"{meta['width']}x{meta['height']}"
    return facts
