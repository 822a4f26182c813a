"""Which endpoints may be bound, and what both ends of a connection set."""

import ipaddress
import socket
from pathlib import Path
from typing import Any

import zmq

from streamer.core.errors import UsageError

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


def keep_alive(connection: "zmq.Socket[Any]") -> None:
    """A peer that lost power never hangs up. This notices within a quarter of a minute."""
    connection.tcp_keepalive, connection.tcp_keepalive_idle = 1, 5
    connection.tcp_keepalive_intvl, connection.tcp_keepalive_cnt = 2, 4


def check_bindable(endpoint: str, may_be_remote: bool) -> None:
    scheme, found, place = endpoint.partition("://")
    host, _, port = place.rpartition(":")
    if scheme == "ipc":
        _check_ipc_path(Path(place))
    elif scheme == "tcp" and port.isdecimal() and int(port) > 65535:
        raise UsageError(f"Cannot publish on {endpoint}: there is no port {port}.")
    elif found and host and scheme != "inproc" and not (may_be_remote or is_loopback(host)):
        raise UsageError(
            f"Anyone who reaches {endpoint} could read the streams. Add --keys FOLDER, from "
            "`streamer keys`, or --public if that is what you want."
        )


def _check_ipc_path(path: Path) -> None:
    """ZeroMQ deletes whatever is at an ipc path, be it a document or another run's socket."""
    if not path.exists():
        return
    if not path.is_socket():
        raise UsageError(f"Cannot publish on ipc://{path}: that would replace an existing file.")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise UsageError(f"Cannot publish on ipc://{path}: Address already in use.")
