"""Prints the table of docs/photon-video.md.

usage: score_photon_video.py [MODEL]
"""

import itertools
import sys

import cv2
import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import cameras
import scenes
from streamer.photon import VideoReconstructor, flux_of

WINDOW, SHAPE, PEAK_FLUX = 47, (256, 256), 0.7


def clip(seed, pixels_per_block, planes, hot_share=0.0):
    """Counts, and the true flux at their centre. Every other scene has objects moving in it."""
    random = np.random.default_rng([777, seed])
    reach, objects = pixels_per_block * WINDOW, 2 * (seed % 2)
    scene = scenes.scene(random, SHAPE, reach, 0.15, objects, names=scenes.SCORING)
    scale = np.float32(PEAK_FLUX / np.percentile(truth := scene.brightness(0), 99))
    light = np.array([scene.brightness(t) for t in np.arange(-23, 24) / WINDOW])
    fluxes = cameras.with_bad_pixels(random, scale * light, hot_share)
    return cameras.photon_counts(random, fluxes, planes), scale * truth


def scores(image, truth):
    similarity = structural_similarity(truth, np.float32(image), data_range=PEAK_FLUX)
    return peak_signal_noise_ratio(truth, np.float32(image), data_range=PEAK_FLUX), similarity


def average(counts, planes):
    return flux_of(counts.sum(axis=0), planes * len(counts))


def tuned_gaussian(counts, planes, truth):
    best, times = (np.inf, truth), np.arange(len(counts)) - (len(counts) - 1) / 2
    for blocks in np.geomspace(0.5, 100, 16):
        weights = np.exp(-0.5 * (times / blocks) ** 2)
        mean = np.float32(np.tensordot(weights / weights.sum(), counts, 1)) * len(counts)
        for pixels in np.geomspace(0.3, 5, 16):
            image = flux_of(cv2.GaussianBlur(mean, (0, 0), pixels), planes * len(counts))
            best = min(best, (np.square(image - truth).mean(), image), key=lambda each: each[0])
    return best[1]


def main(model=None, seeds=6):
    methods = VideoReconstructor(method="merge"), VideoReconstructor(model=model)
    print("bits, px a frame, hot: PSNR / SSIM of averaging, tuned Gaussian, merge, learned")
    rows = [(*each, 0) for each in itertools.product((1, 2, 3, 4), (0, 0.3, 1))]
    for bits, speed, hot_share in [*rows, (8, 0, 0), (1, 1, 0.04), (4, 1, 0.04)]:
        found, planes = [], 2**bits - 1
        for seed in range(int(seeds)):
            counts, truth = clip(seed, speed, planes, hot_share)
            images = [average(counts, planes), tuned_gaussian(counts, planes, truth)]
            images += [method.reconstruct(counts, planes) for method in methods]
            found.append([scores(image, truth) for image in images])
        cells = (f"{psnr:.1f} / {ssim:.3f}" for psnr, ssim in np.mean(found, axis=0))
        least = min(each[3][0] - each[1][0] for each in found)
        print(f"| {bits} | {speed} | {hot_share:.0%} |", " | ".join(cells), f"| {least:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
