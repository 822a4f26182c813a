import os
import subprocess
import sys

import numpy as np
import pytest

from streamer.compute.bands import in_bands
from streamer.compute.buffers import BufferPool


def test_memory_is_reused_only_when_every_view_is_gone():
    pool = BufferPool()
    first = pool.empty((100, 100))
    address, held = first.ctypes.data, memoryview(first[50:].view(np.uint8))
    del first
    second = pool.empty((100, 100))
    assert second.ctypes.data != address
    del held
    assert pool.empty((100, 100)).ctypes.data == address


@pytest.mark.parametrize(("rows", "bands"), [(0, 1), (1, 1), (7, 6), (424, 6)])
def test_bands_cover_each_row_once(rows, bands):
    seen = []
    in_bands(lambda start, stop: seen.extend(range(start, stop)), rows, bands)
    assert sorted(seen) == list(range(rows))


def test_the_cache_notices_a_change_in_another_file(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "answer.py").write_text(
        "from lab.constants import ANSWER\nfrom streamer.compute.jit import kernel\n"
        "@kernel\ndef answer():\n    return ANSWER\n"
    )
    script = "from lab.answer import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def result(value):
        (tmp_path / "lab" / "constants.py").write_text(f"ANSWER = {value}\n")
        line = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(line, cwd=tmp_path, env=environment, text=True).split()

    assert [result(1), result(1), result(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
