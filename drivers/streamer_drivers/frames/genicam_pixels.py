"""GenICam's pixel formats, as arrays."""

import re
from typing import Any

import numpy as np

from streamer.core.errors import UsageError

_FORMAT = re.compile(r"Mono\d+\w*|Bayer(?P<row>RG|GR|GB|BG)\d+\w*|(?P<order>RGB|BGR)(?P<a>a?)\d+")
_MOSAICS = {"RG": "RGGB", "GR": "GRBG", "GB": "GBRG", "BG": "BGGR"}


def image_of(component: Any) -> tuple[np.ndarray, str | None]:
    """A copy of a harvesters component's pixels, and its mosaic if it is one."""
    if not (kind := _FORMAT.fullmatch(component.data_format)):
        raise UsageError(
            f"The camera sends {component.data_format}. Set its feature PixelFormat to a Mono, "
            "Bayer, RGB or BGR format."
        )
    channels = 3 + len(kind["a"]) if kind["order"] else 1
    # harvesters unpacks the values, and leaves any padding at the end of each row.
    rows = component.data.reshape(component.height, -1)[:, : component.width * channels]
    if not kind["order"]:
        return rows.copy(), _MOSAICS.get(kind["row"])
    pixels = rows.reshape(component.height, component.width, channels)
    return (pixels[..., :3] if kind["order"] == "RGB" else pixels[..., 2::-1]).copy(), None
