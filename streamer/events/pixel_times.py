"""When each pixel last fired, in 32 bits so that twice as many pixels fit in the cache."""

import numpy as np

from streamer.compute.buffers import aligned_zeros
from streamer.compute.jit import inline

NEVER = -(2**30)
"""Also stands for any time that lies 18 minutes or more before the origin."""
_NO_ORIGIN = -(2**63)


def unfired(count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` times in µs, and an array that holds the origin from which they are measured."""
    times_us = aligned_zeros((count,), np.int32)
    times_us.fill(NEVER)
    return times_us, np.array([_NO_ORIGIN])


@inline
def origin_for(t_us: int, origin_us: int, times_us: np.ndarray) -> int:
    """An origin from which `t_us` fits. If that is a new one, `times_us` is moved to it."""
    if t_us < origin_us - NEVER:
        return origin_us
    if origin_us != _NO_ORIGIN:
        for i in range(len(times_us)):
            times_us[i] = max(times_us[i] - (t_us - origin_us), NEVER)
    return t_us


@inline
def since(origin_us: int, t_us: int) -> int:
    """Held well above NEVER, however far the clock has stepped back."""
    return max(t_us - origin_us, NEVER // 2)
