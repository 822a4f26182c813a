"""Finds nodes, drivers and message types by name, through entry points."""

import functools
import pkgutil
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from streamer.core.errors import UsageError, unknown
from streamer.core.message import TYPES, Message
from streamer.core.node import Node, node_class


@functools.cache
def registered(kind: str) -> dict[str, EntryPoint]:
    """The entry points of group `streamer.KIND`: "nodes", "drivers", "messages" or "usb"."""
    return {point.name: point for point in entry_points(group=f"streamer.{kind}")}


def find_node(uses: Any) -> type[Node]:
    """The node class for a registered name, "module:attribute", a class or a function."""
    if not isinstance(uses, str):
        return node_class(uses)
    if ":" not in uses:
        if uses not in registered("nodes"):
            raise unknown("kind of node called", uses, registered("nodes"))
        return node_class(registered("nodes")[uses].load())
    try:
        found = pkgutil.resolve_name(uses)
    except Exception as error:  # Importing runs the user's code, which can raise anything.
        raise UsageError(f"Cannot load '{uses}': {type(error).__name__}: {error}") from error
    return node_class(found)


def find_message_type(name: str) -> type[Message] | None:
    if name not in TYPES and name in registered("messages"):
        registered("messages")[name].load()
    return TYPES.get(name)
