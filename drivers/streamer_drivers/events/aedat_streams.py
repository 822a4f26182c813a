"""The streams of an AEDAT4 file, through the `aedat` package."""

import logging
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from streamer.core.errors import UsageError

log = logging.getLogger(__name__)

CameraNumber = Annotated[
    int | None, Field(ge=0, description="Which camera of a file that holds several, from 0.")
]


def _blames_the_file(error: BaseException) -> bool:
    """Some damage makes aedat's Rust code panic, whose exception cannot be imported."""
    return isinstance(error, RuntimeError) or type(error).__name__ == "PanicException"


class AedatStreams:
    def __init__(self, location: str) -> None:
        self._location = location
        self._streams: dict[int, dict[str, Any]] = self._decoder().id_to_stream()
        self._warned = False

    def ids(self, kind: str) -> list[int]:
        """Those of the streams of "events", "frame" or "triggers"."""
        return sorted(key for key, stream in self._streams.items() if stream["type"] == kind)

    def choose(self, kind: str, camera: int | None, node: str) -> int:
        ids = self.ids(kind)
        if not ids:
            held = ", ".join(sorted({stream["type"] for stream in self._streams.values()}))
            raise UsageError(f"{self._location} has no stream of type {kind}, only: {held}.")
        if (camera is None and len(ids) > 1) or (camera or 0) >= len(ids):
            raise UsageError(
                f"{self._location} has {len(ids)} stream(s) of type {kind}. Choose one with "
                f"--set {node}.camera=N, from 0 to {len(ids) - 1}."
            )
        return ids[camera or 0]

    def size(self, stream: int) -> tuple[int, int]:
        return self._streams[stream]["width"], self._streams[stream]["height"]

    def packets(self, stream: int) -> Iterator[Any]:
        """The contents of one stream's packets, in a pass of its own over the file."""
        kind = self._streams[stream]["type"]
        try:
            for packet in self._decoder():
                if packet["stream_id"] == stream:
                    yield packet[kind]
        except BaseException as error:
            if not _blames_the_file(error):
                raise
            if "fill whole buffer" not in str(error):
                raise UsageError(f"{self._location} is damaged: {error}.") from None
            if not self._warned:
                log.warning("%s is cut short. Every whole packet is read.", self._location)
            self._warned = True

    def _decoder(self) -> Any:
        import aedat

        try:
            return aedat.Decoder(self._location)
        except BaseException as error:
            if not _blames_the_file(error):
                raise
            raise UsageError(f"Cannot read {self._location} as AEDAT4: {error}.") from None
