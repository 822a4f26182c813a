"""The last N messages of a stream, for nodes that filter in time."""

from collections import deque
from typing import Any, Generic, TypeVar

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.message import Foreign, Message
from streamer.core.ring import Ring

M = TypeVar("M", bound=Message)


class Window(Generic[M]):
    """Consecutive messages with no gap between them.

    An array field reads as a stack (N, ...), oldest first, which is valid only during the call.
    Any other field reads as that of the newest message, except for `t_ns` and `host_ns`, which
    are those of the window's centre.
    """

    def __init__(self, length: int) -> None:
        self.length = length
        self._times: deque[tuple[int, int]] = deque(maxlen=length)
        self._rings: dict[str, Ring] = {}
        self._fields: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self._times)

    def __getattr__(self, name: str) -> Any:
        if name in self._rings:
            return self._rings[name].window()
        if name in self._fields:
            return self._fields[name]
        raise AttributeError(f"The messages in this window have no field '{name}'.")

    @property
    def times_ns(self) -> np.ndarray:
        return np.array([t_ns for t_ns, _ in self._times])

    @property
    def t_ns(self) -> int:
        return self._centre(0)

    @property
    def host_ns(self) -> int:
        return self._centre(1)

    def _centre(self, clock: int) -> int:
        held = len(self._times)
        return (self._times[(held - 1) // 2][clock] + self._times[held // 2][clock]) // 2

    def push(self, message: M) -> None:
        for name, array in message.arrays().items():
            if name not in self._rings or not self._rings[name].fits(array):
                if self._times:
                    raise UsageError(
                        f"A window stacks arrays of one shape and type, but '{name}' changed to "
                        f"{array.shape} {array.dtype}."
                    )
                self._rings[name] = Ring(self.length, array.shape, array.dtype, like=array)
            self._rings[name].push(array)
        self._times.append((message.t_ns, message.host_ns))
        self._fields = vars(message)

    def flattened(self) -> Message:
        """The stacks and the other fields as one message, from which `of` makes a window."""
        stacks = {name: ring.window() for name, ring in self._rings.items()}
        return Foreign().replace(
            **self._fields | stacks | {"_type_name": "Window", "_times": list(self._times)}
        )

    @classmethod
    def of(cls, flattened: Message) -> "Window[Any]":
        window = cls(len(vars(flattened)["_times"]))
        window._times.extend(map(tuple, vars(flattened)["_times"]))
        window._fields = vars(flattened)
        return window

    def clear(self) -> None:
        self._times.clear()
        for ring in self._rings.values():
            ring.clear()

    def detached(self, message: Message) -> Message:
        """`message`, with a copy in place of any view of this window."""
        copies = {
            name: array.copy()
            for name, array in message.arrays().items()
            if any(ring.holds(array) for ring in self._rings.values())
        }
        return message.replace(**copies)
