"""Scores edges and flow on simulated scenes, beside OpenCV's methods tuned against the truth.

    python tools/score_photon.py [edges] [hard] [bits] [flow] [picture]

It needs scikit-image, for its photographs. Our defaults were fitted on other seeds and other
photographs than any here.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr
from skimage import data

from photon_peers import canny_masks, peer_flows
from streamer.photon import EdgeDetector, FlowEstimator
from streamer_drivers.photon.scenes import Layer, Layers, Motion
from streamer_drivers.photon.staging import stage

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from photon_clips import clip, end_point_error, f_measure, film  # noqa: E402

SHAPE = (256, 512)
LIGHTS = (1, 0.25)
SPEEDS = (0.5, 0.8, 1.1, 0.7)
SUPPLEMENT = {9: (20, 80, 300, 800), 6: (7, 20, 60, 100), 3: (1, 3, 7, 10), 1: (0.1, 0.5, 1.25, 2)}


def photographs():
    pictures = (
        data.stereo_motorcycle()[0],
        data.immunohistochemistry(),
        data.grass(),
        data.coins(),
    )
    return [
        (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) if each.ndim == 3 else each).astype(np.float32)
        for each in pictures
    ]


def shapes(seed):
    return stage("shapes", SHAPE, SPEEDS[seed % 4], seed)


def overlapping(seed):
    """The shapes anywhere, so that some lie on others of nearly the same brightness."""
    random, (background, *objects) = np.random.default_rng(seed), shapes(seed).layers
    places = random.uniform(0.12, 0.88, (len(objects), 2)) * SHAPE[::-1]
    moved = [
        replace(each, motion=replace(each.motion, centre=tuple(place)))
        for each, place in zip(objects, places, strict=True)
    ]
    return Layers(SHAPE, [background, *moved])


def patches(speeds, inside, level):
    """Two rows of like shapes, each column at its own speed in pixels per block.

    `inside(x, y)` says which pixels around its centre a shape covers.
    """

    def scene(seed):
        random, layers = np.random.default_rng(seed), stage("flat", SHAPE, 0, 0).layers[:1]
        y, x = np.mgrid[-60:61, -60:61]
        texture, cover = np.full(x.shape, level, np.float32), inside(x, y).astype(np.float32)
        for row, sense in ((64, 1), (192, -1)):
            for number, speed in enumerate(speeds):
                centre = ((number + 0.5) / len(speeds) * SHAPE[1], row + random.uniform(-9, 9))
                layers.append(Layer(texture, Motion(centre, (1e3 * sense * speed, 0), 1e-3), cover))
        return Layers(SHAPE, layers)

    return scene


def edge_row(name, scene, photons, block=32, seeds=range(100, 104)):
    ours, theirs = [], defaultdict(list)
    for seed in seeds:
        filmed = film(scene(seed), 96, photons, seed, block)
        ours.append(f_measure(EdgeDetector().detect(filmed.counts, block).mask, filmed.edges))
        for setting, mask in canny_masks(filmed.counts):
            theirs[setting].append(f_measure(mask, filmed.edges))
    best = max(theirs, key=lambda setting: np.mean(theirs[setting]))
    print(
        f"| {name} | {photons} | {np.mean(ours):.3f} | {np.mean(theirs[best]):.3f} | {best}",
        flush=True,
    )


def edges():
    for photons in LIGHTS:
        edge_row("shapes", shapes, photons)
        edge_row("overlapping", overlapping, photons)


def hard():
    def disc(radius):
        return lambda x, y: np.hypot(x, y) < radius

    def grating(x, y):
        return ((x + 0.5) % 14 < 7) & (abs(x) < 40) & (abs(y) < 40)

    scenes = {
        "small, fast discs": patches([1.2] * 6, disc(8), 3),
        "thin, fast bars": patches([1.2] * 6, lambda x, y: (abs(x) < 4) & (abs(y) < 40), 3),
        "faint discs, several speeds": patches([0, 0.3, 1, 1.4], disc(30), 1.5),
        "faint gratings, several speeds": patches([0, 0.4, 1.2], grating, 1.6),
    }
    for name, scene in scenes.items():
        for photons in LIGHTS:
            edge_row(name, scene, photons, seeds=(100, 101))


def bits():
    for depth, levels in SUPPLEMENT.items():
        for photons in levels:
            edge_row(f"{depth} bits", shapes, photons, 2**depth - 1, seeds=(104, 105))


def flow():
    totals, predicted, errors = np.zeros(4), [], []
    for number, kind in enumerate(("translate", "rotate", "deform", "occlude")):
        for photons in LIGHTS:
            sums, theirs = np.zeros(4), defaultdict(float)
            for index, picture in enumerate(photographs()):
                filmed = clip(kind, 32, photons, 300 + 10 * number + index, SPEEDS[index], picture)
                ours, reliability = FlowEstimator().estimate(filmed.counts, 32)
                published, _ = FlowEstimator(method="published").estimate(filmed.counts, 32)
                speeds = [np.linalg.norm(each, axis=-1).mean() for each in (ours, filmed.flow)]
                sums += [
                    *(end_point_error(each, filmed.flow) for each in (ours, published)),
                    *speeds,
                ]
                predicted.append(reliability[::8, ::8])
                errors.append(np.linalg.norm(ours - filmed.flow, axis=-1)[::8, ::8])
                for setting, estimate in peer_flows(filmed.counts):
                    theirs[setting] += end_point_error(estimate, filmed.flow)
            best = min(theirs, key=theirs.get)
            row = np.array([sums[0], theirs[best], sums[2], sums[3]]) / len(SPEEDS)
            totals += row / 8
            print(
                flow_row(f"{kind} | {photons}", *row),
                f"{sums[1] / len(SPEEDS):.3f} | {best}",
                flush=True,
            )
    print(flow_row("all | ", *totals))
    predicted, errors = np.ravel(predicted), np.ravel(errors)
    print(f"Rank correlation of reliability with error: {spearmanr(predicted, errors)[0]:.2f}")
    for low, high in ((0, 0.4), (0.4, 0.6), (0.6, 0.8), (0.8, 1)):
        chosen = (predicted >= low) & (predicted < high)
        print(
            f"Reliability {low} to {high}: {chosen.mean():.0%}, error {errors[chosen].mean():.3f}"
        )


def flow_row(name, ours, theirs, speed, true_speed):
    ratios = f"{ours / theirs:.2f} | {speed / true_speed - 1:+.1%}"
    return f"| {name} | {ours:.3f} | {theirs:.3f} | {ratios} |"


def coloured(vectors, full_speed):
    size, angle = cv2.cartToPolar(*cv2.split(vectors), angleInDegrees=True)
    hsv = cv2.merge([angle, np.minimum(size / full_speed, 1), np.ones_like(size)])
    return 255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)


def picture():
    """One block and its edges, above the true and the estimated flow of another scene."""
    moving = clip("shapes", 96, 0.25, 107)
    textured = clip("occlude", 32, 1, 107)
    grey = [moving.counts[48] * 110.0, EdgeDetector().detect(moving.counts, 32).mask * 255.0]
    flows = [textured.flow, FlowEstimator().estimate(textured.counts, 32).flow]
    rows = [
        np.hstack(grey)[..., None].repeat(3, axis=2),
        np.hstack([coloured(f, 0.8) for f in flows]),
    ]
    cv2.imwrite(str(ROOT / "docs/images/photon.png"), np.vstack(rows).clip(0, 255).astype(np.uint8))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (edges, hard, bits, flow, picture)}
    for name in sys.argv[1:] or parts:
        parts[name]()
