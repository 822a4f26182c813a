"""Reads a node's ports from the annotations of its `process` or `read` method."""

import collections.abc
import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from streamer.core.errors import UsageError
from streamer.core.message import Message
from streamer.core.window import Window

_STREAMS = (list, collections.abc.Iterator, collections.abc.Iterable, collections.abc.Generator)


@dataclass(frozen=True)
class Port:
    name: str
    carries: type[Message]
    optional: bool = False
    windowed: bool = False
    generic: bool = False
    """Annotated with a TypeVar. Such an output carries whatever the generic input is given."""


@dataclass(frozen=True)
class Ports:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


def ports_of(function: Callable[..., Any]) -> Ports:
    """Positional parameters are the inputs, and the return type gives the outputs.

    A message type makes one output, called `out`. A NamedTuple of message types makes one for
    each field. Either may be optional, or inside a list or an Iterator.
    """
    title = function.__qualname__
    hints = typing.get_type_hints(function)
    names = [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and parameter.kind is not parameter.KEYWORD_ONLY
    ]
    for name in [*names, "return"]:
        if name not in hints:
            raise UsageError(f"{title} needs an annotation for '{name}', to give that port a type.")
    inputs = tuple(_port(title, name, hints[name]) for name in names)
    if len(inputs) > 1 and any(port.windowed for port in inputs):
        raise UsageError(f"{title} takes a Window, so it can have no other input.")
    if len({port.optional for port in inputs}) > 1:
        raise UsageError(f"The inputs of {title} must be all optional or all required.")
    return Ports(inputs, _outputs(title, hints["return"]))


def _outputs(title: str, annotation: Any) -> tuple[Port, ...]:
    if typing.get_origin(stream := _choices(annotation)[0]) in _STREAMS:
        annotation = typing.get_args(stream)[0]
    if annotation is types.NoneType:
        return ()
    first = _choices(annotation)[0]
    first = typing.get_origin(first) or first
    if hasattr(first, "_fields"):
        fields = typing.get_type_hints(first)
        return tuple(_port(title, name, hint) for name, hint in fields.items())
    return (_port(title, "out", annotation),)


def _choices(annotation: Any) -> tuple[Any, ...]:
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return tuple(each for each in typing.get_args(annotation) if each is not types.NoneType)
    return (annotation,)


def _port(title: str, name: str, annotation: Any) -> Port:
    carries, *others = _choices(annotation)
    optional = carries is not annotation
    windowed = typing.get_origin(carries) is Window
    if windowed:
        (carries,) = typing.get_args(carries)
    if isinstance(carries, TypeVar):
        return Port(name, carries.__bound__ or Message, optional, windowed, generic=True)
    if others or not (inspect.isclass(carries) and issubclass(carries, Message)):
        raise UsageError(
            f"Port '{name}' of {title} is annotated as {annotation}, which is not one message "
            "type. Subclass streamer.Message, and put parameters after a `*`."
        )
    return Port(name, carries, optional, windowed)
