"""Gives each point its colour, as libfreenect2's registration does."""

from collections.abc import Mapping

import cv2
import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given, kernel
from streamer.core.errors import UsageError
from streamer.core.images import decoded_image
from streamer.tof.kinect2.sensor import COLOR_HEIGHT, COLOR_WIDTH, HEIGHT, TYPICAL_INTRINSICS, WIDTH

# The factory's polynomials take hundredths of a depth pixel, and give this much a colour pixel.
DEPTH_UNIT, COLOR_UNIT = 0.01, 0.002199
POWERS = [(a, b) for a in range(4) for b in range(4 - a)]
_NEEDED = ["fx", "cx", "cy", "shift_d", "shift_m"]
_NEEDED += [f"m{axis}_x{a}y{b}" for axis in "xy" for a, b in POWERS]
_HIDDEN_BEYOND = 0.01
"""Of its depth. A point is hidden by one this much nearer, within 5×3 colour pixels."""
_REACH_ACROSS, _REACH_DOWN = 2, 1


def ideal_color() -> dict[str, float]:
    """The parameters of a colour camera with no distortion, beside a typical depth camera."""
    focal, shift_m, shift_d = 1081.37, 52.0, 863.0
    scale = COLOR_UNIT * focal / TYPICAL_INTRINSICS["fx"]
    # The polynomials take a pixel's corner, where a ray goes through its middle.
    x = {
        "mx_x1y0": scale / DEPTH_UNIT,
        "mx_x0y0": scale / 2 + COLOR_UNIT * focal * shift_m / shift_d,
    }
    y = {"my_x0y1": scale / DEPTH_UNIT, "my_x0y0": scale / 2}
    camera = {"fx": focal, "fy": focal, "cx": 959.5, "cy": 539.5, "shift_d": shift_d}
    return dict.fromkeys(_NEEDED, 0.0) | camera | {"shift_m": shift_m} | x | y


def decoded_jpeg(jpeg: np.ndarray) -> np.ndarray | None:
    """BGR as the camera gives it, mirrored. None if it is broken."""
    # A decoder makes up the rest of a file that was cut, so look for its end marker.
    whole = b"\xff\xd9" in jpeg[-4096:].tobytes()
    try:
        picture = decoded_image(jpeg, cv2.IMREAD_COLOR) if whole else None
    except UsageError:  # Its size is what broke.
        return None
    return (
        picture
        if picture is not None and picture.shape[:2] == (COLOR_HEIGHT, COLOR_WIDTH)
        else None
    )


class Registration:
    """`ir` and `color` are the factory's parameters of the two cameras."""

    def __init__(self, ir: Mapping[str, float], color: Mapping[str, float]) -> None:
        for name in _NEEDED:
            value = color.get(name) if isinstance(color, Mapping) else None
            if not isinstance(value, int | float) or not abs(value) < 1e6:
                raise UsageError(f'The "color" parameters need a number for {name}, not {value!r}.')
        if not color["shift_d"]:
            raise UsageError('The "color" parameter shift_d cannot be 0.')
        a = DEPTH_UNIT * (np.arange(WIDTH)[::-1] - ir["cx"])
        b = DEPTH_UNIT * (np.arange(HEIGHT)[:, None] - ir["cy"])
        x, y = (
            sum(color[f"m{axis}_x{i}y{j}"] * a**i * b**j for i, j in POWERS) / COLOR_UNIT
            for axis in "xy"
        )
        parallax = color["fx"] * color["shift_m"]
        self._columns = given(x - parallax / color["shift_d"] + color["cx"] + 0.5, np.float32)
        self._rows = given(np.floor(y + color["cy"] + 0.5).clip(-1, COLOR_HEIGHT), np.int32)
        self._parallax_m = parallax / 1000
        self._nearest = np.empty((COLOR_HEIGHT + 2 * _REACH_DOWN, COLOR_WIDTH + 16), np.float32)
        self._found, self._pool = np.empty((HEIGHT, WIDTH), np.int32), BufferPool()

    def colours(self, xyz: np.ndarray, picture: np.ndarray) -> np.ndarray:
        """RGB (H, W, 3) for undistorted points, from what `decoded_jpeg` gives."""
        if xyz.shape != (HEIGHT, WIDTH, 3) or picture.shape != (COLOR_HEIGHT, COLOR_WIDTH, 3):
            raise UsageError(f"Shapes {xyz.shape} and {picture.shape} are not a Kinect's.")
        xyz, rgb = given(xyz, np.float32), self._pool.empty(xyz.shape, np.uint8)
        self._nearest.fill(np.inf)
        _project(xyz, self._columns, self._rows, self._parallax_m, self._found, self._nearest)
        _sample(xyz, self._found, self._rows, self._nearest, given(picture, np.uint8), rgb)
        return rgb


@kernel
def _project(
    xyz: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    parallax_m: float,
    found: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Each point's colour column, or -1, and the least depth near each colour pixel."""
    for y in range(HEIGHT):
        for x in range(WIDTH):
            z, row = xyz[y, x, 2], rows[y, x]
            place = columns[y, x] + parallax_m / z
            seen = z > 0 and 0 <= place < COLOR_WIDTH and 0 <= row < COLOR_HEIGHT
            found[y, x] = column = int(place) if seen else -1
            if seen:
                for down in range(2 * _REACH_DOWN + 1):
                    for across in range(2 * _REACH_ACROSS + 1):
                        at = np.uint32(row + down), np.uint32(column + across)
                        nearest[at] = min(nearest[at], z)


@kernel
def _sample(
    xyz: np.ndarray,
    found: np.ndarray,
    rows: np.ndarray,
    nearest: np.ndarray,
    picture: np.ndarray,
    rgb: np.ndarray,
) -> None:
    for y in range(HEIGHT):
        for x in range(WIDTH):
            z, row, column = xyz[y, x, 2], rows[y, x], found[y, x]
            seen = column >= 0
            seen = (
                seen
                and z - nearest[row + _REACH_DOWN, column + _REACH_ACROSS] <= _HIDDEN_BEYOND * z
            )
            for channel in range(3):
                rgb[y, x, channel] = picture[row, column, 2 - channel] if seen else 0
