"""Image files, with their values and bit depth kept."""

from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix, numbers_in
from streamer.core.images import decoded_image

_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp")


def images_in(folder: Path) -> list[Path]:
    """By number. Empty if there is no such folder."""
    paths = [
        path for path in folder.glob("*") if has_suffix(path, *_SUFFIXES) and path.name[0] != "."
    ]
    return sorted(paths, key=lambda path: (numbers_in(path.stem), path.name))


def from_opencv(image: np.ndarray) -> np.ndarray:
    """A grey image as it is, and BGR or BGRA as RGB."""
    import cv2

    if image.ndim == 2 or image.shape[2] == 1:
        return image.reshape(image.shape[:2])
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def read_image(path: Path) -> np.ndarray:
    import cv2

    try:
        image = decoded_image(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if image is None:
        raise UsageError(f"{path} is damaged, or is not an image. Replace it.")
    return from_opencv(image)


def image_size(path: Path) -> tuple[int, int]:
    """The width and the height."""
    height, width = read_image(path).shape[:2]
    return width, height
