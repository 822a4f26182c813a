"""How a driver's package says which USB cameras it serves."""

from collections.abc import Callable, Container
from typing import NamedTuple


class UsbCamera(NamedTuple):
    """Register a list of these in the entry point group `streamer.usb`."""

    name: str
    scheme: str
    """Of its address."""
    vendor: int
    products: Container[int]
    load_library: Callable[[], object]
    """Raises UsageError, with the way out, if the driver lacks something."""
    needs_usb3: bool = False
