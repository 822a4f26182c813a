"""Batches of two-dimensional FFTs, by cuFFT."""

from typing import Any

import numpy as np
from cupy.cuda import cufft
from cupyx.scipy.fft import get_fft_plan

from streamer.compute.processors import Array


class Fourier:
    """Owns its plans, which a recorded graph would outlive in CuPy's small cache."""

    def __init__(self) -> None:
        self._plans: dict[tuple[int, ...], Any] = {}

    def transform(self, parts: Array, inverse: bool) -> None:
        """In place and unscaled, on float32 (N, H, 2 × W) with real and imaginary parts in turn."""
        numbers = parts.view(np.complex64)
        if parts.shape not in self._plans:
            self._plans[parts.shape] = get_fft_plan(numbers, axes=(1, 2))
        direction = cufft.CUFFT_INVERSE if inverse else cufft.CUFFT_FORWARD
        self._plans[parts.shape].fft(numbers, numbers, direction)
