"""The base classes of nodes, and the decorator that makes one from a function."""

import functools
import inspect
import typing
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast, overload

from streamer.core.devices import DEFAULT_DEVICE
from streamer.core.errors import UsageError
from streamer.core.parameters import Configurable, parameters_of
from streamer.core.ports import Ports, ports_of

if TYPE_CHECKING:
    from streamer.core.playback import Playback

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Timing:
    """How a node's outputs relate to its inputs in time. Joins and edges are sized from it."""

    history: int | None = 0
    """How many earlier inputs an output can depend on. None means all of them."""
    delay: int = 0
    """An output is stamped no earlier than the input this many messages back..."""
    delay_ns: int = 0
    """...less this much time."""
    stride: int = 1
    """Inputs for each output."""
    forgets: bool = False
    """With a history of None: it still has an end, so that `batch` can overlap its slices."""
    burst: int = 0
    """How many outputs may come at once. Behind a camera, the edges after it make room for that."""


class Node(Configurable):
    """A step in a graph. Annotated class attributes are its parameters.

    Define `process`, whose annotations give the ports. It returns a message, a NamedTuple of
    messages for several outputs, None, or a list or iterator of these. Its methods are called
    one at a time, on a thread of the node's own.
    """

    inline = False
    """Run on the event loop and save a thread hop. Only for work of a few microseconds.

    `open` may set it. An inline `process` can return an awaitable for the odd call that is slow.
    """

    takes_gpu_arrays: ClassVar[bool] = False
    """Take messages whose arrays may be CuPy's. Any other node gets copies of those on the host."""

    spans_gaps: ClassVar[bool] = False
    """Go on across a gap, with no `flush` and `reset`. The node then marks its outputs' gaps."""
    playback = cast("Playback", None)
    """How the run plays its inputs, from `open` on."""
    device = DEFAULT_DEVICE
    """Where the run chose to compute, from `open` on: "cpu" or "cuda", and never "auto".

    A class on plain arrays gets the same answer from `streamer.core.devices.choose_device`.
    """

    @classmethod
    def ports(cls) -> Ports:
        if not hasattr(cls, "process"):
            raise UsageError(f"{cls.__name__} has no `process` method.")
        return ports_of(cls.process)

    @functools.cached_property
    def counts(self) -> Counter[str]:
        """Things that the node skipped or repaired, by name. They appear in the statistics."""
        return Counter()

    def timing(self) -> Timing:
        """Override this if `process` keeps state. A node that takes a Window need not."""
        if not any(port.windowed for port in self.ports().inputs):
            return Timing()
        window, stride = getattr(self, "window", None), getattr(self, "stride", 1)
        if not (isinstance(window, int) and window > 0 and stride > 0):
            raise UsageError("A node that takes a Window needs `window` and `stride` of 1 or more.")
        return Timing(history=window - 1, delay=window // 2, stride=stride)

    def open(self) -> None:
        """Check the input, acquire resources and warm up. No source has started yet."""

    def wanted_inputs(self) -> tuple[str, ...]:
        """For inputs on different clocks: the ports, all on one clock, to take from next.

        With none named, or once they have ended, it is the earliest message of any port.
        """
        return ()

    def input_ended(self, port: str) -> Any:
        """Called when one of several inputs has ended. It can return results, as `process` does."""

    def retune(self) -> None:
        """Called between messages, after a tunable parameter has changed."""

    def flush(self) -> Any:
        """Return what is still held back, as `process` would. Called at a gap and at the end."""

    def reset(self) -> None:
        """Forget all history. Called at a gap, after `flush`."""

    def finish(self) -> None:
        """Called after the last `flush`, if the input ran out. Raise if it was too short."""

    def close(self) -> None:
        """Release what `open` acquired. Called however the run ends, if `open` returned."""


class Source(Node):
    """A node with no inputs. Define `read`, a generator of messages in order of time.

    A `read` that blocks must yield None a few times a second, so that the run can stop.
    """

    @classmethod
    def ports(cls) -> Ports:
        return ports_of(cls.read)

    def read(self) -> Iterator[Any]:
        raise NotImplementedError

    @functools.cached_property
    def unused_outputs(self) -> set[str]:
        """The outputs that nothing is connected to, which `read` need not compute."""
        return set()

    @property
    def live(self) -> bool:
        """True for a camera, which cannot wait for the graph."""
        return False

    @property
    def replayable(self) -> bool:
        """True if `read` can start again, and gives data as fast as it is asked for."""
        return not self.live

    @property
    def period_ns(self) -> int:
        """The time from the end of one message to the next, which spaces the passes of a loop."""
        return 1

    @property
    def progress(self) -> float | None:
        """The fraction of the input that has been read, where that is known."""
        return None


@overload
def node(function: F, /) -> F: ...
@overload
def node(*, inline: bool = False) -> Callable[[F], F]: ...
def node(function: Any = None, /, *, inline: bool = False) -> Any:
    """Make a function usable as a node. It can still be called directly.

    Positional parameters are its inputs, and keyword-only ones are its parameters. A generator
    with no inputs is a source.
    """
    if function is None:
        return functools.partial(node, inline=inline)
    function.node_class = _class_for(function, inline)
    return function


def _class_for(function: Callable[..., Any], inline: bool) -> type[Node]:
    ports = ports_of(function)
    hints = typing.get_type_hints(function, include_extras=True)
    keywords = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY
    ]

    def call(self: Node, *messages: Any) -> Any:
        return function(*messages, **{each.name: getattr(self, each.name) for each in keywords})

    namespace = {
        "__doc__": function.__doc__,
        "__module__": function.__module__,
        "__qualname__": function.__qualname__,
        "__annotations__": {each.name: hints.get(each.name, Any) for each in keywords},
        **{each.name: each.default for each in keywords if each.default is not each.empty},
        "inline": inline,
        "ports": classmethod(lambda _: ports),
        "process" if ports.inputs else "read": call,
    }
    return type(function.__name__, (Node if ports.inputs else Source,), namespace)


def node_class(thing: Any) -> type[Node]:
    """The class behind a node class or a function."""
    if inspect.isfunction(thing):
        thing = getattr(thing, "node_class", None) or _class_for(thing, inline=False)
    if not (inspect.isclass(thing) and issubclass(thing, Node)):
        raise UsageError(f"{thing!r} is neither a function nor a subclass of streamer.Node.")
    base = Source if issubclass(thing, Source) else Node
    if taken := {*dir(base), "process", "uses", "queue", "restart"}.intersection(
        parameters_of(thing)
    ):
        raise UsageError(f"{thing.__name__} cannot have a parameter called '{min(taken)}'.")
    return thing
