"""Counts the pages of a TIFF file. OpenCV stops at a cut without saying so."""

import re
from pathlib import Path
from typing import Literal

from streamer.core.errors import UsageError

_ORDERS: dict[bytes, Literal["little", "big"]] = {b"II": "little", b"MM": "big"}
_SIZES = {42: (2, 12, 4), 43: (8, 20, 8)}
"""For TIFF and BigTIFF, the bytes of a page's number of tags, of a tag, and of an offset."""


def listed_pages(path: Path) -> int:
    """How many pages the file points to, whether or not they are there. 0 if it is no TIFF."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(1024)
        order = _ORDERS.get(head[:2])
        if order is None or (version := int.from_bytes(head[2:4], order)) not in _SIZES:
            return 0
        count_bytes, tag_bytes, offset_bytes = _SIZES[version]
        pages: set[int] = set()
        file.seek(offset_bytes)
        while (page := int.from_bytes(file.read(offset_bytes), order)) and page not in pages:
            pages.add(page)
            file.seek(min(page, size))
            tags = int.from_bytes(file.read(count_bytes), order)
            file.seek(min(file.tell() + tags * tag_bytes, size))
    stack = re.search(rb"ImageJ=\S+\nimages=([0-9]+)", head)
    if stack and len(pages) == 1 < int(stack[1]):
        raise UsageError(
            f"{path} is an ImageJ stack of {int(stack[1])} frames in one TIFF page, as it writes "
            "beyond 4 GB. Save it as an image sequence, or as BigTIFF."
        )
    return len(pages)
