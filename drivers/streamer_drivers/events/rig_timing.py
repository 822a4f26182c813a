"""When a simulated rig's frames are exposed, and what each of its two cameras reports of that."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.parameters import Configurable

Chance = Annotated[float, Field(ge=0, le=1)]


class Exposure(NamedTuple):
    number: int
    start_us: int
    """On the event camera's clock, as is `end_us`."""
    end_us: int
    frame_us: int | None
    """The frame's stamp on its own camera's clock, or None if the frame is lost."""
    edges: list[tuple[int, int, int]]
    """The (t, id, value) that the event camera records before the next exposure, in order."""


class RigTiming(Configurable):
    """Each fault is off by default. The first exposure is spared, as it anchors the pairing."""

    frame_hz: Annotated[float, Field(gt=0, le=2000, description="The frame camera's rate.")] = 30.0
    exposure_us: Annotated[int, Field(ge=50, description="Of each frame.")] = 2000
    first_exposure_us: Annotated[int, Field(ge=0, description="When the first begins.")] = 5000
    clock_offset_us: Annotated[int, Field(ge=0, description="The frame clock's lead.")] = 1_234_567
    drift_ppm: Annotated[float, Field(ge=-1e4, le=1e4, description="Of the frame clock.")] = 0.0
    jitter_us: Annotated[float, Field(ge=0, description="The deviation of frames' stamps.")] = 0.0
    clock_bits: Annotated[int, Field(ge=16, le=62, description="The frame clock wraps here.")] = 62
    polarity: Annotated[Literal["high", "low"], Field(description="While exposing.")] = "high"
    channel: Annotated[int, Field(ge=0, le=15, description="The pulses' trigger input.")] = 0
    other_channel: Annotated[bool, Field(description="Add unrelated pulses on another.")] = False
    lost_frames: Annotated[Chance, Field(description="The share of frames lost.")] = 0.0
    lost_pulses: Annotated[Chance, Field(description="The share of pulses lost whole.")] = 0.0
    lost_edges: Annotated[Chance, Field(description="The share of single edges lost.")] = 0.0
    glitches: Annotated[Chance, Field(description="The share of periods with a spike.")] = 0.0
    seed: Annotated[int, Field(ge=0, description="Chooses the scene and the faults.")] = 0

    def validate(self) -> None:
        if self.exposure_us > 1e6 / self.frame_hz - 100:
            raise UsageError(f"{self.exposure_us} µs do not fit in a frame at {self.frame_hz} Hz.")

    def exposures(self) -> Iterator[Exposure]:
        """Without end, and the same at every call."""
        random, period_us = np.random.default_rng([self.seed, 4]), 1e6 / self.frame_hz
        active = int(self.polarity == "high")
        for number in itertools.count():
            start_us = self.first_exposure_us + round(number * period_us)
            end_us = start_us + self.exposure_us
            frame, pulse, *singles, glitch = random.random(5) if number else np.ones(5)
            both = zip([(start_us, active), (end_us, 1 - active)], singles, strict=True)
            edges = [
                (t_us, self.channel, value)
                for (t_us, value), chance in both
                if chance >= self.lost_edges and pulse >= self.lost_pulses
            ]
            t_us = start_us + int(random.uniform(0, period_us - 60))
            if glitch < self.glitches and min(abs(t_us - start_us), abs(t_us - end_us)) > 120:
                level = active if start_us < t_us < end_us else 1 - active
                edges += [(t_us, self.channel, 1 - level), (t_us + 5, self.channel, level)]
            if self.other_channel and number % 3 == 1:
                edges += [
                    (t_us, (self.channel + 1) % 16, 1),
                    (t_us + 50, (self.channel + 1) % 16, 0),
                ]
            stamp_us = start_us * (1 + self.drift_ppm / 1e6) + self.jitter_us * random.normal()
            frame_us = (self.clock_offset_us + round(stamp_us)) % 2**self.clock_bits
            lost = frame < self.lost_frames
            yield Exposure(number, start_us, end_us, None if lost else frame_us, sorted(edges))
