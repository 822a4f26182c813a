"""The input node of event cameras."""

import logging
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.input import Input, Undecoded
from streamer.events.messages import LARGEST_SIDE, EventBatch, EventPorts, EventWords

log = logging.getLogger(__name__)

_Side = Annotated[int, Field(ge=1, le=LARGEST_SIDE)]


class EventInput(Input):
    """Events and triggers, in packets that each cover a fixed time."""

    family = "events"

    width: Annotated[_Side | None, Field(description="The sensor's, if not as it says.")] = None
    height: Annotated[_Side | None, Field(description="Likewise.")] = None
    packet_us: Annotated[int, Field(ge=1, le=10**7, description="The time in a packet.")] = 8192
    frame_id: Annotated[str, Field(description="The name of the camera's frame.")] = "events"

    @property
    def period_ns(self) -> int:
        return 0

    def open(self) -> None:
        super().open()
        from streamer.events.stream_decoder import warm_up

        warm_up(getattr(self.driver, "encoding", None))

    def geometry(self, width: int | None, height: int | None) -> tuple[int, int]:
        """The sensor's width and height, given what the input says of them."""
        width, height = self.width or width, self.height or height
        if not (width and height):
            raise UsageError(
                f"{self.source} does not say how large the sensor is. Give it with "
                f"--set {self.name}.width=1280 --set {self.name}.height=720."
            )
        return width, height

    def read(self) -> Iterator[EventPorts | Undecoded | None]:
        from streamer.events.batch_stream import BatchStream
        from streamer.events.decoder import EventDecoder
        from streamer.events.stream_decoder import StreamDecoder

        words: StreamDecoder | None = None
        batches: BatchStream | None = None
        settings = (self.packet_us, self.frame_id, self.counts)
        for piece in self.driver.read():
            if isinstance(piece, EventWords) and not batches:
                width, height = self.geometry(piece.width, piece.height)
                words = words or StreamDecoder(
                    EventDecoder(piece.encoding, width, height), *settings
                )
                yield from words.push(piece.replace(width=width, height=height))
            elif isinstance(piece, EventBatch) and not words:
                batches = batches or BatchStream(
                    self.geometry(piece.width, piece.height), *settings
                )
                yield from batches.push(piece)
            elif piece is not None:
                raise UsageError(
                    f"{self.source} gave a {piece.type_name}. A driver of events gives either "
                    "EventWords or EventBatch throughout."
                )
            yield None
        if (stream := words or batches) and stream.began:
            yield from stream.finish()
        else:
            log.warning("%s holds no events.", self.source)
