"""One open iniVation camera, shared by the input of its events and that of its frames."""

import threading
from collections import Counter
from typing import Any

from streamer.core.errors import RunError, UsageError
from streamer.core.extras import import_extra
from streamer.core.input import Driver
from streamer_drivers.camera_support import serial_in

POLL_S = 0.002
"""dv-processing has no read that waits."""

_lock = threading.Lock()
_cameras: dict[str | None, Any] = {}
_users: Counter[str | None] = Counter()


class Link:
    def __init__(self, location: str) -> None:
        package = import_extra("dv_processing", "inivation")
        self._location, self._serial = location, serial_in(location)
        with _lock:
            if self._serial not in _cameras:
                try:
                    _cameras[self._serial] = package.io.camera.open(*filter(None, [self._serial]))
                except RuntimeError as error:
                    cause = str(error).strip().partition("\n")[0]
                    raise UsageError(
                        f"Cannot open {location}: {cause}. Check that it is plugged in and not in "
                        "use, and on Linux that iniVation's udev rules are installed."
                    ) from None
            _users[self._serial] += 1
            self.camera = _cameras[self._serial]

    def check_running(self) -> None:
        if not self.camera.isRunning():
            raise RunError(f"{self._location} stopped. Check its cable.")

    def close(self) -> None:
        """The camera closes when its last user lets go of it."""
        with _lock:
            if self.camera is not None:
                self.camera = None
                _users[self._serial] -= 1
                if not _users[self._serial]:
                    del _cameras[self._serial]


class LinkedDriver(Driver):
    """A driver that makes its `_link` in `open`."""

    live = True

    _link: Link | None = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.startswith("inivation://")

    def close(self) -> None:
        if self._link:
            self._link.close()
