"""Kernels that decode Prophesee's EVT3, EVT2 and EVT2.1 words.

The kind of the next word cannot be predicted, and a missed branch costs as much as five words.
So the common kinds are decoded without branches: every word writes an event, and the write only
counts if the word was one. The outputs need one spare element for that.

Each kernel returns how many words it used. It stops early, after the word, where the clock jumps.
"""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import count_ones, pick, trailing_zeros

# The fields of a decoder's state. HIGH_US is the clock without its low bits, with wraps undone.
HIGH_US, LOW_US, ROW, BASE_X, POLARITY, EVENTS, TRIGGERS, BEFORE_JUMP_US = range(8)
STATE_SIZE = 8
NO_JUMP = -1
LONGEST_SILENCE_US = 1_000_000
"""A camera repeats its clock every few microseconds, so a longer step is a break in the stream."""

TIME_HIGH, TRIGGER = 0x8, 0xA
EVT3_ROW, EVT3_EVENT, EVT3_BASE, EVT3_MASK_12, EVT3_MASK_8, EVT3_TIME_LOW = 0, 2, 3, 4, 5, 6

Columns = tuple[np.ndarray, ...]


@inline
def _next_high_us(high_us: int, field: int, low_bits: int, high_bits: int) -> int:
    """The clock after a time-high word. A fall by half its range or more is a wrap."""
    step = field - ((high_us >> low_bits) & ((1 << high_bits) - 1))
    if step <= -(1 << (high_bits - 1)):
        step += 1 << high_bits
    return high_us + (step << low_bits)


@inline
def _jumps(high_us: int, next_us: int) -> bool:
    return not 0 <= next_us - high_us <= LONGEST_SILENCE_US


@inline
def _write(events: Columns, n: int, t_us: int, x: int, y: int, polarity: int) -> None:
    at = np.uint64(n)  # Unsigned, or numba would test for an index from the end.
    events[0][at], events[1][at], events[2][at], events[3][at] = t_us, x, y, polarity


@inline
def _write_mask(
    events: Columns, n: int, mask: int, t_us: int, x: int, y: int, polarity: int, size: Columns
) -> int:
    if y < size[1] and x < size[0]:
        mask &= (1 << min(size[0] - x, 32)) - 1
        while mask:
            _write(events, n, t_us, x + trailing_zeros(mask), y, polarity)
            mask &= mask - 1
            n += 1
    return n


@inline
def _write_trigger(triggers: Columns, state: np.ndarray, t_us: int, bits: int, ids: int) -> None:
    n = state[TRIGGERS]
    triggers[0][n], triggers[1][n], triggers[2][n] = t_us, (bits >> 8) & ids, bits & 1
    state[TRIGGERS] = n + 1


@kernel
def count_evt3(words: np.ndarray) -> tuple[int, int]:
    """How many events and triggers the words hold."""
    events = triggers = 0
    for start in range(0, len(words), 4096):  # Few enough for 16-bit sums, 32 to a register.
        block = words[start : start + 4096]
        in_block = triggers_in_block = np.uint16(0)
        for i in range(len(block)):
            word = block[i]
            kind = np.uint16(word >> 12)
            bits = np.uint16(0xFFF if kind == EVT3_MASK_12 else 0xFF if kind == EVT3_MASK_8 else 0)
            found = np.uint16(count_ones(np.uint16(word & bits)) + np.uint16(kind == EVT3_EVENT))
            in_block = np.uint16(in_block + found)
            triggers_in_block = np.uint16(triggers_in_block + np.uint16(kind == TRIGGER))
        events += int(in_block)
        triggers += int(triggers_in_block)
    return events, triggers


