"""`streamer check`"""

from streamer.cli import terminal
from streamer.cli.options import Settings, load


def check(graph: str, /, *inputs: str, settings: Settings = ()) -> None:
    """Check a graph's nodes, parameters and connections, without running it.

    Args:
        graph: A bundled name or a TOML file.
        inputs: As for run. Only their kind is checked.
    """
    from streamer.core.plan import Plan

    plan = Plan(load(graph, inputs, settings))
    rows = [
        (
            name,
            ", ".join(f"{feed.node}.{feed.port}" for feed in step.feeds),
            ", ".join(
                f"{port.name} ({step.carries(port).__name__})" for port in step.ports.outputs
            ),
            ", ".join(topic for topic, feed in plan.topics.items() if feed.node == name),
        )
        for name, step in plan.steps.items()
    ]
    console = terminal.console()
    console.print(terminal.table(("node", "from", "outputs", "topics"), rows))
    console.print(f"{graph} is valid.")
