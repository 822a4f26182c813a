"""Wire format, version 1: a msgpack header, then one frame for each array."""

import dataclasses
import functools
import math
import re
import typing
from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired

import msgpack
import numpy as np
from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from streamer.core.errors import UsageError
from streamer.core.limits import HEADER_BYTES, MESSAGE_BYTES, check_limit
from streamer.core.message import RESERVED_NAMES, Foreign, Message
from streamer.core.registry import find_message_type

VERSION = 1
END = "end"
_NUMERIC_DTYPE = re.compile(r"[<|][biufc][0-9]{1,2}")
_HEADER_TYPES = {
    "type": str,
    "seq": int,
    "t_ns": int,
    "host_ns": int,
    "arrays": list,
    "meta": dict,
}


class MalformedError(UsageError):
    """The frames are not a message of this format."""


class Decoded(NamedTuple):
    seq: int
    message: Message | None
    """None for the end of the topic."""


def describe(message: Message, seq: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A message's header, and its arrays in C order and little-endian."""
    arrays = {}
    for name, array in message.arrays().items():
        if array.dtype.kind not in "biufc":
            raise TypeError(f"{message.type_name}.{name} holds {array.dtype}, not numbers")
        arrays[name] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    header = {
        "v": VERSION,
        "type": message.type_name,
        "seq": seq,
        "t_ns": int(message.t_ns),
        "host_ns": int(message.host_ns),
        "arrays": [
            {"name": name, "dtype": array.dtype.str, "shape": list(array.shape)}
            for name, array in arrays.items()
        ],
        "meta": _portable(message.meta()),
    }
    return header, arrays


def _portable(value: Any) -> Any:
    """A field as both msgpack and JSON can write it, and read it back the same."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.number | np.bool_):
        return _portable(value.item())
    if isinstance(value, list | tuple):
        return [_portable(each) for each in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _portable(each) for key, each in value.items()}
    raise TypeError(
        f"a field cannot hold this {type(value).__name__}: it is an array, or else numbers, text, "
        "and lists and dicts of those with text for keys"
    )


def encode(message: Message, seq: int) -> list[Any]:
    """The frames that follow the topic. Those of the arrays are views, not copies."""
    header, arrays = describe(message, seq)
    frames = (array.reshape(-1).view(np.uint8).data for array in arrays.values())
    packed, size = msgpack.packb(header), sum(each.nbytes for each in arrays.values())
    check_limit(len(packed), HEADER_BYTES, "A header of {} bytes")
    check_limit(size, MESSAGE_BYTES, "A message of {} bytes")
    return [packed, *frames]


def encode_end(seq: int, t_ns: int, host_ns: int) -> list[Any]:
    header, _ = describe(Message(t_ns=t_ns, host_ns=host_ns), seq)
    return [msgpack.packb(header | {"type": END, "meta": {}})]


def decode(frames: Sequence[Any]) -> Decoded:
    """Read the frames that follow the topic. The arrays are read-only, and views if possible."""
    try:
        check_limit(len(frames[0]), HEADER_BYTES, "a header of {} bytes")
        header = _checked(msgpack.unpackb(frames[0]), len(frames) - 1)
        if header["type"] == END:
            return Decoded(header["seq"], None)
        fields = {"gap": False, **_portable(header["meta"])}
        for entry, frame in zip(header["arrays"], frames[1:], strict=True):
            if entry["name"] in fields:
                raise ValueError(f"'{entry['name']}' appears twice")
            fields[entry["name"]] = _array(entry["dtype"], entry["shape"], frame)
        fields.update(t_ns=header["t_ns"], host_ns=header["host_ns"])
        return Decoded(header["seq"], _message(header["type"], fields))
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise MalformedError(f"Malformed message: {error or type(error).__name__}.") from error


def _checked(header: Any, array_frames: int) -> dict[str, Any]:
    if not isinstance(header, dict):
        raise ValueError("the header is not a map")
    if header.get("v") != VERSION:
        raise ValueError(f"it has format version {header.get('v')!r}, and we read {VERSION}")
    for key, kind in _HEADER_TYPES.items():
        if not isinstance(header.get(key), kind):
            raise ValueError(f"'{key}' is missing from the header, or has the wrong type")
    if max(header["t_ns"], header["host_ns"]) >= 2**62:
        raise ValueError("its time is out of range")
    if len(header["arrays"]) != array_frames:
        raise ValueError(f"it lists {len(header['arrays'])} arrays and has {array_frames}")
    return header


def _array(dtype: str, shape: list[int], frame: Any) -> np.ndarray:
    if not _NUMERIC_DTYPE.fullmatch(dtype):
        raise ValueError(f"{dtype!r} is not a little-endian numeric dtype")
    array = np.frombuffer(frame, dtype)
    if not all(type(n) is int and n >= 0 for n in shape) or math.prod(shape) != array.size:
        raise ValueError(f"{array.size} values do not have shape {shape}")
    # ZeroMQ packs small frames together at any offset, and kernels assume alignment.
    array = np.require(array, requirements="A").reshape(shape)
    array.setflags(write=False)
    return array


def _message(type_name: str, fields: dict[str, Any]) -> Message:
    if not all(isinstance(name, str) and name not in RESERVED_NAMES for name in fields):
        raise ValueError("a field has a reserved name")
    if not isinstance(fields["gap"], bool):
        raise ValueError("'gap' is not true or false")
    cls = find_message_type(type_name)
    if cls is None or cls is Foreign or not _fit(fields, cls):
        return Foreign().replace(_type_name=type_name, **fields)
    message = object.__new__(cls)
    vars(message).update(fields)
    message.validate()
    return message


def _fit(fields: dict[str, Any], cls: type[Message]) -> bool:
    try:
        _checker(cls).validate_python(fields, strict=True)  # type: ignore[arg-type]
    except ValueError:
        return False
    return True


@functools.cache
def _checker(cls: type[Message]) -> TypeAdapter[Any]:
    """Of the fields' presence and, for our own types, whose annotations are exact, their kinds."""
    hints = typing.get_type_hints(cls) if cls.__module__.startswith("streamer.") else {}
    kinds = {}
    for each in dataclasses.fields(cls):
        kind = hints.get(each.name, Any)
        kinds[each.name] = kind if each.default is dataclasses.MISSING else NotRequired[kind]
    table = TypedDict(cls.__name__, kinds)  # type: ignore[misc]
    return TypeAdapter(with_config(ConfigDict(arbitrary_types_allowed=True))(table))
