"""Reads folders of images with their times: plain ones, and those of the RPG and ERGB data sets."""

import logging
from collections.abc import Iterator
from pathlib import Path

from streamer.compute.ahead import map_ahead
from streamer.core.errors import UsageError
from streamer.core.files import numbered_files, numbers_in
from streamer.core.input import SIMULATOR, Driver, Input
from streamer.events.frames import Frame
from streamer_drivers.events.ergb_layout import BS_ERGB, Layout, layout_of, read_columns
from streamer_drivers.events.text_table import TimeUnit
from streamer_drivers.frames.image_files import images_in, read_image
from streamer_drivers.frames.image_list import listed_images, timestamps_us

log = logging.getLogger(__name__)

_TIMESTAMPS = ("timestamps.txt", "timestamp.txt")
_LISTING = "images.txt"


class ImageFolder(Driver):
    reads = "a folder of images with timestamps.txt or images.txt, or of HS-ERGB or BS-ERGB"

    time_unit: TimeUnit = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        path = Path(location)
        if location == SIMULATOR or not path.is_dir():
            return path.name.lower() in (*_TIMESTAMPS, _LISTING)
        return bool(_find(path, *_TIMESTAMPS, _LISTING) or _ergb(path))

    def open(self, location: str, node: Input) -> None:
        path = Path(location)
        folder = path if path.is_dir() else path.parent
        text = _find(folder, *_TIMESTAMPS, _LISTING) if path.is_dir() else path
        self._node = node.name
        if ergb := _ergb(folder):
            self._open_ergb(*ergb)
        elif text and text.name.lower() == _LISTING:
            self._open_listing(text)
        else:
            assert text
            self._open_plain(text)
        if not self._paths:
            raise UsageError(f"{location} holds no images with times.")

    def read(self) -> Iterator[Frame]:
        previous = None
        images = map_ahead(read_image, self._paths)
        for count, (index, image) in enumerate(zip(self._indices, images, strict=True), 1):
            self.progress = count / len(self._paths)
            yield Frame(
                image,
                index,
                on_event_clock=self._on_event_clock,
                t_ns=1000 * self._times_us[index],
                gap=previous is not None and index > previous + 1,
            )
            previous = index

    def _open_listing(self, listing: Path) -> None:
        self._paths, times_us = listed_images(listing, self.time_unit)
        self._times_us: list[int] = times_us.tolist()
        self._indices = list(range(len(self._paths)))
        self._on_event_clock = listing.with_name("events.txt").is_file()
        if missing := [path for path in self._paths if not path.is_file()]:
            raise UsageError(
                f"{listing} lists {len(self._paths)} images, and {len(missing)} of them do not "
                f"exist, such as {missing[0]}."
            )
        held = sum(len(images_in(folder)) for folder in {path.parent for path in self._paths})
        if held > len(self._paths):
            self._warn_of_spares(listing, held)

    def _open_plain(self, text: Path) -> None:
        self._paths = images_in(text.parent) or images_in(text.parent / "images")
        self._times_us = timestamps_us(text, self.time_unit, self._node).tolist()
        self._on_event_clock = False
        self._match(text.parent)

    def _open_ergb(self, root: Path, layout: Layout) -> None:
        folder = root / layout.images
        self._paths = images_in(folder)
        self._on_event_clock = True
        if text := _find(folder, *_TIMESTAMPS) or _find(root, *_TIMESTAMPS):
            self._times_us = timestamps_us(text, self.time_unit, self._node).tolist()
        elif layout == BS_ERGB:
            log.warning("%s has no timestamp.txt, so its frames are timed by its events.", root)
            self._times_us = _times_between_files(root / layout.events)
        else:
            raise UsageError(f"{folder} has no timestamp.txt, with one µs value for each image.")
        if len(self._paths) > len(self._times_us):  # As published, some sequences have spares.
            self._warn_of_spares(folder, len(self._paths))
            del self._paths[len(self._times_us) :]
        self._match(folder)

    def _match(self, folder: Path) -> None:
        """Give each image its line: by order, or by its number where some are missing."""
        images, times = len(self._paths), len(self._times_us)
        self._indices = list(range(images))
        if images == times:
            return
        numbers = [(numbers_in(path.stem) or [0])[-1] for path in self._paths]
        if not (
            numbers and sorted(set(numbers)) == numbers and numbers[-1] - numbers[0] + 1 == times
        ):
            raise UsageError(
                f"{folder} has {images} images and {times} timestamps, so which belongs to which "
                "is unknown. Give each image one line."
            )
        log.warning("%s has %d images and %d timestamps, which leaves gaps.", folder, images, times)
        self._indices = [number - numbers[0] for number in numbers]

    def _warn_of_spares(self, where: Path, images: int) -> None:
        log.warning(
            "%s: there are %d images and %d timestamps. The images without one are left out.",
            where,
            images,
            len(self._times_us),
        )


def _find(folder: Path, *names: str) -> Path | None:
    texts = {path.name.lower(): path for path in folder.glob("*.[tT][xX][tT]")}
    return next((texts[name] for name in names if name in texts), None)


def _ergb(folder: Path) -> tuple[Path, Layout] | None:
    """The sequence that a folder is, or whose images it holds."""
    if (layout := layout_of(folder)) and (folder / layout.images).is_dir():
        return folder, layout
    folder = folder.absolute()
    layout = layout_of(folder.parent)
    return (folder.parent, layout) if layout and folder.name == layout.images else None


def _times_between_files(folder: Path) -> list[int]:
    """In BS-ERGB, file n holds the events from frame n to the next."""
    times_us: list[int] = []
    end_us: list[int] = []
    for path in numbered_files(folder, ".npz"):
        (t_us,) = read_columns(path, BS_ERGB.keys[0])
        if not len(t_us):
            raise UsageError(f"{path} has no event to time its frame by. Add a timestamp.txt.")
        times_us.append(int(t_us.min()))
        end_us = [int(t_us.max()) + 1]
    return times_us + end_us
