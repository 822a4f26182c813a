"""Small random streams of events, and ways to cut them into packets and run nodes on them."""

import itertools

import numpy as np
from hypothesis import strategies as st

from streamer.events import Events

SHAPE = (5, 7)
seeds = st.integers(0, 2**32)
cut_lists = st.lists(st.integers(0, 400), max_size=12).map(sorted)


def random_events(seed, count=400, steps_us=(0, 0, 1, 3, 40), first_us=10**15):
    """Times step back by up to 4 µs, one pixel is busy, and some lie outside the sensor."""
    random = np.random.default_rng(seed)
    t = first_us + np.cumsum(random.choice(steps_us, count)) - random.integers(0, 5, count)
    x, y, p = random.integers(0, [SHAPE[1] + 1, SHAPE[0] + 1, 2], (count, 3)).T
    busy = random.random(count) < 0.3
    return t, np.where(busy, seed % SHAPE[1], x), np.where(busy, seed % SHAPE[0], y), p


def rows(columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


def rows_of(packet):
    return rows((packet.t, packet.x, packet.y, packet.p))


def inside(events):
    return [each for each in events if 0 <= each[1] < SHAPE[1] and 0 <= each[2] < SHAPE[0]]


def packets(columns, cuts=()):
    """Cut as a camera's packets are: at the first event to reach each of some instants."""
    clock = np.maximum.accumulate(columns[0])
    start_us, end_us = int(columns[0].min()), int(clock[-1]) + 1
    edges_us = sorted(
        {start_us, end_us, *(start_us + (end_us - start_us) * c // 400 for c in cuts)}
    )
    for start_us, end_us in itertools.pairwise(edges_us):
        t, x, y, p = (column[(clock >= start_us) & (clock < end_us)] for column in columns)
        yield Events(t, start_us, end_us, x, y, p, *SHAPE[::-1], "test", t_ns=1000 * start_us)


def outputs(node, messages):
    node.open()
    results = []
    for message in messages:
        result = node.process(message)
        results += [result] if isinstance(result, Events) else result
    return [*results, *(node.flush() or [])]


def contents(messages):
    return [
        (each.t_ns, each.meta(), {name: array.tobytes() for name, array in each.arrays().items()})
        for each in messages
    ]
