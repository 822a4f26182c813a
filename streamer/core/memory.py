"""The process's memory: how much it has taken, and giving back what is free."""

import asyncio
import ctypes
import re
import resource
from pathlib import Path

TRIM_EVERY_S = 15.0


def peak_memory_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss would count the memory of whoever started us.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


async def keep_trimming() -> None:
    """glibc keeps the pages that each backlog has freed, so a long run would creep upward."""
    while trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.sleep(TRIM_EVERY_S)
        await asyncio.to_thread(trim, 0)
