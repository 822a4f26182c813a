"""Event filters, images and surfaces, beside the faster of tonic and dv-processing.

Each takes the same events in its own form, made beforehand. What keeps state is timed as in the
middle of a stream: it is built and given the events, and then timed on a later copy of them.
"""

import datetime
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamer.bench.harness import Figure, Setup, installed
from streamer.bench.inputs import raw_files
from streamer.bench.voxels import tonic_table
from streamer.events.columns import sliced
from streamer.events.cropping import crop
from streamer.events.decoder import EventArrays
from streamer.events.denoising import BackgroundFilter, HotPixelFilter, MaskFilter
from streamer.events.images import TimeSurface, event_image
from streamer.events.raw_file import read_header, read_raw

_MOST_EVENTS = 500_000
"""dv-processing can be given events only one at a time, and tonic denoises them so."""
_SUPPORT_US, _DECAY_US = 10_000, 30_000

Call = Callable[[], object]
Calls = dict[str, Callable[[], Call]]
"""For each task, what prepares one call."""


def figures(setup: Setup) -> Iterator[Figure]:
    with raw_files(setup) as files:
        for name, path in files.items():
            header, events = read_header(path), sliced(read_raw(path)[0], 0, _MOST_EVENTS)
            if not len(events.t):
                continue
            # The peers need times that never step back.
            events = events._replace(t=np.maximum.accumulate(events.t))
            shape = (header.height or 2048, header.width or 2048)
            peers = {
                peer: calls(events, shape)
                for peer, calls in (("tonic", _tonic), ("dv_processing", _dv))
                if installed(peer)
            }
            for task, call in _ours(events, shape).items():
                ms = functools.partial(_cpu_ms, seconds=setup.seconds / (1 + len(peers)))
                timed = [(ms(calls[task.partition(",")[0]]), peer) for peer, calls in peers.items()]
                theirs, peer = min(timed) if timed else (None, "tonic or dv_processing")
                yield Figure(f"{name}, {len(events.t):,}: {task}", "ms", ms(call), theirs, peer)


def _cpu_ms(prepare: Callable[[], Call], seconds: float) -> float:
    """The median, which leaves out a first call that compiles or touches fresh memory."""
    costs_s: list[float] = []
    deadline_s = time.perf_counter() + seconds
    while len(costs_s) < 3 or time.perf_counter() < deadline_s:
        call = prepare()
        began_s = time.process_time()
        call()
        costs_s.append(time.process_time() - began_s)
    return 1e3 * statistics.median(costs_s)


def _later(events: EventArrays) -> EventArrays:
    return events._replace(t=events.t + (np.ptp(events.t) + 1))


def _in_stream(
    build: Callable[[], Any], step: Callable[[Any, Any], object], first: Any, second: Any
) -> Callable[[], Call]:
    def prepare() -> Call:
        built = build()
        step(built, first)
        return lambda: step(built, second)

    return prepare


def _ours(events: EventArrays, shape: tuple[int, int]) -> Calls:
    height, width = shape
    middle = functools.partial(
        crop, left=width // 4, top=height // 4, width=width // 2, height=height // 2
    )
    streamed = functools.partial(_in_stream, first=events, second=_later(events))

    def fed(by: Any, piece: EventArrays) -> object:
        return by(*piece)

    return {
        "hot pixels": streamed(functools.partial(MaskFilter, _hot_pixels(events, shape)), fed),
        "hot pixels, found too": streamed(lambda: HotPixelFilter(shape), fed),
        "background": streamed(lambda: BackgroundFilter(shape, _SUPPORT_US), fed),
        "crop": streamed(lambda: middle, fed),
        "image": streamed(lambda: functools.partial(event_image, shape=shape), fed),
        "surface": streamed(
            lambda: TimeSurface(shape, _DECAY_US),
            lambda by, piece: (by.add(*piece), by.at(piece.t[-1])),
        ),
    }


def _hot_pixels(events: EventArrays, shape: tuple[int, int]) -> np.ndarray:
    """The peers are told which pixels are hot, and only have to remove their events."""
    found = HotPixelFilter(shape)
    found(*events)
    return found.hot


def _tonic(events: EventArrays, shape: tuple[int, int]) -> Calls:
    from tonic import functional, transforms

    height, width = shape
    table, size = tonic_table(events), (width, height, 2)
    hot = np.argwhere(_hot_pixels(events, shape).T).tolist() or [[0, 0]]
    middle = transforms.CenterCrop(size, (width // 2, height // 2))
    span_us = max(1, int(events.t[-1] - events.t[0]))
    steps: dict[str, Callable[[Any, Any], object]] = {
        "hot pixels": lambda _, piece: functional.drop_pixel_numpy(piece, hot),
        "background": lambda _, piece: functional.denoise_numpy(piece, _SUPPORT_US),
        "crop": lambda _, piece: middle(piece),
        "image": lambda _, piece: functional.to_frame_numpy(piece, size, event_count=len(piece)),
        "surface": lambda _, piece: functional.to_timesurface_numpy(
            piece, size, span_us, _DECAY_US
        ),
    }
    return {task: _in_stream(object, step, table, table) for task, step in steps.items()}


def _dv(events: EventArrays, shape: tuple[int, int]) -> Calls:
    import dv_processing as dv

    height, width = shape
    size, stores = (width, height), (dv.EventStore(), dv.EventStore())
    for store, piece in zip(stores, (events, _later(events)), strict=True):
        for t, x, y, p in zip(*(column.tolist() for column in piece), strict=True):
            store.push_back(t, x, y, bool(p))
    streamed = functools.partial(_in_stream, first=stores[0], second=stores[1])
    mask = (~_hot_pixels(events, shape)).astype(np.uint8)
    support = datetime.timedelta(microseconds=_SUPPORT_US)
    middle = (width // 4, height // 4, width // 2, height // 2)

    def filtered(by: Any, store: Any) -> object:
        return by.accept(store), by.generateEvents()

    def pictured(by: Any, store: Any) -> object:
        return by.accept(store), by.generateFrame()

    background = functools.partial(dv.noise.BackgroundActivityNoiseFilter, size, support)
    return {
        "hot pixels": streamed(lambda: dv.EventMaskFilter(mask), filtered),
        "background": streamed(background, filtered),
        "crop": streamed(lambda: dv.EventRegionFilter(middle), filtered),
        "image": streamed(lambda: dv.EdgeMapAccumulator(size), pictured),
        "surface": streamed(lambda: dv.TimeSurface(size), pictured),
    }
