"""`streamer devices`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from streamer.cli import terminal
from streamer.core.errors import UsageError

if TYPE_CHECKING:
    from streamer.core.usb import UsbCamera

_SUPER_SPEED = 4
"""libusb's number for 5 Gbit/s."""
_LINKS = {1: "USB 1", 2: "USB 1", 3: "USB 2"}


def devices() -> None:
    """List the attached USB cameras, with the address to give `run` and anything that is wrong."""
    import usb.core

    from streamer.core.registry import registered

    cameras = [camera for point in registered("usb").values() for camera in point.load()]
    try:
        attached = list(usb.core.find(find_all=True))
    except usb.core.NoBackendError:
        raise UsageError(
            "USB cannot be reached. Install libusb 1.0 (libusb-1.0-0 on Debian), and in a "
            "container pass /dev/bus/usb in."
        ) from None
    lines = [
        line
        for device in attached
        for camera in cameras
        if device.idVendor == camera.vendor and device.idProduct in camera.products
        for line in _described(device, camera)
    ]
    known = ", ".join(camera.name for camera in cameras)
    print(terminal.printable("\n".join(lines)) or f"No camera is attached. Looked for: {known}.")


def _described(device: Any, camera: "UsbCamera") -> Iterator[str]:
    import usb.core

    try:
        serial, permitted = (device.serial_number or "").strip("\0 "), True
    except (ValueError, usb.core.USBError):  # pyusb could not open it to ask.
        serial, permitted = "", False
    yield f"{camera.scheme}://{serial}  {camera.name}, bus {device.bus} device {device.address}"
    if device.speed and device.speed < _SUPER_SPEED:
        effect = "and it needs USB 3" if camera.needs_usb3 else "which may limit its rate"
        yield f"  It is on a {_LINKS[device.speed]} link, {effect}. Try another port or cable."
    if not permitted:
        yield "  You may not open it. Put this rule in /etc/udev/rules.d/90-streamer.rules,"
        yield "  run `sudo udevadm control --reload`, and plug it in again:"
        yield (
            f'    SUBSYSTEM=="usb", ATTR{{idVendor}}=="{device.idVendor:04x}", '
            f'ATTR{{idProduct}}=="{device.idProduct:04x}", GROUP="plugdev", MODE="0660"'
        )
    try:
        camera.load_library()
    except UsageError as error:
        yield f"  {error}"
