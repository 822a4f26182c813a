"""Two key frames with the events between them, and what they give for any instant in between."""

from typing import NamedTuple

import cv2
import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.jit import inline, kernel
from streamer.events.decoder import EventArrays
from streamer.events.interpolation import planes as at
from streamer.events.interpolation.flows import Matcher, flow_back, for_matching, warp
from streamer.events.voxels import accumulate

Exposure = tuple[int, int]
"""Its start and end in microseconds."""

_DARK_LEVELS = (0.02, 0.08, 0.3)
"""Candidates for what is added to brightness before its logarithm: this also absorbs a gamma."""
_USUAL_CONTRAST = 0.25
_PRIOR_EVENTS = 10.0
_FIT_PIXELS = 40_000
_LARGEST_CHANGE = 4.0
_BY_POLARITY = np.eye(2, dtype=np.float32)


class Response(NamedTuple):
    """An event changes log(brightness + `dark`) by `steps[p]`."""

    dark: float
    steps: np.ndarray
    explained: float


class KeyPair:
    def __init__(
        self,
        keys: np.ndarray,
        exposures_us: tuple[Exposure, Exposure],
        events: EventArrays,
        matchers: tuple[Matcher, Matcher],
    ) -> None:
        """`keys` is float32 (2, H, W), with white near 1. `events` are `checked`, in any order."""
        self.keys, self._exposures_us, self._events = keys, exposures_us, events
        self._matchers = matchers
        self._matched = [for_matching(key) for key in keys]
        self._flows = [np.empty(0)] * 2

        def match(start: int, stop: int) -> None:
            for side in range(start, stop):
                self._flows[side] = matchers[side](self._matched[side], self._matched[1 - side])

        in_bands(match, 2)
        counts = np.zeros_like(keys)
        _sum_between(*events, *exposures_us, _BY_POLARITY, counts)
        self.has_events = bool(counts.any())
        self._response = _fitted(keys, counts)
        self._whole = np.einsum("p,pyx->yx", self._response.steps, counts)

    def by_frame_flow(self, phase: float, side: int) -> tuple[np.ndarray, np.ndarray]:
        flow = flow_back(self._flows[side], 1 - phase if side else phase)
        return warp(self.keys[side], flow), flow

    def planes(self, phase: float, out: np.ndarray | None = None) -> np.ndarray:
        """float32 (PLANES, H, W) for the frame at `phase`, as `planes` lays them out."""
        out = np.empty((at.PLANES, *self.keys.shape[1:]), np.float32) if out is None else out
        first, last = np.array(self._exposures_us)
        start_us, end_us = np.rint(first + phase * (last - first)).astype(int).tolist()
        dark, steps, explained = self._response
        out[at.KEYS], out[at.PHASE], out[at.TRUST] = self.keys, phase, explained

        changes = out[at.INTEGRATED]
        changes[0] = 0
        weights = steps.reshape(2, 1)
        _sum_between(*self._events, self._exposures_us[0], (start_us, end_us), weights, changes)
        np.subtract(changes[0], self._whole, out=changes[1])
        np.exp(changes.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE, out=changes), out=changes)
        changes *= self.keys + np.float32(dark)
        changes -= np.float32(dark)
        changes.clip(0, 1.5, out=changes)
        guess = for_matching(cv2.addWeighted(changes[0], 1 - phase, changes[1], phase, 0))

        def fill(start: int, stop: int) -> None:
            for side in range(start, stop):
                self._fill_side(out, side, phase, guess, (start_us + end_us) // 2)

        in_bands(fill, 2)
        return out

    def _fill_side(
        self, out: np.ndarray, side: int, phase: float, guess: np.ndarray, now_us: int
    ) -> None:
        both = slice(2 * side, 2 * side + 2)
        flow = self._matchers[side](guess, self._matched[side])
        out[at.BY_EVENT_FLOW][side] = warp(self.keys[side], flow)
        cv2.split(flow, list(out[at.EVENT_FLOW][both]))
        out[at.BY_FRAME_FLOW][side], flow = self.by_frame_flow(phase, side)
        cv2.split(flow, list(out[at.FRAME_FLOW][both]))

        grid = out[at.VOXELS][side * at.BINS : (side + 1) * at.BINS]
        grid[:] = 0
        t, x, y, p = self._events
        key_us = sum(self._exposures_us[side]) // 2
        if not side:  # Played backward, what brightened darkens.
            t, now_us, key_us = -t, -now_us, -key_us
            t.setflags(write=False)
        accumulate(grid, EventArrays(t, x, y, p), (now_us, key_us), (now_us, key_us))
        darker, brighter = self._response.steps
        grid *= (brighter - darker) / (2 if side else -2)


def _fitted(keys: np.ndarray, counts: np.ndarray) -> Response:
    """Least squares on blocks of pixels, which forgives a slight misalignment."""
    factor = max(3.0, (keys[0].size / _FIT_PIXELS) ** 0.5)
    size = [max(1, round(side / factor)) for side in keys.shape[:0:-1]]

    def coarse(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA).ravel().astype(float)

    terms = np.stack([coarse(each) for each in counts], axis=1)
    # Where many events cancel, their small differences in size would rule the fit.
    weight = 1 / (1 + terms.sum(axis=1) ** 2 / 25)
    usual = np.array([-_USUAL_CONTRAST, _USUAL_CONTRAST])
    prior = _PRIOR_EVENTS / factor**2 * (np.eye(2) + 3)
    normal = (terms.T * weight) @ terms + prior
    responses = []
    for dark in _DARK_LEVELS:
        change = coarse(np.log((keys[1] + np.float32(dark)) / (keys[0] + np.float32(dark))))
        steps = np.linalg.solve(normal, (terms.T * weight) @ change + prior @ usual)
        active = weight * (terms.sum(axis=1) > 0.1)
        left = active @ (change - terms @ steps) ** 2 / (active @ change**2 + 1e-9)
        responses.append(Response(dark, steps.astype(np.float32), float(np.clip(1 - left, 0, 1))))
    return max(responses, key=lambda each: each.explained)


@inline
def _exposed_after(t_us: int, exposure_us: Exposure) -> float:
    """The share of an exposure that an event at this time shows in."""
    start_us, end_us = exposure_us
    return min(max((end_us - t_us) / max(end_us - start_us, 1), 0.0), 1.0)


@kernel
def _sum_between(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    earlier_us: Exposure,
    later_us: Exposure,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add `weights[p, plane]` to each plane, as far as an event shows in only the later frame."""
    for index in range(len(t)):
        share = _exposed_after(t[index], later_us) - _exposed_after(t[index], earlier_us)
        if share and y[index] < out.shape[1] and x[index] < out.shape[2]:
            for plane in range(weights.shape[1]):
                out[plane, y[index], x[index]] += share * weights[min(p[index], 1), plane]
