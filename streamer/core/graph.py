"""The description of a graph: which nodes, with which parameters, connected how."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self

from streamer.core.errors import UsageError, unknown
from streamer.core.input import Input
from streamer.core.limits import GRAPH_NODES, check_limit
from streamer.core.registry import find_node

_NODE_NAME = re.compile(r"\w[\w-]*")
# A topic names a folder under --save, so it can never hold "..".
_TOPIC_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


@dataclass
class NodeEntry:
    uses: Any
    feeds: str | Mapping[str, str] | None
    parameters: dict[str, Any]
    queue: int | None = None
    process: str | None = None
    restart: bool = False


RUNTIME_KEYS: dict[str, tuple[Callable[[Any], object], str]] = {
    "queue": (lambda value: type(value) is int and value > 0, "a number of messages, 1 or more"),
    "process": (lambda value: isinstance(value, str) and _NODE_NAME.fullmatch(value), "a name"),
    "restart": (lambda value: isinstance(value, bool), "true or false"),
}
"""What any node can be given beside its own parameters: a test, and the same in words."""


@dataclass
class Graph:
    """A recipe, which can be run any number of times. Each run builds its own nodes."""

    description: str = ""
    nodes: dict[str, NodeEntry] = field(default_factory=dict)
    topics: dict[str, str] = field(default_factory=dict)

    def add(
        self,
        name: str,
        uses: Any,
        feeds: str | Mapping[str, str] | None = None,
        /,
        **parameters: Any,
    ) -> str:
        """Add a node, and return its name.

        `uses` is a registered name, "module:attribute", a node class or a function. `feeds` is
        "NODE" or "NODE.PORT", or a dict of them by input port. Beside its own parameters, any node
        takes `queue`, how many messages may wait at each input; `process`, the name of a worker
        process to run in; and `restart`, to be opened again after an exception.
        """
        if not _NODE_NAME.fullmatch(name):
            raise UsageError(f"'{name}' cannot name a node. Use letters, digits, _ and -.")
        if name in self.nodes:
            raise UsageError(f"The graph already has a node called '{name}'.")
        self.nodes[name] = NodeEntry(uses, feeds, {})
        check_limit(len(self.nodes), GRAPH_NODES, "A graph of {} nodes")
        for parameter, value in parameters.items():
            self.set(f"{name}.{parameter}", value)
        return name

    def topic(self, name: str, output: str | None = None) -> Self:
        """Publish and save `output` ("NODE" or "NODE.PORT", by default `name`) as a topic."""
        if not _TOPIC_NAME.fullmatch(name):
            raise UsageError(f"'{name}' cannot name a topic. Use letters, digits, _, -, . and /.")
        self.topics[name] = output or name
        return self

    def set(self, target: str, value: Any) -> Self:
        """Set the parameter "NODE.PARAM". The value is checked when the graph is.

        "*.PARAM" sets it on every input node, as for the two cameras of a simulated rig.
        """
        if target.startswith("*.") and (inputs := self.input_names()):
            for name in inputs:
                self.set(name + target[1:], value)
            return self
        name, parameter = split_target(target, self.nodes)
        if parameter not in RUNTIME_KEYS:
            self.nodes[name].parameters[parameter] = value
        elif RUNTIME_KEYS[parameter][0](value):
            setattr(self.nodes[name], parameter, value)
        else:
            raise UsageError(f"{target} must be {RUNTIME_KEYS[parameter][1]}, not {value!r}.")
        return self

    def bind(self, *locations: str | PathLike[str]) -> Self:
        """Say what the input nodes open: one location for them all, or "NAME=LOCATION" for each."""
        inputs = self.input_names()
        if locations and not inputs:
            raise UsageError(f"This graph has no input node to open {locations[0]}.")
        bound: dict[str, str] = {}
        for location in map(str, locations):
            name, _, rest = location.partition("=")
            if rest and name in inputs:
                chosen = {name: rest}
            elif rest and len(inputs) > 1 and _NODE_NAME.fullmatch(name):
                raise unknown("input node", name, inputs)
            else:
                chosen = dict.fromkeys(inputs, location)
            for name in chosen.keys() & bound.keys():
                raise UsageError(
                    f"Input '{name}' is given both {bound[name]} and {chosen[name]}. Give each "
                    f"input ({', '.join(inputs)}) once, as NAME=INPUT."
                )
            bound |= chosen
        for name in inputs:
            if name in bound:
                self.set(f"{name}.source", bound[name])
            elif bound and "source" not in self.nodes[name].parameters:
                raise UsageError(f"Input '{name}' has nothing to open. Add {name}=INPUT.")
        return self

    def input_names(self) -> list[str]:
        return [
            name for name, entry in self.nodes.items() if issubclass(find_node(entry.uses), Input)
        ]

    def as_table(self) -> dict[str, Any]:
        """The graph with the structure of a graph file."""
        nodes = {}
        for name, entry in self.nodes.items():
            uses = entry.uses
            if not isinstance(uses, str):
                uses = f"{uses.__module__}:{uses.__qualname__}"
            wiring = {"uses": uses, "from": entry.feeds} | {
                k: getattr(entry, k) for k in RUNTIME_KEYS
            }
            nodes[name] = {key: value for key, value in wiring.items() if value} | entry.parameters
        return {"description": self.description, "nodes": nodes, "topics": self.topics}


def split_target(target: str, nodes: Mapping[str, Any]) -> tuple[str, str]:
    """Split "NODE.PARAM", checking that the node exists."""
    name, _, parameter = target.partition(".")
    if not parameter:
        raise UsageError(f"'{target}' does not name a parameter. Write NODE.PARAM.")
    if name not in nodes:
        raise unknown("node", name, nodes, " in this graph")
    return name, parameter
