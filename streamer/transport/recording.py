"""Reads what `--record` wrote: one MCAP file, or several parts that play as one."""

import bisect
import glob
import itertools
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from streamer.core.errors import UsageError, unknown
from streamer.core.message import Message
from streamer.transport import wire
from streamer.transport.mcap_file import McapFile

log = logging.getLogger(__name__)

VERSION = 1
METADATA_NAME = "streamer"
ENCODING = "msgpack"
"""A payload is a msgpack list of the wire format's frames, without the topic."""
REPEAT_NS = 10**9
"""How often a calibration is stored again, so that it is never far from any message."""

_PART = re.compile(r"\.part\d{4,}$")
_SEEK_BYTES = 2**22
_VIEWED_FROM_BYTES = 2**18
"""A smaller message is copied, so that keeping it does not keep its whole chunk."""
_SHORT_LIST, _LENGTH_BYTES = 0x9, {0xC4: 1, 0xC5: 2, 0xC6: 4}
"""msgpack's codes for a list of up to 15, and for bytes."""


def part_path(first: Path, number: int) -> Path:
    return first.with_name(f"{first.stem}.part{number:04d}{first.suffix}") if number else first


def is_later_part(path: Path) -> bool:
    return bool(_PART.search(path.stem))


def later_parts(path: Path) -> list[Path]:
    """Every file that is named as a part after the first, of the recording that `path` is in."""
    pattern = f"{glob.escape(_PART.sub('', path.stem))}.part*{glob.escape(path.suffix)}"
    return [each for each in path.parent.glob(pattern) if is_later_part(each)]


class Recorded(NamedTuple):
    topic: str
    seq: int
    message: Message


class _Head(NamedTuple):
    file: McapFile
    identity: str
    part: int
    graph: dict[str, Any]
    channels: dict[int, dict[str, str]]


def _head_of(path: Path) -> _Head:
    file = McapFile(path, METADATA_NAME)
    if "version" not in (stored := file.metadata):
        raise UsageError(f"{path} is not a recording made by streamer, or its start is damaged.")
    if stored["version"] != str(VERSION):
        raise UsageError(
            f"{path} has recording format {stored['version']}, and this streamer reads {VERSION}. "
            "Upgrade streamer."
        )
    try:
        channels = {
            int(number): {"topic": str(each["topic"])} | {k: str(v) for k, v in each.items()}
            for number, each in json.loads(stored["channels"]).items()
        }
        graph = dict(json.loads(stored["graph"]))
        return _Head(file, stored["id"], int(stored["part"]), graph, channels)
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        raise UsageError(f"{path} is damaged: its description cannot be read.") from None


def _frames_in(payload: memoryview) -> Any:
    """msgpack would copy a sensor's frames, which is most of the cost of replaying them."""
    if len(payload) < _VIEWED_FROM_BYTES or payload[0] >> 4 != _SHORT_LIST:
        return msgpack.unpackb(payload)
    frames, start = [], 1
    for _ in range(payload[0] & 15):
        data = start + 1 + _LENGTH_BYTES[payload[start]]
        start = data + int.from_bytes(payload[start + 1 : data], "big")
        frames.append(payload[data:start])
    return frames


class Recording:
    """The file at `path`, and the parts that follow it.

    What is damaged or missing is left out, with a warning, and the next message has `gap` set.
    `counts` says how much that was.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path, self.progress = Path(path), 0.0
        self.counts: Counter[str] = Counter()
        first = _head_of(self.path)
        self.graph, self._channels = first.graph, first.channels
        parts = {first.part: first.file}
        for other in later_parts(self.path):
            try:
                head = _head_of(other)
            except UsageError as error:
                log.warning("A part is left out. %s", error)
                continue
            if head.identity == first.identity and head.part > first.part:
                parts[head.part] = head.file
        self._files = [parts[number] for number in sorted(parts)]
        self._starts = [0, *itertools.accumulate(each.size for each in self._files)]
        self._told: set[str] = set()

    @property
    def inputs(self) -> dict[str, tuple[str, str]]:
        """The family and the topic of each recorded input, by the name of its node."""
        described = (each for each in self._channels.values() if {"input", "family"} <= each.keys())
        return {each["input"]: (each["family"], each["topic"]) for each in described}

    @property
    def topics(self) -> list[str]:
        """The topics that were recorded beside the inputs."""
        return [each["topic"] for each in self._channels.values() if "input" not in each]

    def read(self, *topics: str, near_ns: int | None = None) -> Iterator[Recorded]:
        """The messages of these topics, or of all.

        With `near_ns` it begins a little before that time, which takes no longer in a long file.
        """
        names = {number: each["topic"] for number, each in self._channels.items()}
        for topic in set(topics) - set(names.values()):
            raise unknown("topic", topic, names.values())
        wanted = {number: topic for number, topic in names.items() if not topics or topic in topics}
        start = 0 if near_ns is None else self._place_before(wanted, near_ns)
        whole = not start and not is_later_part(self.path)
        next_seq = dict.fromkeys(wanted.values(), 0) if whole else {}
        timeless: dict[str, Any] = {}
        for (topic, seq, message), payload in self._from(wanted, start):
            if not message.timeless:
                if seq != (expected := next_seq.get(topic, seq)) and not message.gap:
                    self.counts["messages_lost_to_damage"] += max(seq - expected, 1)
                    self._tell(f"{self.path} lacks '{topic}' before {message.t_ns / 1e9:.3f} s.")
                    message = message.replace(gap=True)
                next_seq[topic] = seq + 1
            elif timeless.get(topic) == (stored := bytes(payload)):
                continue
            else:
                timeless[topic] = stored
            yield Recorded(topic, seq, message)
        for file in self._files:
            if file.damaged_at:
                self._tell(
                    f"{file.path} is damaged near byte {min(file.damaged_at)}. That is skipped."
                )
            if file.cut:
                self._tell(f"{file.path} is cut short. Every whole message in it is read.")

    def _from(self, wanted: dict[int, str], start: int) -> Iterator[tuple[Recorded, memoryview]]:
        """`start` counts bytes through all the parts."""
        for file, before in zip(self._files, self._starts, strict=False):
            if start < before + file.size:
                for channel, payload in file.messages(wanted, start - before):
                    self.progress = (before + file.position) / self._starts[-1]
                    try:
                        seq, message = wire.decode(_frames_in(payload))
                    except (ValueError, TypeError, LookupError):
                        message = None
                    if message is None:
                        file.damaged_at.add(file.position)
                    else:
                        yield Recorded(wanted[channel], seq, message), payload

    def _place_before(self, wanted: dict[int, str], t_ns: int) -> int:
        def time_from(step: int) -> int:
            messages = (each.message for each, _ in self._from(wanted, step * _SEEK_BYTES))
            return next((each.t_ns for each in messages if not each.timeless), t_ns)

        steps = range(1, self._starts[-1] // _SEEK_BYTES + 1)
        return bisect.bisect_left(steps, t_ns, key=time_from) * _SEEK_BYTES

    def _tell(self, text: str) -> None:
        if text not in self._told and len(self._told) < 20:
            self._told.add(text)
            log.warning("%s", text)
