"""Takes pictures of any type apart into brightness and colour, and puts a new one together."""

import cv2
import numpy as np

from streamer.core.errors import UsageError
from streamer.events.interpolation.blending import Between
from streamer.events.interpolation.flows import warp

_WHITE_PERCENTILE = 99.5
_BRIGHTEST = 1.5
"""Over white. The network has seen nothing brighter."""


class KeyPictures:
    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        if (first.shape, first.dtype) != (second.shape, second.dtype):
            raise UsageError(
                f"The frames change from {first.dtype} {first.shape} to {second.dtype} "
                f"{second.shape}."
            )
        if first.shape[2:] not in ((), (1,), (3,), (4,)) or first.dtype.kind not in "iuf":
            raise UsageError(f"Frames are grey, RGB or RGBA, not {first.dtype} {first.shape}.")
        self._like = first
        pictures = [np.atleast_3d(each).astype(np.float32) for each in (first, second)]
        self._range = float(min(first.min(), second.min())), float(max(first.max(), second.max()))
        if not all(np.isfinite(each).all() for each in pictures):
            raise UsageError("A frame holds NaN or infinite values.")
        grey = np.array([grey_of(each) for each in pictures])
        # Events carry no colour, so that moves with the flow, apart from the brightness.
        coloured = pictures[0].shape[2] > 1
        self._tints = [a - b[..., None] for a, b in zip(pictures, grey, strict=True) if coloured]
        self._black = min(self._range[0], 0.0)
        grey -= np.float32(self._black)
        self._white = white_of(grey)
        self.brightness = grey / np.float32(self._white)
        """float32 (2, H, W), with white near 1."""

    def picture(self, between: Between) -> np.ndarray:
        """Of the keys' type, and within their range."""
        picture = between.brightness[0] * np.float32(self._white) + np.float32(self._black)
        if self._tints:
            flows = (cv2.merge(list(each)) for each in np.split(between.flows, 2))
            earlier, later = map(warp, self._tints, flows)
            tint = cv2.blendLinear(earlier, later, 1 - between.later[0], between.later[0].copy())
            picture = cv2.add(tint, cv2.merge([picture] * tint.shape[2]))
        picture = picture.clip(*self._range, out=picture).reshape(self._like.shape)
        whole = self._like.dtype.kind != "f"
        return (np.rint(picture, out=picture) if whole else picture).astype(self._like.dtype)


def white_of(grey: np.ndarray) -> float:
    usual = np.percentile(grey[..., ::4, ::4], _WHITE_PERCENTILE)
    return float(max(usual, grey.max() / _BRIGHTEST)) or 1.0


def grey_of(picture: np.ndarray) -> np.ndarray:
    """From float32 (H, W, channels)."""
    return picture[..., 0] if picture.shape[2] == 1 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
