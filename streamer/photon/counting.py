"""The nodes that turn frames into counts, and counts into light."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.compute.processors import (
    Array,
    processor_for,
)
from streamer.core.errors import UsageError
from streamer.core.masks import load_mask
from streamer.core.node import Node, Timing
from streamer.photon.flux import flux_of
from streamer.photon.layouts import LIVE_AREA
from streamer.photon.messages import Counts, Flux, PhotonFrames

BLOCKS_PER_S = 1000
"""By default. The filters then follow motion of up to one or two thousand pixels a second."""


class SumBlocks(Node):
    """Sums each block of bit planes. Blocks begin at multiples of their length."""

    takes_gpu_arrays = True

    block: Annotated[
        Annotated[int, Field(ge=1, le=2**24)] | None,
        Field(description="Bit planes in a block. By default, a millisecond's worth."),
    ] = None
    bad_pixels: Annotated[
        Path | None, Field(description="A .npy mask of the pixels to fill in from neighbours.")
    ] = None
    crop: Annotated[bool, Field(description="Keep a half SwissSPAD2's live 254×496.")] = False

    def timing(self) -> Timing:
        # A block's length is only known with the frames. This covers up to a tenth of a second.
        return Timing(history=None, delay_ns=10**8, forgets=True, burst=16)

    def open(self) -> None:
        from streamer.photon import bad_pixels, block_sums

        self._sums, self._bad_pixels = block_sums, bad_pixels
        self._mask = None if self.bad_pixels is None else load_mask(self.bad_pixels)
        self._repair: bad_pixels.Repair | None = None
        self._frames_seen = self._frames_needed = self._blocks = 0
        self._processor = processor = processor_for(self.device)
        for planes in (1, 256):  # The two usual types of count.
            total = block_sums.sum_frames(processor.zeros((planes, 2, 4), np.uint8))
            total = total + total
            if self._mask is not None:
                bad_pixels.Repair(np.eye(*total.shape, dtype=bool), processor).apply(total)
        self.reset()

    def reset(self) -> None:
        self._partial: Array | None = None
        self._held = 0

    def flush(self) -> None:
        self.counts["frames_in_no_whole_block"] += self._held

    def finish(self) -> None:
        if not self._blocks:
            raise UsageError(
                f"The input's {self._frames_seen} frames fill no block of {self._frames_needed}. "
                "Lower `block`."
            )

    def process(self, chunk: PhotonFrames) -> list[Counts]:
        length = self._frames_needed = self._frames_in_a_block(chunk)
        self._frames_seen += len(chunk.frames)
        starts = range(-(chunk.index % length), len(chunk.frames), length)
        frames, blocks = self._processor.put(chunk.frames), []
        totals = self._sums.sum_blocks(frames, chunk.layout, chunk.planes_per_frame, starts)
        for start, total in zip(starts, totals, strict=True):
            self._partial = total if self._partial is None else self._partial + total
            self._held += min(start + length, len(frames)) - max(start, 0)
            if start + length <= len(chunk.frames):
                if self._held == length:
                    blocks.append(self._counts(self._partial, chunk, chunk.index + start, length))
                else:
                    self.flush()
                self.reset()
        return blocks

    def _frames_in_a_block(self, chunk: PhotonFrames) -> int:
        if self.block is None:
            return max(1, round(chunk.rate_hz / BLOCKS_PER_S))
        if self.block % chunk.planes_per_frame:
            raise UsageError(
                f"Each frame sums {chunk.planes_per_frame} bit planes, so `block` must be a "
                f"multiple of that, and {self.block} is not."
            )
        return self.block // chunk.planes_per_frame

    def _counts(self, total: Array, chunk: PhotonFrames, first: int, length: int) -> Counts:
        if self.crop:
            if total.shape != (256, 512):
                raise UsageError(f"`crop` is for frames of 256×512, and these are {total.shape}.")
            total = total[LIVE_AREA].copy()
        if self._mask is not None:
            if self._repair is None or self._repair.shape != total.shape:
                mask = self._bad_pixels.fitted(self._mask, total.shape)
                self._repair = self._bad_pixels.Repair(mask, self._processor)
            self._repair.apply(total, turn=first // length)
        self._blocks += 1
        return Counts(
            total,
            block=length * chunk.planes_per_frame,
            index=first // length,
            rate_hz=chunk.rate_hz / length,
            frame_id=chunk.frame_id,
            t_ns=chunk.time_ns(first + (length - 1) / 2),
        )


class ToFlux(Node):
    """Photons per pixel per bit plane, with the saturation of binary pixels undone."""

    def process(self, counts: Counts) -> Flux:
        return Flux(flux_of(counts.counts, counts.block), counts.frame_id)
