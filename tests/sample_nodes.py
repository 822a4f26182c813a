"""Nodes that another process can import."""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import streamer
from streamer.core.basic import Count
from streamer.photon import Counts


def stamped(message: Count) -> Count:
    """Puts the process's number in place of the index."""
    logging.getLogger("streamer").warning("Saw %d.", message.index)
    return Count(os.getpid(), message.data)


def fragile(message: Count, *, at: int, how: str = "raise") -> Count:
    if message.index == at:
        if how == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        raise ZeroDivisionError("not that one")
    return message


def stuck(message: Count, *, note: Path) -> None:
    note.with_suffix(".new").write_text(str(os.getpid()))
    note.with_suffix(".new").replace(note)
    time.sleep(600)


def negated(message: Count) -> Count:
    return Count(message.index, 255 - message.data)


def summed(messages: streamer.Window[Count], *, window: int = 5, stride: int = 2) -> Count:
    return Count(messages.index, messages.data.sum(0))


def thrice(message: Count) -> Iterator[Count]:
    for offset in range(3):
        yield Count(3 * message.index + offset, message.data)


def scaled(message: Count, *, by: streamer.Tunable[int] = 1) -> Count:
    return Count(by, message.data)


def trapped(counts: Counts, *, after_ns: int, trap: Path, log: Path) -> Counts:
    """Kills its process once, if the file `trap` is there. Each call adds a byte to `log`."""
    with log.open("ab") as file:
        file.write(b".")
    if counts.t_ns > after_ns:
        with contextlib.suppress(FileNotFoundError):
            trap.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
    return counts


class Total(streamer.Node):
    """Has a history, and does not say so."""

    _total = 0

    def process(self, counts: Counts) -> Counts:
        self._total = self._total + counts.counts.astype(np.uint16)
        return counts.replace(counts=self._total)
