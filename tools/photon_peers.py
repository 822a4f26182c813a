"""OpenCV's edge and flow methods on summed frames, with the grids over which they are tuned."""

import itertools

import cv2
import numpy as np


def _summed(counts, blur):
    """The square root evens out the photon noise, which helps every one of these methods."""
    mean = counts.mean(axis=0, dtype=np.float32)
    return cv2.GaussianBlur(np.sqrt(cv2.GaussianBlur(mean, (0, 0), 0.8 * blur)), (0, 0), 0.6 * blur)


def canny_masks(counts):
    """Each setting's edges at the centre of the window."""
    middle, level = len(counts) // 2, float(np.sqrt(counts.mean()))
    for blocks, blur in itertools.product((2, 4, 8, 16, 32), (0.7, 1.2, 2, 3, 4, 5.5)):
        image = _summed(counts[middle - blocks // 2 : middle + blocks // 2], blur) / level
        slopes = [(cv2.Sobel(image, cv2.CV_32F, x, 1 - x) * 1250).astype(np.int16) for x in (1, 0)]
        for high in np.geomspace(50, 1500, 11):
            yield (
                (blocks, blur, round(high)),
                cv2.Canny(*slopes, high / 2, high, L2gradient=True) > 0,
            )


def _dis(patch, smoothness):
    method = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    method.setPatchSize(patch)
    method.setPatchStride(max(3, patch // 4))
    method.setVariationalRefinementAlpha(smoothness)
    return lambda a, b: method.calc(a, b, None)


def _farneback(window):
    gaussian = cv2.OPTFLOW_FARNEBACK_GAUSSIAN
    return lambda a, b: cv2.calcOpticalFlowFarneback(
        a, b, None, 0.5, 4, window, 3, 7, 1.5, gaussian
    )


FLOW_METHODS = {
    **{("DIS", p, s): _dis(p, s) for p in (8, 16, 24) for s in (20, 100)},
    **{("Farneback", window): _farneback(window) for window in (41, 81, 161)},
}
FLOW_SETTINGS = list(itertools.product(FLOW_METHODS, (8, 12, 16), (1, 2)))
FLOW_SMOOTHING = (0, 8, 20)


def peer_flows(counts, settings=FLOW_SETTINGS):
    """Each setting's flow between sums at the window's two ends, in pixels per block.

    The mean of the forward and the backward flow puts it at the centre of the window.
    """
    for method, blocks, blur in settings:
        pair = np.array([_summed(counts[:blocks], blur), _summed(counts[-blocks:], blur)])
        first, last = ((pair - pair.min()) * (255 / np.ptp(pair))).round().astype(np.uint8)
        between = FLOW_METHODS[method]
        flow = (between(first, last) - between(last, first)) / (2 * (len(counts) - blocks))
        for sigma in FLOW_SMOOTHING:
            yield (
                (method, blocks, blur, sigma),
                cv2.GaussianBlur(flow, (0, 0), sigma) if sigma else flow,
            )
