import os

import pytest

from streamer import UsageError
from streamer.compute.processors import processor_for
from streamer.core.devices import choose_device


@pytest.fixture(scope="session")
def gpu():
    """A real GPU, or the simulator when `test_simulator` runs a file with its plug-in."""
    try:
        return processor_for(choose_device("cuda"))
    except UsageError:
        if os.environ.get("NUMBA_ENABLE_CUDASIM"):
            raise
        pytest.skip("needs a CUDA GPU and the cuda extra")
