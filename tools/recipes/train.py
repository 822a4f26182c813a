"""Trains a bundled model from nothing. docs/models.md gives the commands that made ours."""

import functools
import os
from pathlib import Path
from typing import Literal

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cyclopts
import numpy as np
import torch

import cameras
import scenes
from streamer.events.interpolation import network as interpolation
from streamer.events.interpolation.flows import Matcher
from streamer.events.interpolation.keys import KeyPair
from streamer.events.interpolation.planes import PLANES as EVENT_PLANES
from streamer.learn.export import export
from streamer.learn.samples import Feeding, fit_to_samples
from streamer.learn.training import Schedule
from streamer.photon.video import network as video
from streamer.photon.video.aligning import Aligner
from streamer.photon.video.planes import PLANES as PHOTON_PLANES

SIDE = 160
_aligner = functools.cache(lambda: Aligner(quick=False))
_matchers = functools.cache(lambda: (Matcher(), Matcher()))


def photon_samples(random):
    """One scene at two depths and light levels."""
    length = random.choice([47, 47, 47, 47, 48, 31, 23])
    speed = 0 if random.random() < 0.18 else 1.3 * random.random() ** 1.3
    objects = random.integers(5) * (random.random() < 0.6)
    still = objects and random.random() < 0.3
    scene = scenes.scene(random, (SIDE, SIDE), speed * length, random.random() ** 3, objects, still)
    light = np.array([scene.brightness(t) for t in (np.arange(length) - (length - 1) / 2) / length])
    truth, samples = scene.brightness(0), []
    for _ in range(2):
        planes = int(random.choice([1, 1, 1, 3, 3, 7, 7, 15, 15, 15, 31, 97, 255]))
        peak = 10 ** random.uniform(-1 if planes < 31 else -2, 0.5)
        scale = np.float32(peak / max(np.percentile(truth[::4, ::4], 99), 0.05))
        share = (random.random() < 0.4) * 0.002 * 30 ** random.random()
        fluxes = cameras.with_bad_pixels(random, scale * light, share)
        aligned = _aligner()(cameras.photon_counts(random, fluxes, planes), planes)
        # So weighted, an error in the share of planes that fire is one in flux.
        flux = scale * truth
        samples.append([*aligned, -np.expm1(-flux), np.exp(np.minimum(flux, 3))])
    return np.array(samples, np.float32)


def event_samples(random):
    """Three frames of one clip."""
    reach = 48 * random.random() ** 1.5 + 1
    still = random.random() < 0.4
    swerving = random.random() * (random.random() < 0.7)
    objects = random.integers(1 if still else 0, 6)
    scene = scenes.scene(random, (SIDE, SIDE), reach, swerving, objects, still)
    steps = int(np.clip(1.5 * reach, 16, 56)) + 1
    light = np.array([scene.brightness(t) for t in np.linspace(-0.5, 0.5, steps)]).clip(0)
    light *= np.float32(random.uniform(0.7, 1.2) / max(np.percentile(light[0], 99), 0.05))
    flaws = cameras.EventFlaws.drawn(random)
    events = cameras.events_of(random, light * (random.random() > 0.04), flaws)

    camera = cameras.FrameCamera(random, (SIDE, SIDE))
    blur = random.integers(1, steps // 5) * (random.random() < 0.3)
    span, step_us = steps - 1 - blur, cameras.DURATION_US / (steps - 1)

    def frame(step):
        return camera.ideal(light[step : step + blur + 1].mean(axis=0))

    keys = np.array([camera.noisy(frame(step)) for step in (0, span)])
    exposures = tuple((round(s * step_us), round((s + blur) * step_us)) for s in (0, span))
    pair = KeyPair(keys, exposures, events, _matchers())
    chosen = random.choice(np.arange(1, span), 3, replace=False)
    return np.array([[*pair.planes(step / span), frame(step)] for step in chosen], np.float32)


RECIPES = {
    "photon-video": (video.VideoNetwork, video.loss_of, photon_samples, PHOTON_PLANES),
    "event-interpolator": (
        interpolation.InterpolationNetwork, interpolation.loss_of, event_samples, EVENT_PLANES,
    ),
}  # fmt: skip


def main(
    kind: Literal["photon-video", "event-interpolator"],
    *,
    checkpoint: Path,
    steps: float = np.inf,
    minutes: float = np.inf,
    out: Path | None = None,
    batch: int = 8,
    made_per_step: float = 0.5,
    capacity: int = 2000,
    workers: int = 0,
    device: str = "cpu",
    learning_rate: float = 2e-3,
    seed: int = 0,
):
    """Run it again with the same checkpoint to carry on, or, once it is done, to write `out`."""
    build, loss_of, make, planes = RECIPES[kind]
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    network = build()
    make(np.random.default_rng(0))  # Compiles the kernels once, before there are workers.
    feeding = Feeding(batch, 128, capacity, made_per_step, workers, device)
    schedule = Schedule(minutes, steps, seed, checkpoint)
    done = fit_to_samples(network, loss_of, make, feeding, schedule, learning_rate)
    if out:
        header = {"kind": kind, "stride": network.stride, "steps": done}
        out.write_bytes(export(network, {"planes": planes}, header))


if __name__ == "__main__":
    cyclopts.run(main)
