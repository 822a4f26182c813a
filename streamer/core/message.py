"""The base of everything that travels through a graph."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

UNSET = -(2**63)
"""The value of `t_ns` and `host_ns` until the runtime fills them in."""

TYPES: dict[str, type["Message"]] = {}
"""Every message type defined so far, by the name that it has on the wire."""


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class _Fields:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Message(_Fields):
    """An immutable record. Subclass it and annotate the fields, as with a dataclass.

    Fields that hold arrays travel as arrays. The others travel as `meta`, and must be numbers,
    text, None, or lists and dicts of those. A node that leaves the two times unset gets those
    of its input.
    """

    t_ns: int = field(default=UNSET, kw_only=True)
    """The instant that the data describes, on the sensor's clock."""
    host_ns: int = field(default=UNSET, kw_only=True)
    """The same instant as Unix time."""
    gap: bool = field(default=False, kw_only=True)
    """True if data is missing between the previous message and this one."""

    droppable: ClassVar[bool] = True
    """False for types that an edge must keep even when a camera outruns the graph."""
    timeless: ClassVar[bool] = False
    """True for calibration and the like, which is kept whichever span of an input is played."""
    ragged: ClassVar[bool] = False
    """True if the arrays are lists whose length varies from one message to the next."""

    def __init_subclass__(cls) -> None:
        if taken := RESERVED_NAMES.intersection(cls.__annotations__):
            raise TypeError(f"{cls.__name__} cannot have a field called '{min(taken)}'.")
        super().__init_subclass__()
        TYPES.setdefault(cls.__name__, cls)

    @property
    def type_name(self) -> str:
        return type(self).__name__

    @property
    def end_ns(self) -> int:
        """When the data is complete: later than `t_ns` for types that cover a span."""
        return self.t_ns

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if _is_array(value)}

    def gpu_arrays(self) -> dict[str, Any]:
        """Those of `arrays` that are CuPy's."""
        return {name: value for name, value in vars(self).items() if _on_gpu(value)}

    def ragged_arrays(self) -> dict[str, np.ndarray]:
        """Those that vary in length. A type in which only some do overrides this."""
        return self.arrays() if self.ragged else {}

    def meta(self) -> dict[str, Any]:
        """Every field but the arrays and the two times."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("t_ns", "host_ns", "_type_name") and not _is_array(value)
        }

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. It shares the other arrays."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    def shifted(self, by_ns: int) -> Self:
        """The same data, later by `by_ns`. Types that hold times of their own extend this."""
        host_ns = UNSET if self.host_ns == UNSET else self.host_ns + by_ns
        return self.replace(t_ns=self.t_ns + by_ns, host_ns=host_ns)

    def clipped(self, start_ns: int, stop_ns: int) -> Self | None:
        """The part in [start_ns, stop_ns), or None. Types that cover a span override this."""
        return self if start_ns <= self.t_ns < stop_ns else None

    def validate(self) -> None:
        """Raise ValueError if the fields contradict each other. Called on received ones."""


# `header` is taken in saved files, and the other two are keywords of numpy.savez.
RESERVED_NAMES = frozenset(dir(Message)) - {"t_ns", "host_ns", "gap"} | {
    "_type_name",
    "header",
    "file",
    "allow_pickle",
}


class Foreign(Message):
    """A received message of a type that is not defined here. Its fields are attributes."""

    @property
    def type_name(self) -> str:
        return str(vars(self)["_type_name"])

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"This message has no field '{name}'.")


def _on_gpu(value: Any) -> bool:
    return hasattr(value, "__cuda_array_interface__")


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or _on_gpu(value)


def seal(message: Message) -> int:
    """Make the message's arrays read-only, and return their size in bytes.

    The memory behind a view is sealed with it. A node that then overwrites a buffer which it has
    emitted gets an exception, where it would have corrupted a message that is still queued.
    """
    size = 0
    for value in vars(message).values():
        if isinstance(value, np.ndarray):
            size += value.nbytes
            value.setflags(write=False)
            if isinstance(value.base, np.ndarray):
                value.base.setflags(write=False)
        elif _on_gpu(value):  # CuPy has no read-only arrays.
            size += value.nbytes
    return size
