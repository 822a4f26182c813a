"""The newest message of each topic, which the graph leaves and the page's connections take."""

import json
import struct
import threading
from collections import deque
from typing import Any

import cv2
import numpy as np

from streamer.core.message import Message
from streamer.events.messages import Events, Triggers
from streamer.view.colours import palette
from streamer.view.pictures import Painter, Picture

_WIDEST = 1280
_QUALITY = 85
_PACKETS_NS = 33_000_000
"""Packets of events are far shorter than a picture lasts, so this much of them is kept."""
_SCALE_STOPS = 9


class Board:
    """`post` costs next to nothing. All the work is done by whoever asks for a picture."""

    def __init__(self) -> None:
        self.topics: dict[str, Topic] = {}
        self.changed = threading.Condition()

    def post(self, topic: str, message: Message) -> None:
        with self.changed:
            if topic not in self.topics:
                self.topics[topic] = Topic(topic)
            self.topics[topic].add(message)
            self.changed.notify_all()


class Topic:
    def __init__(self, name: str) -> None:
        self.name, self.count = name, 0
        self._recent: deque[Message] = deque(maxlen=256)
        self._painter, self._painting = Painter(), threading.Lock()
        self._painted: tuple[int, bytes] = (0, b"")
        self._picture: Picture | None = None

    def add(self, message: Message) -> None:
        recent = self._recent
        recent.append(message)
        span_ns = _PACKETS_NS if isinstance(message, Events | Triggers) else 0
        while len(recent) > 1 and not (
            type(recent[0]) is type(message) and 0 <= message.t_ns - recent[0].t_ns < span_ns
        ):
            recent.popleft()
        self.count += 1

    def painted(self, lock: threading.Condition) -> tuple[int, bytes]:
        """The number of the newest message, and for the page: a length, a JSON header, a JPEG."""
        with self._painting:
            with lock:
                count, recent = self.count, list(self._recent)
            if count != self._painted[0]:
                self._painted = count, self._encoded(_joined(recent))
            return self._painted

    def _encoded(self, message: Message) -> bytes:
        header: dict[str, Any] = {"topic": self.name, "type": message.type_name}
        header |= {"t_s": message.t_ns / 1e9, "text": _as_text(message)}
        jpeg = b""
        try:
            self._picture = picture = self._painter.paint(message)
        except Exception as error:  # Whatever was received, the page goes on.
            self._picture = picture = None
            header["text"] = f"It cannot be drawn: {error}"
        if picture:
            image = picture.image
            if (shrink := _WIDEST / max(image.shape)) < 1:
                image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
            header |= {"text": "", "scale": picture.scale and _with_stops(picture.scale)}
        text = json.dumps(header).encode()
        return struct.pack("<I", len(text)) + text + jpeg

    def values_at(self, across: float, down: float) -> str:
        """At a place given in shares of the picture's sides."""
        if not (picture := self._picture) or not (0 <= across < 1 and 0 <= down < 1):
            return ""
        y, x = int(down * picture.image.shape[0]), int(across * picture.image.shape[1])
        values = (f"{name} {_numbers(each[y, x])}" for name, each in picture.values.items())
        return "  ".join([f"({x}, {y})", *values])


def _joined(packets: list[Any]) -> Message:
    first, last = packets[0], packets[-1]
    if first is last:
        return last
    columns = {n: np.concatenate([getattr(each, n) for each in packets]) for n in last.arrays()}
    return last.replace(start_us=first.start_us, **columns)


def _numbers(values: Any) -> str:
    return ", ".join(f"{each:.4g}" for each in np.ravel(values).tolist())


def _as_text(message: Message) -> str:
    lines = [f"{name}: {str(value)[:200]}" for name, value in message.meta().items()]
    for name, array in message.arrays().items():
        shown = _numbers(array) if array.size <= 16 else f"{array.dtype} {list(array.shape)}"
        lines.append(f"{name}: {shown}")
    return "\n".join(lines[:30])


def _with_stops(scale: dict[str, Any]) -> dict[str, Any]:
    if scale["colours"] == "wheel":
        return scale
    picks = np.linspace(0, 255, _SCALE_STOPS).astype(int)
    return scale | {"stops": palette(scale["colours"])[picks, 0, ::-1].tolist()}
