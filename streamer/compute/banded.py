"""LAPACK's banded Cholesky, called directly because scipy's wrappers of it hold the GIL."""

import ctypes
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


def _routine(name: str, arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


_FACTOR, _SOLVE, _HALF_SOLVE = _routine("dpbtrf", 6), _routine("dpbtrs", 9), _routine("dtbtrs", 11)


class BandedCholesky:
    """Factors a positive definite A as L Lᵀ, in place.

    `band` is C-contiguous float64 (N, width + 1), with A[i + k, i] in `band[i, k]`.
    """

    def __init__(self, band: np.ndarray) -> None:
        self._band = band
        self._failed = ctypes.c_int()
        size, stride = band.shape
        numbers = (size, stride - 1, stride, 1)
        self._size, self._width, self._stride, self._one = (
            ctypes.byref(ctypes.c_int(each)) for each in numbers
        )
        self._call(_FACTOR, b"L", self._size, self._width, band.ctypes.data, self._stride)

    def solve(self, target: np.ndarray) -> np.ndarray:
        """A⁻¹ times the N numbers of `target`, in its shape."""
        return self._applied(target, _SOLVE, b"L")

    def half_solve(self, target: np.ndarray) -> np.ndarray:
        """L⁻ᵀ times them. That turns white noise into noise whose covariance is A⁻¹."""
        return self._applied(target, _HALF_SOLVE, b"L", b"T", b"N")

    def _applied(self, target: np.ndarray, routine: Any, *modes: bytes) -> np.ndarray:
        result = np.array(target, float, order="C").reshape(len(self._band))
        matrix = (self._size, self._width, self._one, self._band.ctypes.data, self._stride)
        self._call(routine, *modes, *matrix, result.ctypes.data, self._size)
        return result.reshape(target.shape)

    def _call(self, routine: Any, *arguments: Any) -> None:
        routine(*arguments, ctypes.byref(self._failed))
        if self._failed.value:
            raise ArithmeticError("the matrix is not positive definite")
