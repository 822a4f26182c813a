"""Runs a Kinect graph and an event graph in one process, recording, while subscribers misbehave.

    python tools/soak.py [MINUTES]

It fails if memory grows by 2 %, an edge cannot account for a message, or the recorder loses one.
Finished parts of the recording are deleted as it goes, as they come at 90 MB/s.
"""

import asyncio
import ctypes
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import streamer
from streamer.transport.recording import later_parts

SUBSCRIBER = "import sys, streamer\nfor _ in streamer.Subscriber(sys.argv[1]): pass"
WARM_UP, COMPARED = 0.15, 0.2
"""Shares of the run: what is left out, and each of the spans at the two ends of the rest."""


class Mallinfo(ctypes.Structure):
    _fields_ = (("figures", ctypes.c_size_t * 10),)


def memory_mb() -> tuple[float, float]:
    """What is resident but for libraries' pages, and what glibc has handed out and not had back."""
    used, mallinfo = psutil.Process().memory_info(), ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    *_, mapped, _, _, in_heaps, _, _ = mallinfo().figures
    return (used.rss - used.shared) / 1e6, (mapped + in_heaps) / 1e6


def both_graphs() -> streamer.Graph:
    graph = streamer.Graph()
    graph.add("depth", "kinect2.depth", graph.add("kinect", "kinect2.input"))
    graph.add("voxels", "events.voxels", graph.add("events", "events.input"))
    return graph.topic("depth").topic("voxels").topic("events")


async def misbehave(endpoint: str, done: dict[str, int]) -> None:
    """Every few seconds a subscriber joins, and then one stalls, goes on or is killed."""
    chance, subscribers = random.Random(0), []
    try:
        while True:
            if len(subscribers) < 3:
                line = [sys.executable, "-c", SUBSCRIBER, endpoint]
                subscribers.append(await asyncio.to_thread(subprocess.Popen, line))
                done["joined"] = done.get("joined", 0) + 1
            await asyncio.sleep(chance.uniform(1, 4))
            chosen = chance.choice(subscribers)
            sent = chance.choice([signal.SIGSTOP, signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL])
            chosen.send_signal(sent)
            done[sent.name] = done.get(sent.name, 0) + 1
            if sent == signal.SIGKILL:
                chosen.wait()
                subscribers.remove(chosen)
    finally:
        for each in subscribers:
            each.kill()
            each.wait()


async def soak(folder: Path, seconds: float) -> bool:
    endpoint, path = f"ipc://{folder}/socket", folder / "take.mcap"
    run = streamer.prepare(both_graphs(), publish=endpoint, record=path, split_s=10, live=True)
    done: dict[str, int] = {}
    running = asyncio.create_task(run.execute())
    disturbing = asyncio.create_task(misbehave(endpoint, done))
    memory, end_s = [], time.monotonic() + seconds
    while time.monotonic() < end_s and not running.done():
        await asyncio.sleep(0.5)
        memory.append(memory_mb())
        for finished in sorted(later_parts(path))[:-1]:
            await asyncio.to_thread(finished.unlink)
    run.stop()
    disturbing.cancel()
    statistics = await running  # It raises if the recorder lost anything.

    settled, span = memory[round(WARM_UP * len(memory)) :], round(COMPARED * len(memory))
    early, late = np.median(settled[:span], 0), np.median(settled[-span:], 0)
    print(f"{statistics.elapsed_s / 60:.1f} minutes. Subscribers: {done}.")
    for name, first, last, series in zip(
        ("Resident", "In use"), early, late, np.transpose(memory), strict=True
    ):
        print(f"{name}: {first:.0f} MB, then {last:.0f} MB, {100 * (last / first - 1):+.2f} %.")
        print("By tenths:", *(f"{np.median(each):.0f}" for each in np.array_split(series, 10)))
    balanced = True
    for edge in statistics.edges:
        # From the nodes at its ends, since an edge's own `offered` is the sum of the others.
        offered = run.runners[edge.from_node].emitted[
            run.plan.steps[edge.to_node].feeds[0].position
        ]
        balanced &= offered == edge.delivered + edge.dropped
        print(f"{edge.from_node} -> {edge.to_node}: {offered} = {edge.delivered} + {edge.dropped}")
    return balanced and all(late < 1.02 * early)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        minutes = float(sys.argv[1]) if sys.argv[1:] else 20
        sys.exit(not asyncio.run(soak(Path(scratch), 60 * minutes)))
