"""Kernels that paint the simulated rig's scenes as log brightness, float32 (H, W)."""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.lanes import (
    LANES,
    Lanes,
    floor,
    lane_numbers,
    load,
    look_up,
    rint,
    spread,
    store,
    to_float,
    truncate,
)
from streamer.compute.maths import clamp, exp, magnitude

BOARD_SQUARES = (10, 7)
TEXTURE_SIDE = 1024
"""A power of two. The texture repeats beyond it."""
_EDGE_PIXELS = 2.0
_BOARD_CONTRAST = 0.9
_BORDER_SQUARES = 0.7
_MID_GREY = 92.0
"""The 8-bit value of log brightness 0, which leaves room for 1."""


@kernel
def paint_discs(
    across: np.ndarray, down: np.ndarray, discs: np.ndarray, levels: np.ndarray
) -> None:
    """A wall's profile across and down, under rows of (x, y, radius, log brightness)."""
    for y in range(len(down)):
        for x in range(0, len(across), LANES):
            store(levels, (y, x), load(across, (x,)) * down[y])
        for disc in range(len(discs)):
            centre, dy, reach = discs[disc, 0], y - discs[disc, 1], discs[disc, 2] + _EDGE_PIXELS
            if abs(dy) >= reach:
                continue
            left, right = max(0, int(centre - reach)), min(len(across), int(centre + reach) + 1)
            for x in range(left, right, LANES):
                distance = magnitude(to_float(lane_numbers()) + (x - centre), spread(dy))
                cover = clamp((reach - distance) * (1 / _EDGE_PIXELS), 0.0, 1.0)
                level = load(levels, (y, x))
                store(levels, (y, x), level + cover * (discs[disc, 3] - level))


@inline
def _on_pattern(rays: np.ndarray, h: np.ndarray, y: int, x: int) -> tuple[Lanes, Lanes]:
    a, b = load(rays, (0, y, x)), load(rays, (1, y, x))
    scale = 1.0 / (a * h[2, 0] + b * h[2, 1] + h[2, 2])
    u, v = a * h[0, 0] + b * h[0, 1] + h[0, 2], a * h[1, 0] + b * h[1, 1] + h[1, 2]
    return scale * u, scale * v


@inline
def _along_row(texture: np.ndarray, row: Lanes, column: Lanes, fraction: Lanes) -> Lanes:
    start = (row & TEXTURE_SIDE - 1) * TEXTURE_SIDE
    left = look_up(texture, start + (column & TEXTURE_SIDE - 1))
    return left + fraction * (look_up(texture, start + (column + 1 & TEXTURE_SIDE - 1)) - left)


@kernel
def paint_texture(
    rays: np.ndarray, to_texels: np.ndarray, texture: np.ndarray, levels: np.ndarray
) -> None:
    """`rays` is (2, H, W), and `texture` is flat."""
    for y in range(levels.shape[0]):
        for x in range(0, levels.shape[1], LANES):
            u, v = _on_pattern(rays, to_texels, y, x)
            column, row = truncate(floor(u)), truncate(floor(v))
            above = _along_row(texture, row, column, u - floor(u))
            below = _along_row(texture, row + 1, column, u - floor(u))
            store(levels, (y, x), above + (v - floor(v)) * (below - above))


@inline
def _stripes(squares: Lanes, count: int, sharpness: float) -> Lanes:
    """1 and -1 in turn, for `count` stripes around 0. The outer two go on for ever."""
    turns = 0.5 * clamp(squares + count / 2, 0.5, count - 0.5) - 0.25
    return clamp((0.5 - 2.0 * abs(turns - rint(turns))) * (2 * sharpness), -1.0, 1.0)


@kernel
def paint_board(
    rays: np.ndarray, to_squares: np.ndarray, square_pixels: float, levels: np.ndarray
) -> None:
    """A chessboard with a white border, centred on the pattern's origin, before plain grey."""
    sharpness = square_pixels / _EDGE_PIXELS
    columns, rows = BOARD_SQUARES
    for y in range(levels.shape[0]):
        for x in range(0, levels.shape[1], LANES):
            u, v = _on_pattern(rays, to_squares, y, x)
            squares = _stripes(u, columns, sharpness) * _stripes(v, rows, sharpness)
            beyond = max(abs(u) - columns / 2, abs(v) - rows / 2)
            border = clamp(0.5 + beyond * sharpness, 0.0, 1.0)
            board = clamp(0.5 + (_BORDER_SQUARES - beyond) * sharpness, 0.0, 1.0)
            store(levels, (y, x), (squares + border * (1.0 - squares)) * board * _BOARD_CONTRAST)


@kernel
def develop(levels: np.ndarray, gains: np.ndarray, image: np.ndarray) -> None:
    """uint8 (H, W) in proportion to the light. Row y is scaled by `gains[y % 2]`, 16 wide."""
    for y in range(levels.shape[0]):
        gain = load(gains, (y % 2, 0)) * _MID_GREY
        for x in range(0, levels.shape[1], LANES):
            store(image, (y, x), truncate(min(rint(gain * exp(load(levels, (y, x)))), 255.0)))
