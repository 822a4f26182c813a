"""iToF scenes with known depth, and the tuned à-trous filter that ours is measured against."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np
from scipy import ndimage, optimize

import streamer
from streamer.tof.kde import SPEED_OF_LIGHT_M_S


@dataclass
class Scene:
    phase: np.ndarray
    amplitude: np.ndarray
    """With a median of 1."""
    scored: np.ndarray
    frequency_hz: float
    ambient: float

    def taps(self, snr_db, cycles, seed):
        """Photon counts. At the median amplitude, a phasor has `snr_db` more power than noise."""
        angles = np.radians([0, 90, 180, 270])[:, None, None]
        light = self.ambient + self.amplitude * (1 + np.cos(self.phase - angles))
        photons = 10 ** (snr_db / 10) * (1 + self.ambient) * light
        return np.random.default_rng(seed).poisson(photons, (cycles, *light.shape)).astype("u2")

    def error_db(self, phase):
        errors = np.angle(np.exp(1j * (phase - self.phase)[self.scored]))
        return 10 * np.log10(np.mean(errors**2))


def _scene(range_m, amplitude, scored, frequency_hz, ambient):
    phase = 4 * np.pi * frequency_hz * range_m / SPEED_OF_LIGHT_M_S
    return Scene(phase, amplitude / np.median(amplitude), scored, frequency_hz, ambient)


def real_scene(depth_png, frequency_hz, ambient):
    """A Kinect's depth, lit by its own infrared image. Its holes and speckle are not scored."""
    depth = cv2.imread(str(depth_png), cv2.IMREAD_UNCHANGED) / 1000
    ir_png = depth_png.with_name(depth_png.name.replace("depth", "ir"))
    ir = cv2.imread(str(ir_png), cv2.IMREAD_UNCHANGED).astype(float)
    steady = np.abs(ndimage.median_filter(depth, 3) - depth) < 0.1
    scored = (depth > 0.4) & (depth < 6) & (ir > 400) & steady
    nearest = ndimage.distance_transform_edt(~scored, return_distances=False, return_indices=True)
    return _scene(depth[tuple(nearest)], ir.clip(800, 20_000), scored, frequency_hz, ambient)


def simulated_scene(time_s, frequency_hz, ambient):
    graph = streamer.load("itof-depth", set={"input.motion": 30 * time_s})
    _, truth = streamer.stream(graph, "input.truth", duration_s=2 / 30)
    amplitude = np.maximum(truth.amplitude, np.median(truth.amplitude) / 5)
    return _scene(truth.range, amplitude, truth.range > 0, frequency_hz, ambient)


@numba.njit(fastmath=True)
def _level(padded, step, taps, per_square):
    reach = len(taps) // 2 * step
    out = np.empty((2, padded.shape[1] - 2 * reach, padded.shape[2] - 2 * reach), np.float32)
    for y in range(out.shape[1]):
        re, im, total = np.zeros((3, out.shape[2]), np.float32)
        own_re, own_im = padded[0, y + reach, reach:], padded[1, y + reach, reach:]
        for i, j in np.ndindex(len(taps), len(taps)):
            a, b = padded[0, y + i * step, j * step :], padded[1, y + i * step, j * step :]
            for x in range(len(total)):
                distance = (a[x] - own_re[x]) ** 2 + (b[x] - own_im[x]) ** 2
                weight = max(0, 1 - distance * per_square) ** 2 * taps[i] * taps[j]
                re[x] += weight * a[x]
                im[x] += weight * b[x]
                total[x] += weight
        out[0, y], out[1, y] = re / total, im / total
    return out


def tuned_a_trous_db(scene, taps):
    """The least error of four levels, over three kernels, the radius and how fast it shrinks."""
    signed = taps.astype(np.float32)
    phasors = np.stack([signed[0] - signed[2], signed[1] - signed[3]])
    sigma = np.sqrt(np.median(signed[0] + signed[2]))

    def error_db(logs, kernel):
        z = phasors
        for level in range(4):
            reach, radius = len(kernel) // 2 << level, sigma * np.exp(logs[0] + level * logs[1])
            padded = np.pad(z, [(0, 0), (reach, reach), (reach, reach)], "reflect")
            z = _level(padded, 1 << level, np.float32(kernel), radius**-2)
        return scene.error_db(np.arctan2(z[1], z[0]))

    start = [[2, -0.9], [2.4, -0.9], [2, -0.6]]
    options = {"xatol": 0.03, "fatol": 0.01, "initial_simplex": start}
    return min(
        optimize.minimize(error_db, start[0], (kernel,), "Nelder-Mead", options=options).fun
        for kernel in ([1, 2, 1], [1, 1, 1], [1, 4, 6, 4, 1])
    )
