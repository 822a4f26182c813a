"""CURVE keys, which authenticate both ends of a connection and encrypt it.

A folder holds NAME.key, which is public, and NAME.key_secret. The publisher's name is `publisher`.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator

from streamer.core.errors import UsageError

PUBLISHER = "publisher"


def create_keys(folder: Path, subscribers: Sequence[str]) -> list[str]:
    """Make those that are not there, and return their names. None is ever replaced."""
    for name in subscribers:
        if not re.fullmatch(r"\w[\w-]*", name) or name == PUBLISHER:
            raise UsageError(f"'{name}' cannot name a subscriber. Use letters, digits, _ and -.")
    names = dict.fromkeys([PUBLISHER, *subscribers])
    missing = [name for name in names if not any(folder.glob(f"{name}.key*"))]
    mask = os.umask(0o077)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in missing:
            zmq.auth.create_certificates(folder, name)
    except OSError as error:
        raise UsageError(f"Cannot write keys to {folder}: {error.strerror}.") from None
    finally:
        os.umask(mask)
    return missing


def _loaded(path: Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = zmq.auth.load_certificate(path)
        if (
            len(public) != 40
            or len(secret or public) != 40
            or (path.suffix != ".key" and not secret)
        ):
            raise ValueError("it holds no whole key")
    except (OSError, ValueError, IndexError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Make keys with `streamer keys`.") from None
    return public, secret


class _Allowed:
    def __init__(self, keys: set[bytes]) -> None:
        self._keys = keys

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


def guard_publisher(socket: "zmq.Socket[Any]", folder: Path) -> ThreadAuthenticator:
    """Admits the subscribers whose public keys are in the folder. Stop what this returns."""
    own = _loaded(folder / f"{PUBLISHER}.key_secret")
    allowed = {_loaded(path)[0] for path in folder.glob("*.key") if path.stem != PUBLISHER}
    if not allowed:
        raise UsageError(f"{folder} holds no subscriber's .key, so nobody could connect.")
    guard = ThreadAuthenticator(socket.context)
    guard.configure_curve_callback("*", _Allowed(allowed))
    guard.start()
    socket.curve_publickey, socket.curve_secretkey = own
    socket.curve_server = True
    return guard


def equip_subscriber(socket: "zmq.Socket[Any]", folder: Path) -> None:
    secrets = sorted(path for path in folder.glob("*.key_secret") if path.stem != PUBLISHER)
    if not secrets:
        raise UsageError(f"{folder} holds no subscriber's .key_secret. See `streamer keys`.")
    socket.curve_publickey, socket.curve_secretkey = _loaded(secrets[0])
    socket.curve_serverkey = _loaded(folder / f"{PUBLISHER}.key")[0]
