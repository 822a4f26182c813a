"""The same chain in ezmsg, in one process and without copies, which is its fastest form."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import ezmsg.core as ez


def run_chain(count: int, pause_s: float) -> list[tuple[float, float]]:
    """When each message was sent and received, on `perf_counter`."""
    times: list[tuple[float, float]] = []

    class Source(ez.Unit):  # type: ignore[misc]
        OUTPUT = ez.OutputStream(float)

        @ez.publisher(OUTPUT)  # type: ignore[untyped-decorator]
        async def send(self) -> AsyncIterator[Any]:
            for _ in range(count):
                if pause_s:
                    await asyncio.sleep(pause_s)
                yield self.OUTPUT, time.perf_counter()

    class Relay(ez.Unit):  # type: ignore[misc]
        INPUT, OUTPUT = ez.InputStream(float), ez.OutputStream(float)

        @ez.subscriber(INPUT)  # type: ignore[untyped-decorator]
        @ez.publisher(OUTPUT)  # type: ignore[untyped-decorator]
        async def relay(self, sent: float) -> AsyncIterator[Any]:
            yield self.OUTPUT, sent

    class Sink(ez.Unit):  # type: ignore[misc]
        INPUT = ez.InputStream(float)

        @ez.subscriber(INPUT)  # type: ignore[untyped-decorator]
        async def receive(self, sent: float) -> None:
            times.append((sent, time.perf_counter()))
            if len(times) == count:
                raise ez.NormalTermination

    units = [Source(), Relay(), Relay(), Relay(), Sink()]
    logging.getLogger("ezmsg").setLevel(logging.ERROR)
    ez.run(
        components={f"UNIT{index}": unit for index, unit in enumerate(units)},
        connections=[(a.OUTPUT, b.INPUT) for a, b in zip(units, units[1:], strict=False)],
        force_single_process=True,
    )
    return times
