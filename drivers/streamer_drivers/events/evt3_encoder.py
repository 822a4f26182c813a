"""Encodes events and triggers as EVT3, the way a camera does."""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.events.words import (
    EVT3_BASE,
    EVT3_EVENT,
    EVT3_MASK_12,
    EVT3_ROW,
    EVT3_TIME_LOW,
    TIME_HIGH,
    TRIGGER,
)

CLOCK_INTERVAL_US = 16


@inline
def key_of(t_us: int, x: int, y: int, polarity: int) -> int:
    """An event as one integer. Keys sort into the order in which a sensor reads events out."""
    return t_us << 23 | y << 12 | polarity << 11 | x


def encode_evt3(keys: np.ndarray, triggers: np.ndarray, start_us: int, end_us: int) -> np.ndarray:
    """The bytes for [start_us, end_us), from sorted event keys and rows of (t, id, value)."""
    clock_words = (end_us - start_us) // CLOCK_INTERVAL_US + 2
    words = np.empty(3 * len(keys) + 2 * len(triggers) + clock_words, "<u2")
    return words[: _encode(keys, triggers, start_us, end_us, words)].view(np.uint8)


@inline
def _put(words: np.ndarray, n: int, kind: int, bits: int) -> int:
    words[n] = kind << 12 | bits & 0xFFF
    return n + 1


@kernel
def _encode(
    keys: np.ndarray, triggers: np.ndarray, start_us: int, end_us: int, words: np.ndarray
) -> int:
    n = event = trigger = 0
    for t_us in range(start_us, end_us):
        if t_us % CLOCK_INTERVAL_US == 0 or t_us == start_us:
            n = _put(words, n, TIME_HIGH, t_us >> 12)
        has_trigger = trigger < len(triggers) and triggers[trigger, 0] == t_us
        if has_trigger or (event < len(keys) and keys[event] >> 23 == t_us):
            n = _put(words, n, EVT3_TIME_LOW, t_us)
        while trigger < len(triggers) and triggers[trigger, 0] == t_us:
            n = _put(words, n, TRIGGER, triggers[trigger, 1] << 8 | triggers[trigger, 2])
            trigger += 1
        row = -1
        while event < len(keys) and keys[event] >> 23 == t_us:
            first = keys[event]
            if (first >> 12) & 0x7FF != row:
                row = (first >> 12) & 0x7FF
                n = _put(words, n, EVT3_ROW, row)
            # Neighbours with one time, row and polarity share a mask of 12 pixels.
            mask, reach = 0, min(first + 12, (first | 0x7FF) + 1)
            while event < len(keys) and keys[event] < reach and not mask >> (keys[event] - first):
                mask |= 1 << (keys[event] - first)
                event += 1
            if mask == 1:
                n = _put(words, n, EVT3_EVENT, first)
            else:
                n = _put(words, _put(words, n, EVT3_BASE, first), EVT3_MASK_12, mask)
    return n
