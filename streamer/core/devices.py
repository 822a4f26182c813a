"""Chooses between the CPU and a CUDA GPU."""

import functools
import importlib.util
import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from streamer.core.errors import UsageError, unknown

log = logging.getLogger(__name__)

Device = Literal["cpu", "cuda"]
DeviceChoice = Literal["cpu", "cuda", "auto"]
Download = Callable[[Sequence[Any]], Sequence[Any]]
"""Copies arrays from a GPU to the host."""
DEFAULT_DEVICE: Device = "cpu"
"""So that a run loads no CUDA library, and takes no shared GPU, unless it is told to."""

_INSTALL = 'pip install ".[cuda]"'


def choose_device(choice: DeviceChoice) -> Device:
    """What `choice` means here. `auto` is the GPU if there is one, and `cpu` imports nothing."""
    if choice not in get_args(DeviceChoice):
        raise unknown("device", str(choice), get_args(DeviceChoice))
    if choice == "cpu":
        return "cpu"
    obstacle = _obstacle_to_cuda()
    if obstacle and choice == "cuda":
        raise UsageError(
            f"The device cuda cannot be used: {obstacle}. It needs an NVIDIA GPU with a driver for "
            f"CUDA 13, and the extra that this installs from streamer's folder: {_INSTALL}"
        )
    if obstacle:
        log.info("Running on the CPU, as %s.", obstacle)
    return "cpu" if obstacle else "cuda"


@functools.cache
def _obstacle_to_cuda() -> str | None:
    for module, package in (("cupy", "CuPy"), ("numba_cuda", "numba-cuda")):
        if not importlib.util.find_spec(module):
            return f"{package} is not installed"
    try:
        with warnings.catch_warnings():  # Without a driver it warns, and we say the same once.
            warnings.simplefilter("ignore")
            import cupy

        return None if cupy.cuda.runtime.getDeviceCount() else "there is no GPU"
    except (ImportError, RuntimeError) as error:
        return f"CUDA finds no GPU ({str(error).strip().splitlines()[0]})"