@kernel
def decode_evt3(
    words: np.ndarray, state: np.ndarray, size: Columns, events: Columns, triggers: Columns
) -> int:
    width, height = size
    high_us, y, n = state[HIGH_US], state[ROW], state[EVENTS]
    t_us = high_us + state[LOW_US]
    same_high = (TIME_HIGH << 12) | ((high_us >> 12) & 0xFFF)
    uncommon = (1 << EVT3_BASE) | (1 << EVT3_MASK_12) | (1 << EVT3_MASK_8) | (1 << TRIGGER)
    used = len(words)
    for i in range(len(words)):
        word = np.int64(words[i])
        kind, x = word >> 12, word & 0x7FF
        if ((uncommon | (np.int64(word != same_high) << TIME_HIGH)) >> kind) & 1 == 0:
            y = pick(kind == EVT3_ROW, x, y)
            t_us = pick(kind == EVT3_TIME_LOW, high_us + (word & 0xFFF), t_us)
            _write(events, n, t_us, x, y, (word >> 11) & 1)
            n += (kind == EVT3_EVENT) & (x < width) & (y < height)
        elif kind == EVT3_BASE:
            state[BASE_X], state[POLARITY] = x, (word >> 11) & 1
        elif kind <= EVT3_MASK_8:
            length = 12 if kind == EVT3_MASK_12 else 8
            mask = word & ((1 << length) - 1)
            n = _write_mask(events, n, mask, t_us, state[BASE_X], y, state[POLARITY], size)
            state[BASE_X] += length
        elif kind == TRIGGER:
            _write_trigger(triggers, state, t_us, word, 0xF)
        else:
            before_us, next_us = t_us, _next_high_us(high_us, word & 0xFFF, 12, 12)
            jumps = _jumps(high_us, next_us)
            t_us = high_us = next_us
            same_high = word
            if jumps:
                state[BEFORE_JUMP_US], used = before_us, i + 1
                break
    state[HIGH_US], state[LOW_US], state[ROW], state[EVENTS] = high_us, t_us - high_us, y, n
    return used


@inline
def _evt2_other(state: np.ndarray, triggers: Columns, word: int) -> bool:
    """Handle a word that is no event, and return whether the clock jumped."""
    high_us, kind = state[HIGH_US], word >> 28
    if kind == TRIGGER:
        _write_trigger(triggers, state, high_us + ((word >> 22) & 63), word, 0x1F)
    elif kind == TIME_HIGH:
        state[HIGH_US] = _next_high_us(high_us, word & 0xFFFFFFF, 6, 28)
        if _jumps(high_us, state[HIGH_US]):
            state[BEFORE_JUMP_US] = high_us
            return True
    return False


@inline
def _evt2_fields(word: int) -> tuple[int, int, int]:
    """The low time bits, x and y."""
    return (word >> 22) & 63, (word >> 11) & 0x7FF, word & 0x7FF


@kernel
def count_evt2(words: np.ndarray) -> tuple[int, int]:
    events = triggers = 0
    for i in range(len(words)):
        events += int(words[i] >> 28 <= 1)
        triggers += int(words[i] >> 28 == TRIGGER)
    return events, triggers


@kernel
def decode_evt2(
    words: np.ndarray, state: np.ndarray, size: Columns, events: Columns, triggers: Columns
) -> int:
    high_us, n, used = state[HIGH_US], state[EVENTS], len(words)
    for i in range(len(words)):
        word = np.int64(words[i])
        if word >> 28 <= 1:
            low_us, x, y = _evt2_fields(word)
            _write(events, n, high_us + low_us, x, y, word >> 28)
            n += (x < size[0]) & (y < size[1])
        elif _evt2_other(state, triggers, word):
            used = i + 1
            break
        else:
            high_us = state[HIGH_US]
    state[EVENTS] = n
    return used


@kernel
def count_evt21(words: np.ndarray) -> tuple[int, int]:
    """`words` is uint32 (N, 2): the mask, then an EVT2 word."""
    events = triggers = 0
    for i in range(len(words)):
        events += int(count_ones(words[i, 0])) if words[i, 1] >> 28 <= 1 else 0
        triggers += int(words[i, 1] >> 28 == TRIGGER)
    return events, triggers


@kernel
def decode_evt21(
    words: np.ndarray, state: np.ndarray, size: Columns, events: Columns, triggers: Columns
) -> int:
    n, used = state[EVENTS], len(words)
    for i in range(len(words)):
        mask, word = np.int64(words[i, 0]), np.int64(words[i, 1])
        if word >> 28 <= 1:
            low_us, x, y = _evt2_fields(word)
            n = _write_mask(events, n, mask, state[HIGH_US] + low_us, x, y, word >> 28, size)
        elif _evt2_other(state, triggers, word):
            used = i + 1
            break
    state[EVENTS] = n
    return used


@kernel
def first_at_or_after(t_us: np.ndarray, limit_us: int) -> int:
    """The first index whose time reaches the limit, or the length. Times are only nearly sorted."""
    for start in range(0, len(t_us), 256):
        block = t_us[start : start + 256]
        reached = 0
        for i in range(len(block)):
            reached += block[i] >= limit_us
        if reached:
            for i in range(len(block)):
                if block[i] >= limit_us:
                    return start + i
    return len(t_us)
