"""The same chain in ezmsg, in one process and without copies, which is its fastest form."""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import ezmsg.core as ez
from ezmsg.core.graphserver import GraphService


def run_chain(count: int, pause_s: float) -> list[tuple[float, float]]:
    """When each message was sent and received, on `perf_counter`."""
    times: list[tuple[float, float]] = []

    class Source(ez.Unit):
        OUTPUT = ez.OutputStream(float)

        @ez.publisher(OUTPUT)
        async def send(self) -> AsyncIterator[Any]:
            for _ in range(count):
                if pause_s:
                    await asyncio.sleep(pause_s)
                yield self.OUTPUT, time.perf_counter()

    class Relay(ez.Unit):
        INPUT, OUTPUT = ez.InputStream(float), ez.OutputStream(float)

        @ez.subscriber(INPUT)
        @ez.publisher(OUTPUT)
        async def relay(self, sent: float) -> AsyncIterator[Any]:
            yield self.OUTPUT, sent

    class Sink(ez.Unit):
        INPUT = ez.InputStream(float)

        @ez.subscriber(INPUT)
        async def receive(self, sent: float) -> None:
            times.append((sent, time.perf_counter()))
            if len(times) == count:
                raise ez.NormalTermination

    run_units([Source(), Relay(), Relay(), Relay(), Sink()], apart=False)
    return times


def run_units(units: list[Any], apart: bool) -> None:
    """In a row, and in one process or each in its own."""
    logging.getLogger("ezmsg").setLevel(logging.ERROR)
    # A server of our own, on a free port, so as not to join a graph that the user has running.
    server = GraphService(("127.0.0.1", 0)).create_server()
    try:
        ez.run(
            components={f"UNIT{index}": unit for index, unit in enumerate(units)},
            connections=[(a.OUTPUT, b.INPUT) for a, b in itertools.pairwise(units)],
            graph_address=server.address,
            process_components=units if apart else None,
            force_single_process=not apart,
        )
    finally:
        server.stop()
