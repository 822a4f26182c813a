"""Tells whether the bytes of a cube are eight pixels each, or one.

Each function takes samples: uint8 runs of consecutive frames, (T, rows, columns).
"""

import numpy as np

_FEW_PIXELS = 16
_FEW_COLUMNS = 3
_SIGMAS = 4.0
_JUMP = 64


def shaped_as_packed(rows: int, columns: int) -> bool | None:
    """Sensors are about square, and packing makes a frame eight times narrower. None if unclear."""
    if 3 * columns <= rows:
        return True
    return False if 2 * columns >= rows else None


def lit_at_random(samples: list[np.ndarray]) -> bool:
    """Whether many places flicker. Photons do that, where a pattern or a few pixels do not."""
    lit = np.any([run.any(axis=0) for run in samples], axis=0)
    changes = any((run != samples[0][0]).any() for run in samples)
    return changes and int(lit.sum()) > _FEW_PIXELS


def behave_as_counts(samples: list[np.ndarray]) -> bool:
    """Whether bytes differ from their neighbours in time and height as numbers do.

    The first and last bits of a packed byte are pixels like any other, and flip equally often.
    A count's last bit flips with any noise, and its first seldom, or by a small step over 128.
    """
    excess = np.zeros(samples[0].shape[1:], np.int64)
    for run in samples:
        excess += _last_over_first(run[1:], run[:-1])
        excess[1:] += _last_over_first(run[:2, 1:], run[:2, :-1])
    # Places and columns must agree too, so that hot pixels and thin bars decide nothing.
    columns = np.count_nonzero(excess.sum(axis=0) > 0)
    return bool(_is_positive(excess) and _is_positive(np.sign(excess)) and columns >= _FEW_COLUMNS)


def _is_positive(values: np.ndarray) -> bool:
    """Whether their sum is above 0 by more than chance."""
    return bool(values.sum() > _SIGMAS * np.sqrt(np.square(values, dtype=np.float64).sum()))


def _last_over_first(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """For each place, the flips of the last bit less twice the real jumps of the first."""
    flipped = after ^ before
    jumped = (flipped >= 128) & (np.maximum(after, before) - np.minimum(after, before) >= _JUMP)
    return (flipped & 1).sum(axis=0, dtype=np.int32) - 2 * jumped.sum(axis=0, dtype=np.int32)


def are_black_and_white_noise(samples: list[np.ndarray]) -> bool:
    """Whether bytes flip between 0 and 255 one by one, as eight real pixels would not."""
    if not all(((run == 0) | (run == 255)).all() for run in samples):
        return False
    flips = [run[1:] != run[:-1] for run in samples]
    alone = sum(np.count_nonzero(flip[:, 1:] & ~flip[:, :-1]) for flip in flips)
    return bool(alone > max(_FEW_PIXELS, sum(map(np.count_nonzero, flips)) / 3))
