"""Simulated windows of photon counts with their truth, and the measures that score against it."""

from typing import NamedTuple

import cv2
import numpy as np

from streamer.photon import sum_frames
from streamer_drivers.photon.sensor_model import BinaryPixels
from streamer_drivers.photon.staging import stage


class Clip(NamedTuple):
    counts: np.ndarray
    block: int
    flow: np.ndarray
    """Pixels per block at the centre of the window."""
    edges: np.ndarray


def film(scene, blocks, photons, seed, block=32, hot=0.0):
    """`photons` per pixel per block, from a scene whose unit of time is the block."""
    hot_pixels = np.random.default_rng(seed).random(scene.shape) < hot
    pixels = BinaryPixels(np.where(hot_pixels, 0.5, 0.0), seed)
    scale = photons / block / scene.brightness(0.0).mean()
    planes = np.empty((block, scene.shape[0], scene.shape[1] // 8), np.uint8)
    counts = []
    for index in range(blocks):
        pixels.look_at(scene.brightness(index - (blocks - 1) / 2), scale)
        pixels.expose(planes)
        counts.append(sum_frames(planes))
    return Clip(np.array(counts), block, *scene.truth(0.0))


def clip(kind, blocks, photons, seed, speed=0.8, picture=None, shape=(256, 512), **sensor):
    """`speed` is the fastest motion, in pixels per block."""
    return film(stage(kind, shape, speed, seed, picture), blocks, photons, seed, **sensor)


def f_measure(found, truth, tolerance=2.0):
    """An edge pixel counts if one of the other kind is within `tolerance` pixels."""

    def near(these, those):
        distance = cv2.distanceTransform(
            (~those).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
        )
        return np.mean(distance[these] <= tolerance) if these.any() else 0.0

    precision, recall = near(found, truth), near(truth, found)
    return 2 * precision * recall / max(precision + recall, 1e-9)


def end_point_error(flow, truth):
    return float(np.linalg.norm(flow - truth, axis=-1).mean())
