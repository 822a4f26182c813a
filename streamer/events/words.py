"""Kernels that decode Prophesee's EVT3, EVT2 and EVT2.1 words.

The kind of the next word cannot be predicted, and a missed branch costs as much as five words.
So runs of the common kinds are decoded sixteen at a time, with no branch: each word becomes an
event, and those that are none are squeezed out. The outputs need sixteen spare elements for that.

Each kernel returns how many words it used. It stops early, after the word, where the clock jumps.
"""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import (
    LANES,
    Lanes,
    compress,
    count_ones,
    lane_numbers,
    lane_value,
    load,
    mask_bits,
    running_max,
    store,
    store_sum,
    trailing_zeros,
    where,
)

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
def _run_length(uncommon: Lanes, left: int) -> int:
    """How many words come before the first uncommon one."""
    return min(trailing_zeros(mask_bits(uncommon) | 1 << LANES), left)


@inline
def _latest(sets: Lanes, values: Lanes, before: int) -> Lanes:
    """For each word, the 12-bit value of the latest word that sets one."""
    return running_max(where(sets, (lane_numbers() + 1) << 12 | values, before)) & 0xFFF


@inline
def _write_lanes(
    events: Columns, n: int, kept: Lanes, high_us: int, low_us: Lanes, x: Lanes, y: Lanes, p: Lanes
) -> int:
    packed = compress(kept, p << 22 | y << 11 | x)
    store_sum(events[0], (n,), high_us, compress(kept, low_us))
    store(events[1], (n,), packed & 0x7FF)
    store(events[2], (n,), (packed >> 11) & 0x7FF)
    store(events[3], (n,), packed >> 22)
    return n + count_ones(mask_bits(kept))


@inline
def _write_mask(
    events: Columns,
    n: int,
    mask: int,
    t_us: int,
    x: int,
    y: int,
    polarity: int,
    size: tuple[int, int],
) -> int:
    if y < size[1] and x < size[0]:
        mask &= (1 << min(size[0] - x, 32)) - 1
        while mask:
            at = np.uint64(n)  # Unsigned, or numba would test for an index from the end.
            events[0][at], events[1][at] = t_us, x + trailing_zeros(mask)
            events[2][at], events[3][at] = y, polarity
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


@inline
def _evt3_vectors(
    words: np.ndarray,
    i: int,
    state: np.ndarray,
    size: tuple[int, int],
    events: Columns,
    n: int,
    t_us: int,
    y: int,
) -> tuple[int, int]:
    """Decode a run of base and mask words. Returns the next word and the next event."""
    x, polarity = state[BASE_X], state[POLARITY]
    while i < len(words) and EVT3_BASE <= words[i] >> 12 <= EVT3_MASK_8:
        word = np.int64(words[i])
        i += 1
        if word >> 12 == EVT3_BASE:
            x, polarity = word & 0x7FF, (word >> 11) & 1
        else:
            length = 12 if word >> 12 == EVT3_MASK_12 else 8
            n = _write_mask(events, n, word & ((1 << length) - 1), t_us, x, y, polarity, size)
            x += length
    state[BASE_X], state[POLARITY] = x, polarity
    return i, n


@kernel
def decode_evt3(
    words: np.ndarray, state: np.ndarray, size: tuple[int, int], events: Columns, triggers: Columns
) -> int:
    high_us, low_us, y, n = state[HIGH_US], state[LOW_US], state[ROW], state[EVENTS]
    i = 0
    while i < len(words) and state[BEFORE_JUMP_US] == NO_JUMP:
        lanes = load(words, (i,))
        kinds, x = lanes >> 12, lanes & 0x7FF
        new_high = (kinds == TIME_HIGH) & (lanes & 0xFFF != (high_us >> 12) & 0xFFF)
        vector = (kinds >= EVT3_BASE) & (kinds <= EVT3_MASK_8)
        run = _run_length(new_high | vector | (kinds == TRIGGER), len(words) - i)
        in_run = lane_numbers() < run
        rows = _latest(in_run & (kinds == EVT3_ROW), x, y)
        lows_us = _latest(in_run & (kinds == EVT3_TIME_LOW), lanes & 0xFFF, low_us)
        kept = in_run & (kinds == EVT3_EVENT) & (x < size[0]) & (rows < size[1])
        n = _write_lanes(events, n, kept, high_us, lows_us, x, rows, (lanes >> 11) & 1)
        y, low_us = np.int64(lane_value(rows, LANES - 1)), np.int64(lane_value(lows_us, LANES - 1))
        if run == LANES:  # A constant step lets the processor start on the next words early.
            i += LANES
            continue
        i += run
        if i == len(words):
            break
        word = np.int64(words[i])
        if word >> 12 == TRIGGER:
            _write_trigger(triggers, state, high_us + low_us, word, 0xF)
            i += 1
        elif word >> 12 == TIME_HIGH:
            next_us = _next_high_us(high_us, word & 0xFFF, 12, 12)
            if _jumps(high_us, next_us):
                state[BEFORE_JUMP_US] = high_us + low_us
            high_us, low_us, i = next_us, 0, i + 1
        else:
            i, n = _evt3_vectors(words, i, state, size, events, n, high_us + low_us, y)
    state[HIGH_US], state[LOW_US], state[ROW], state[EVENTS] = high_us, low_us, y, n
    return i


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
    words: np.ndarray, state: np.ndarray, size: tuple[int, int], events: Columns, triggers: Columns
) -> int:
    i, n = 0, state[EVENTS]
    while i < len(words):
        lanes = load(words, (i,))
        kinds, high_us = lanes >> 28, state[HIGH_US]
        new_high = (kinds == TIME_HIGH) & (lanes & 0xFFFFFFF != (high_us >> 6) & 0xFFFFFFF)
        run = _run_length(new_high | (kinds == TRIGGER), len(words) - i)
        low_us, x, y = _evt2_fields(lanes)
        kept = (lane_numbers() < run) & (kinds <= 1) & (x < size[0]) & (y < size[1])
        n = _write_lanes(events, n, kept, high_us, low_us, x, y, kinds & 1)
        if run == LANES:
            i += LANES
            continue
        i += run
        if i < len(words):
            i += 1
            if _evt2_other(state, triggers, np.int64(words[i - 1])):
                break
    state[EVENTS] = n
    return i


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
    words: np.ndarray, state: np.ndarray, size: tuple[int, int], events: Columns, triggers: Columns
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
