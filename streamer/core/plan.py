"""Checks a graph and builds its nodes, without opening anything."""

import graphlib
from dataclasses import dataclass, field
from typing import NamedTuple

from streamer.core.errors import UsageError, unknown
from streamer.core.graph import Graph, NodeEntry
from streamer.core.input import Input
from streamer.core.message import Message
from streamer.core.node import Node, Source, Timing
from streamer.core.ports import Port, Ports
from streamer.core.registry import find_node


class Feed(NamedTuple):
    """One output of one node."""

    node: str
    position: int
    port: str
    carries: type[Message]


@dataclass
class Step:
    name: str
    node: Node
    ports: Ports
    timing: Timing
    feeds: list[Feed] = field(default_factory=list)
    """What each input port is connected to."""
    queue: int | None = None
    restart: bool = False
    live: bool = False
    """Whether it is a camera or is fed by one, so that its outputs cannot wait."""

    def carries(self, port: Port) -> type[Message]:
        """A generic output has the type of the input of the same name, or else of the first."""
        if not (port.generic and self.feeds):
            return port.carries
        names = [each.name for each in self.ports.inputs]
        return self.feeds[names.index(port.name) if port.name in names else 0].carries


class Plan:
    """A graph's nodes with every parameter and connection checked, upstream ones first."""

    def __init__(self, graph: Graph, all_live: bool = False) -> None:
        if not graph.nodes:
            raise UsageError("The graph has no nodes.")
        self._all_live = all_live
        self.steps: dict[str, Step] = {}
        for name in _upstream_first(graph):
            entry = graph.nodes[name]
            try:
                self.add(name, find_node(entry.uses)(**entry.parameters), entry)
            except UsageError as error:
                raise UsageError(f"Node '{name}': {error}") from None
        self.topics: dict[str, Feed] = {}
        for topic, output in graph.topics.items():
            try:
                self.topics[topic] = self.find(output)
            except UsageError as error:
                raise UsageError(f"Topic '{topic}': {error}") from None

    def add(self, name: str, node: Node, entry: NodeEntry) -> None:
        if isinstance(node, Input):
            node.name = name
        step = Step(
            name, node, node.ports(), node.timing(), queue=entry.queue, restart=entry.restart
        )
        outputs = _outputs_by_port(entry, step.ports)
        for port in step.ports.inputs:
            feed = self.find(outputs[port.name])
            # A plain Message, as from a subscriber, can only be checked when it arrives.
            if feed.carries is not Message and not issubclass(feed.carries, port.carries):
                raise UsageError(
                    f"Its input '{port.name}' takes {port.carries.__name__}, but "
                    f"{outputs[port.name]} gives {feed.carries.__name__}."
                )
            step.feeds.append(feed)
        if isinstance(node, Source):
            if entry.restart:
                raise UsageError("A source cannot `restart`. A camera reconnects by itself.")
            step.live = self._all_live or node.live
        else:
            step.live = any(self.steps[feed.node].live for feed in step.feeds)
        self.steps[name] = step

    def find(self, output: str) -> Feed:
        """Look up "NODE.PORT", or "NODE" for its first output."""
        name, _, port = output.partition(".")
        if name not in self.steps:
            raise unknown("node", name, self.steps, " in this graph")
        step = self.steps[name]
        ports = [each.name for each in step.ports.outputs]
        if not ports:
            raise UsageError(f"Node '{name}' has no output.")
        if port and port not in ports:
            raise unknown("output", port, ports, f" on node '{name}'")
        index = ports.index(port) if port else 0
        return Feed(name, index, ports[index], step.carries(step.ports.outputs[index]))


def _outputs_by_port(entry: NodeEntry, ports: Ports) -> dict[str, str]:
    names = [port.name for port in ports.inputs]
    if entry.feeds and not names:
        raise UsageError("It is a source, so it takes no `from`.")
    outputs = {names[0]: entry.feeds} if isinstance(entry.feeds, str) else dict(entry.feeds or {})
    for name in outputs:
        if name not in names:
            raise unknown("input", name, names)
    for name in names:
        if name not in outputs:
            example = ", ".join(f'{each} = "NODE"' for each in names)
            way = f"{{ {example} }}" if len(names) > 1 else '"NODE"'
            raise UsageError(f"Nothing is connected to its input '{name}'. Write from = {way}.")
    return outputs


def _upstream_first(graph: Graph) -> list[str]:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for name, entry in graph.nodes.items():
        outputs = [entry.feeds] if isinstance(entry.feeds, str) else (entry.feeds or {}).values()
        upstream = [output.partition(".")[0] for output in outputs]
        for other in upstream:
            if other not in graph.nodes:
                raise unknown("node", other, graph.nodes, f" to feed '{name}'")
        sorter.add(name, *upstream)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        raise UsageError(f"The graph has a cycle: {' -> '.join(error.args[1])}.") from None
