import numpy as np

FREQUENCY_HZ = 20e6
RANGE_M = 299_792_458 / (2 * FREQUENCY_HZ)


def taps_of(phase, amplitude, degrees=(0, 90, 180, 270), offset=2500, sigma=0, seed=0):
    clean = offset + amplitude * np.cos(phase - np.radians(degrees)[:, None, None])
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape)


def ramp(low, high, shape=(96, 128)):
    return np.tile(np.linspace(low, high, shape[1]), (shape[0], 1))


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi
