"""Shows a run on the live page."""

import asyncio
import logging
import webbrowser
from typing import Any

import pydantic

from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.output import Output
from streamer.core.parameters import parameters_of
from streamer.core.plan import Plan
from streamer.core.runtime import Run
from streamer.view.board import Board
from streamer.view.server import Server

log = logging.getLogger(__name__)


def announce(server: Server, opens: bool) -> None:
    log.info("The live page is at %s", server.address)
    if opens:
        webbrowser.open(server.address)


class View(Output):
    name = "view"

    def __init__(self, port: int = 0, opens: bool = False) -> None:
        self._port, self._opens, self._board = port, opens, Board()

    def sinks(self, plan: Plan) -> dict[str, Node]:
        self._nodes = {name: step.node for name, step in plan.steps.items() if ":" not in name}
        self._controls = {name: _controls(node) for name, node in self._nodes.items()}
        return {topic: _Topic(self._board, topic) for topic in plan.topics}

    def attach(self, run: Run) -> None:
        self._run, self.set = run, run.set

    def claim(self) -> None:
        self.server = Server(self._board, self, self._port)

    async def ready(self) -> None:
        await asyncio.to_thread(announce, self.server, self._opens)

    async def close(self) -> None:
        await asyncio.to_thread(self.server.close)

    def status(self) -> dict[str, Any]:
        table = self._run.statistics().as_table()
        table["nodes"] = [each for each in table["nodes"] if not each["name"].startswith("view:")]
        for each in table["nodes"]:
            node, controls = self._nodes.get(each["name"]), self._controls.get(each["name"], {})
            each["parameters"] = {n: c | {"value": getattr(node, n)} for n, c in controls.items()}
        return table


def _controls(node: Node) -> dict[str, dict[str, Any]]:
    """The description and any choices of each parameter that can change, and is a plain value."""
    found = {}
    for name, parameter in parameters_of(type(node)).items():
        if parameter.tunable and isinstance(getattr(node, name), str | int | float | None):
            choices = pydantic.TypeAdapter(parameter.annotation).json_schema().get("enum")
            found[name] = {"about": parameter.description, "choices": choices}
    return found


class _Topic(Node):
    inline = True

    def __init__(self, board: Board, topic: str) -> None:
        self._board, self._topic = board, topic

    def process(self, message: Message) -> None:
        self._board.post(self._topic, message)
