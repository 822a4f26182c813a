"""`streamer echo`"""

import contextlib
import itertools
import logging
import time
from pathlib import Path

from streamer.cli import terminal
from streamer.cli.info import described
from streamer.core.errors import UsageError

log = logging.getLogger(__name__)


def echo(
    endpoint: str = "tcp://127.0.0.1:5555",
    /,
    *topics: str,
    count: int | None = None,
    keys: Path | None = None,
) -> None:
    """Print a line for each message that a publisher sends, until its topics end.

    Args:
        endpoint: Where it publishes. By default tcp://127.0.0.1:5555.
        topics: Only these.
        count: Stop after this many messages.
        keys: A folder from `streamer keys`.
    """
    from streamer.transport.subscriber import Subscriber

    if count is not None and count < 1:
        raise UsageError(f"--count takes 1 or more, not {count}.")
    with (
        Subscriber(endpoint, *topics, keys=keys) as subscriber,
        contextlib.suppress(KeyboardInterrupt),
    ):
        log.info("Listening to %s.", endpoint)
        for topic, seq, message in itertools.islice(subscriber, count):
            age_ms = (time.time_ns() - message.host_ns) / 1e6
            times = f"t={message.t_ns / 1e9:.6f}s age={age_ms:.1f}ms{' gap' * message.gap}"
            values = "".join(
                f" {name}={value}"
                for name, value in message.meta().items()
                if isinstance(value, int | float | str) and name != "gap"
            )
            line = f"{topic} {seq} {times} {described(message)}{values}"
            print(terminal.printable(line), flush=True)
    for what, number in subscriber.counts.items():
        if number:
            log.warning("Messages %s: %d.", what, number)
