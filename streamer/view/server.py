"""Serves the live page on loopback, and a WebSocket for each of its tabs."""

import contextlib
import json
import logging
import mimetypes
import secrets
import threading
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from streamer.core.errors import UsageError
from streamer.view.board import Board

_PAGE = {f"/{path.name}": path for path in Path(__file__).with_name("page").iterdir()}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
_PICTURE_EVERY_S = 1 / 40
_STATUS_EVERY_S = 0.5
_QUIET = logging.Logger("websockets")
_QUIET.disabled = True


class Rig(Protocol):
    """What the page shows beside its pictures, and can change."""

    def status(self) -> dict[str, Any]: ...

    def set(self, target: str, value: Any) -> None: ...


class Server:
    """A tab asks for pictures when it has drawn the last, so one that stalls is sent none."""

    def __init__(self, board: Board, rig: Rig, port: int = 0) -> None:
        self._board, self._rig = board, rig
        self._token = secrets.token_urlsafe(16)
        self._tabs: set[ServerConnection] = set()
        try:
            self._server = serve(
                self._serve_tab, "127.0.0.1", port, process_request=self._answer, compression=None,
                max_size=2**16, close_timeout=0.2, ping_timeout=None, logger=_QUIET,
            )  # fmt: skip
        except (OSError, OverflowError) as error:
            raise UsageError(f"Cannot serve the page on port {port}: {error}") from None
        # After the #, the token is in no request, and so in no log.
        self.address = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}/#{self._token}"
        threading.Thread(target=self._server.serve_forever, name="view", daemon=True).start()

    def close(self) -> None:
        for tab in list(self._tabs):
            with contextlib.suppress(OSError):
                tab.socket.shutdown(2)  # A stalled tab would never take a polite goodbye.
        self._server.shutdown()

    def _answer(self, connection: ServerConnection, request: Request) -> Response | None:
        hosts, origins = (request.headers.get_all(name) for name in ("Host", "Origin"))
        # Another site can make a browser call us, or point a name of its own at loopback.
        ours = len(hosts) == 1 and hosts[0].rpartition(":")[0].strip("[]") in _LOOPBACK
        if not ours or origins not in ([], [f"http://{hosts[0]}"]):
            return connection.respond(
                HTTPStatus.FORBIDDEN, "Wrong origin. Use the printed address.\n"
            )
        name = urlsplit(request.path).path
        if name == "/socket":
            return None
        if not (path := _PAGE.get("/index.html" if name == "/" else name)):
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such page.\n")
        response = connection.respond(HTTPStatus.OK, path.read_text(encoding="utf-8"))
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = f"{mimetypes.guess_type(path)[0]}; charset=utf-8"
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    def _serve_tab(self, tab: ServerConnection) -> None:
        self._tabs.add(tab)
        shown: dict[str, int] = {}
        status_s = pictures_s = 0.0
        try:
            with contextlib.suppress(ConnectionClosed):
                for text in tab:
                    if reply := self._reply(text):
                        tab.send(json.dumps(reply))
                        continue
                    time.sleep(max(0, pictures_s + _PICTURE_EVERY_S - time.monotonic()))
                    pictures_s = self._send_pictures(tab, shown)
                    done: dict[str, Any] = {"done": True}
                    if time.monotonic() > status_s + _STATUS_EVERY_S:
                        done["status"], status_s = self._rig.status(), time.monotonic()
                    tab.send(json.dumps(done))
        finally:
            self._tabs.discard(tab)

    def _send_pictures(self, tab: ServerConnection, shown: dict[str, int]) -> float:
        """Those that are new, after a short wait for one. Returns when it began to send."""
        board = self._board
        with board.changed:
            fresh = board.changed.wait_for(
                lambda: [
                    each for each in board.topics.values() if each.count != shown.get(each.name)
                ],
                _STATUS_EVERY_S / 4,
            )
        began_s = time.monotonic()
        for topic in fresh:
            shown[topic.name], picture = topic.painted(board.changed)
            tab.send(picture)
        return began_s

    def _reply(self, text: str | bytes) -> dict[str, Any] | None:
        """None for a request for pictures."""
        try:
            request = json.loads(text)
        except (ValueError, RecursionError):
            request = None
        match request:
            case "next":
                return None
            case {"probe": str(name), "x": int() | float() as x, "y": int() | float() as y}:
                topic = self._board.topics.get(name)
                return {"probe": name, "values": topic.values_at(x, y) if topic else ""}
            case {"set": str(target), "value": value}:
                return {"set": target, "error": self._set(target, value, request.get("token"))}
        return {"error": "That is not a request that the page makes."}

    def _set(self, target: str, value: Any, token: Any) -> str:
        if not secrets.compare_digest(ascii(token), ascii(self._token)):
            return "Wrong token. To change parameters, open the whole address that the run printed."
        try:
            self._rig.set(target, value)
        except UsageError as error:
            return str(error)
        return ""
