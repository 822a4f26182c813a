"""`streamer nodes`"""

import inspect
from typing import Any

from streamer.cli import terminal


def nodes(name: str | None = None, /) -> None:
    """List the registered nodes, or show one's ports and parameters.

    Args:
        name: A registered name, or module:attribute.
    """
    from streamer.core.input import Input, drivers_of
    from streamer.core.registry import find_node, registered

    console = terminal.console()
    if name is None:
        rows = [(each, _summary(find_node(each))) for each in sorted(registered("nodes"))]
        console.print(terminal.table(("node", "description"), rows))
        return
    node = find_node(name)
    console.print(f"{name}: {_summary(node)}")
    for title, ports in [("Inputs", node.ports().inputs), ("Outputs", node.ports().outputs)]:
        listed = ", ".join(f"{port.name} ({port.carries.__name__})" for port in ports)
        console.print(f"{title}: {listed or 'none'}")
    owners: list[tuple[str, type]] = [("Parameters", node)]
    if issubclass(node, Input):
        owners += [(f"For {driver.reads}", driver) for driver in drivers_of(node.family)]
    for title, owner in owners:
        if parameters := _parameters(owner):
            console.print(f"\n{title}:", terminal.table(("", "", ""), parameters))


def _summary(node: type) -> str:
    return inspect.cleandoc(node.__doc__ or "").partition("\n")[0]


def _parameters(owner: type) -> list[tuple[str, Any, str]]:
    from streamer.core.parameters import REQUIRED, parameters_of

    return [
        (
            f"  {name}",
            "required" if parameter.default is REQUIRED else parameter.default,
            parameter.description + (" Tunable." if parameter.tunable else ""),
        )
        for name, parameter in parameters_of(owner).items()
    ]
