"""What the drivers of cameras share."""

import importlib
import warnings
from typing import Any

from streamer.core.errors import UsageError

PATIENCE_S = 0.2
"""The longest that a driver waits for its camera before it yields, so that a run can stop."""


def import_extra(module: str, extra: str) -> Any:
    try:
        with warnings.catch_warnings():  # harvesters changes the process's filters on import.
            warnings.simplefilter("ignore")
            return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"{extra}:// needs a package that cannot be imported ({error}). Install it with: "
            f"pip install 'sensor-streamer[{extra}]'"
        ) from None


def serial_in(address: str) -> str | None:
    return address.partition("://")[2].strip("/") or None
