"""Blends the candidates with no network: each counts as far as its two sides agree."""

from typing import NamedTuple

import cv2
import numpy as np

from streamer.events.interpolation import planes as at
from streamer.events.interpolation.keys import KeyPair

_AGREEMENT_PIXELS = 2.5
_NOISE = 0.015


class Between(NamedTuple):
    """One frame's brightness, and what its colour needs. All are float32 (planes, H, W)."""

    brightness: np.ndarray
    flows: np.ndarray
    """x and y to the earlier key, then to the later."""
    later: np.ndarray
    """The later key's share."""
    attention: np.ndarray
    """The share of event flow, of frame flow and of synthesis."""


def blended(planes: np.ndarray, phase: float) -> Between:
    pairs = (planes[at.BY_EVENT_FLOW], planes[at.BY_FRAME_FLOW], planes[at.INTEGRATED])
    means = np.array([cv2.addWeighted(a, 1 - phase, b, phase, 0) for a, b in pairs])
    doubts = np.array([np.square(a - b) for a, b in pairs]) + np.square(means - means[2])
    weights = np.array([cv2.GaussianBlur(each, (0, 0), _AGREEMENT_PIXELS) for each in doubts])
    weights = 1 / (weights + np.float32(_NOISE**2))
    weights /= weights.sum(axis=0)
    flows = np.where(weights[1] > weights[0], planes[at.FRAME_FLOW], planes[at.EVENT_FLOW])
    return Between(
        (weights * means).sum(axis=0, keepdims=True), flows, planes[at.PHASE, None], weights
    )


def by_frame_flow(pair: KeyPair, phase: float) -> Between:
    """For keys with no events between them."""
    (earlier, back), (later, forth) = (pair.by_frame_flow(phase, side) for side in (0, 1))
    flows = np.moveaxis(np.dstack([back, forth]), -1, 0)
    attention = np.broadcast_to(np.array([0.0, 1.0, 0.0])[:, None, None], (3, *later.shape))
    brightness = cv2.addWeighted(earlier, 1 - phase, later, phase, 0)
    return Between(brightness[None], flows, np.full_like(later, phase)[None], attention)
