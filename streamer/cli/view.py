"""`streamer view`"""

import contextlib
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamer.core.errors import UsageError

if TYPE_CHECKING:
    from streamer.view.board import Board

_MOST_TOPICS = 64


def view(
    endpoint: str = "tcp://127.0.0.1:5555",
    /,
    *topics: str,
    port: int = 0,
    open: bool = False,
    keys: Path | None = None,
) -> None:
    """Show what another process publishes on the live page, until Ctrl-C.

    Args:
        endpoint: Where it publishes. By default tcp://127.0.0.1:5555.
        topics: Those to show. By default all.
        port: Of the page, on loopback. By default any that is free.
        open: Also open the page in a browser.
        keys: A folder from `streamer keys`.
    """
    from streamer.transport.subscriber import Subscriber
    from streamer.view.board import Board
    from streamer.view.output import announce
    from streamer.view.server import Server

    board = Board()
    with (
        Subscriber(endpoint, *topics, keys=keys) as subscriber,
        contextlib.closing(Server(board, _Remote(board, subscriber.counts), port)) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        announce(server, open)
        while True:
            received = subscriber.receive(timeout_s=0.2)
            if received and (received.topic in board.topics or len(board.topics) < _MOST_TOPICS):
                board.post(received.topic, received.message)


class _Remote:
    """All that a subscriber knows of a rig: its topics' rates, and what was lost on the way."""

    def __init__(self, board: "Board", counts: Counter[str]) -> None:
        self._board, self._counts, self._began_s = board, counts, time.monotonic()

    def status(self) -> dict[str, Any]:
        elapsed_s = time.monotonic() - self._began_s
        received = {name: topic.count for name, topic in self._board.topics.copy().items()}
        blank: dict[str, Any] = {
            "received": 0,
            "latency_median_ms": None,
            "parameters": {},
            "counts": {},
        }
        nodes = [
            blank | {"name": name, "emitted": count, "rate_hz": count / elapsed_s}
            for name, count in [("(all topics)", sum(received.values())), *received.items()]
        ]
        nodes[0]["counts"] = dict(+self._counts)
        edges = [{"from": "(all topics)", "to": name, "dropped": 0} for name in received]
        return {"elapsed_s": elapsed_s, "nodes": nodes, "edges": edges}

    def set(self, target: str, value: Any) -> None:
        raise UsageError("Parameters can be changed only on the page of the run itself.")
