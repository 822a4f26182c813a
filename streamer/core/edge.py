"""The bounded queue between two nodes."""

import itertools
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

from streamer.core.errors import RunError
from streamer.core.message import UNSET, Message
from streamer.core.statistics import EdgeStatistics
from streamer.core.waiting import Sleeper

Entry = tuple[Message, int, int]
"""A message, its size in bytes, and the `perf_counter_ns` at which it left its source."""

END_OF_TIME = 2**63 - 1
# What may pile up of undroppable messages, or while a join awaits another of its inputs.
_KEPT_MESSAGES = 2**18
_KEPT_BYTES = 2**28


class Overflow(Enum):
    WAIT = auto()
    """The producer waits."""
    DROP_OLDEST = auto()
    DROP_BACKLOG = auto()
    """Keep only the newest. A node with history restarts at each gap, so few long gaps are best."""


@dataclass(frozen=True)
class Capacity:
    messages: int
    size_bytes: int
    burst: int = 0
    """How many of the messages are expected to come at once."""


class Edge:
    """Carries messages in order, and accounts for every one."""

    def __init__(
        self,
        ends: tuple[str, str, str, str],
        capacity: Capacity,
        overflow: Overflow,
        producer: Sleeper,
        consumer: Sleeper,
    ) -> None:
        self.ends = ends
        self.capacity = capacity
        self.overflow = overflow
        self.entries: deque[Entry] = deque()
        self.horizon_ns = UNSET
        """No message that is yet to be put will be stamped earlier than this."""
        self.closed = False
        self.held_back = False
        """Whether the consumer is a join that cannot take these before another edge speaks."""
        self.delivered = 0
        self.dropped = 0
        self._size = 0
        self._producer = producer
        self._consumer = consumer

    def __str__(self) -> str:
        return "{}.{} -> {}.{}".format(*self.ends)

    def put(self, entry: Entry) -> bool:
        """Append a message, and return True if the producer should now `make_room`."""
        entries = self.entries
        entries.append(entry)
        self._size += entry[1]
        if self._consumer.future is not None:
            self._consumer.wake()
        capacity = self.capacity
        if len(entries) < capacity.messages and self._size < capacity.size_bytes:
            return False
        if self.overflow is not Overflow.WAIT:
            self._shed()
        return True

    def take(self) -> Entry:
        entry = self.entries.popleft()
        self._size -= entry[1]
        self.delivered += 1
        self.held_back = False
        if self._producer.future is not None:
            self._producer.wake()
        return entry

    @property
    def last_index(self) -> int:
        """How many messages were offered before the one that was just taken."""
        return self.delivered + self.dropped - 1

    def unbroken(self, count: int) -> bool:
        """Whether at least `count` messages are queued, with no gap before any of them."""
        ahead = list(itertools.islice(self.entries, count))
        return len(ahead) == count and not any(entry[0].gap for entry in ahead)

    @property
    def blocks(self) -> bool:
        """Whether the producer has to wait."""
        return self.overflow is Overflow.WAIT and self._holds_more_than(self.capacity.messages - 1)

    def _holds_more_than(self, messages: int) -> bool:
        entries, capacity = self.entries, self.capacity
        # Two messages always fit in bytes, however large, or a producer could never run ahead.
        heavy = self._size > capacity.size_bytes and len(entries) > 2
        return len(entries) > messages or heavy

    def grow(self) -> bool:
        """Double the capacity, unless the limit is reached. For a join that awaits another edge."""
        if self._at_limit():
            return False
        self.capacity = Capacity(
            2 * self.capacity.messages, 2 * self.capacity.size_bytes, self.capacity.burst
        )
        self._producer.wake()
        return True

    def _at_limit(self) -> bool:
        return len(self.entries) > _KEPT_MESSAGES or self._size > _KEPT_BYTES

    def _shed(self) -> None:
        entries = self.entries
        while self._holds_more_than(self.capacity.messages):
            if self.held_back and self.grow():
                return
            if not entries[0][0].droppable:
                if self._at_limit():
                    raise RunError(
                        f"{self} holds {len(entries)} messages that must not be dropped, and "
                        "the node that should take them is not keeping up."
                    )
                return
            for _ in range(len(entries) - 1 if self.overflow is Overflow.DROP_BACKLOG else 1):
                self._size -= entries.popleft()[1]
                self.dropped += 1
            message, size, born_ns = entries[0]
            entries[0] = (message.replace(gap=True), size, born_ns)

    def advance(self, horizon_ns: int) -> None:
        if horizon_ns > self.horizon_ns:
            self.horizon_ns = horizon_ns
            self._consumer.wake()

    def close(self) -> None:
        self.closed = True
        self.horizon_ns = END_OF_TIME
        self._consumer.wake()

    def abandon(self) -> None:
        """Count what is still queued as dropped, when the run ends early."""
        self.dropped += len(self.entries)
        self.entries.clear()
        self._size = 0

    def statistics(self) -> EdgeStatistics:
        delivered, dropped, queued = self.delivered, self.dropped, len(self.entries)
        return EdgeStatistics(*self.ends, delivered + dropped + queued, delivered, dropped, queued)


def earliest(edges: list[Edge]) -> int | None:
    """Which edge holds the next message in stream time, or None if that is not yet certain.

    Equal times go to the earlier edge, so the order never depends on arrival.
    """
    _, index = min(
        (edge.entries[0][0].t_ns if edge.entries else edge.horizon_ns, index)
        for index, edge in enumerate(edges)
    )
    return index if edges[index].entries else None
