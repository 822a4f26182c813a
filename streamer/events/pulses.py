"""Cleans the edges on one trigger input."""

from itertools import pairwise
from statistics import median
from typing import NamedTuple

_LONGEST_GLITCH_US = 100


class Edge(NamedTuple):
    t_us: int
    value: int


def without_glitches(edges: list[Edge], glitch_us: float) -> tuple[list[Edge], int]:
    """The edges that change the level for longer than `glitch_us`, and how many spikes went.

    A burst that ends at the level where it began is a spike. Any other is one edge that bounced,
    or that had a spike beside it.
    """
    kept, spikes, first = [], 0, 0
    for index, edge in enumerate(edges):
        if index + 1 < len(edges) and edges[index + 1].t_us - edge.t_us <= glitch_us:
            continue
        if edge.value == edges[first].value:
            kept.append(_cleanest(edges[first : index + 1]))
        spikes += index > first
        first = index + 1
    return kept, spikes


def _cleanest(burst: list[Edge]) -> Edge:
    """The edge at which one clean step differs from the burst for the least time."""
    best, early_us, least_us = burst[0], 0, 0
    for before, after in pairwise(burst):
        early_us += (after.t_us - before.t_us) * (1 if before.value == best.value else -1)
        if after.value == best.value and early_us < least_us:
            best, least_us = after, early_us
    return best


def usual_lengths_us(edges: list[Edge]) -> dict[int, float]:
    """The usual time spent at each level that has been seen to begin and end."""
    spans: dict[int, list[int]] = {}
    for before, after in pairwise(edges):
        if before.value != after.value:
            spans.setdefault(before.value, []).append(after.t_us - before.t_us)
    return {value: median(each) for value, each in spans.items()}


def glitch_limit_us(edges: list[Edge]) -> float:
    """A quarter of the shorter level's usual length, if that is less than 100 µs."""
    long_lived, _ = without_glitches(edges, _LONGEST_GLITCH_US / 5)
    usual_us = usual_lengths_us(long_lived if len(long_lived) > 1 else edges)
    return min(_LONGEST_GLITCH_US, min(usual_us.values(), default=0) / 4)
