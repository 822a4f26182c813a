"""Keeps a camera's stream going: a device that fails or falls silent is opened again."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from streamer.core.errors import RunError, StreamerError
from streamer.core.input import Input, Undecoded

log = logging.getLogger(__name__)

FIRST_WAIT_S, LONGEST_WAIT_S = 0.25, 8.0
_LONGEST_SILENCE_S = 60.0
_TURN_S = 0.05

REOPENED: Any = object()
"""Stands in the stream where the camera came back, perhaps with another clock."""


def lasting(node: Input, set_open: Callable[[bool], None]) -> Iterator[Any]:
    """What the node reads, for ever. A camera that never gave anything still fails."""
    wait_s, silence_s, worked = FIRST_WAIT_S, node.stall_s, False
    while True:
        heard_s, outage_s = time.monotonic(), None
        try:
            with contextlib.closing(node.read()) as results:  # type: ignore[type-var]
                for result in results:
                    if result is not None and not (
                        isinstance(result, Undecoded) and result.message.timeless
                    ):
                        yield result
                        wait_s, silence_s, worked = FIRST_WAIT_S, node.stall_s, True
                        heard_s = time.monotonic()
                    elif worked and 0 < silence_s < time.monotonic() - heard_s:
                        raise RunError(f"It has sent nothing for {silence_s:g} s.")
                    else:
                        yield result
            return
        except (RunError, OSError) as error:
            if not worked:
                raise
            log.warning("%s is lost, and will be opened again. %s", node.source, error)
        node.counts["outages"] += 1
        set_open(False)
        with contextlib.suppress(Exception):  # Whatever closing a device that is gone may raise.
            node.close()
        while outage_s is None:
            until_s = time.monotonic() + wait_s
            while time.monotonic() < until_s:
                time.sleep(min(_TURN_S, wait_s))
                yield None
            wait_s = min(2 * wait_s, LONGEST_WAIT_S)
            try:
                node.open()
            except (StreamerError, OSError) as error:
                log.debug("%s is not back: %s", node.source, error)
            else:
                outage_s = time.monotonic() - heard_s
        set_open(True)
        # One that waits for a trigger is silent by right, so it is disturbed less and less often.
        silence_s = min(2 * silence_s, max(_LONGEST_SILENCE_S, node.stall_s))
        log.warning("%s is open again after %.1f s.", node.source, outage_s)
        yield REOPENED
