"""The two ways in which a run fails, and the wording shared by their messages."""

import difflib
from collections.abc import Iterable


class StreamerError(Exception):
    """A failure whose text is a complete message for the user."""

    exit_status = 1


class UsageError(StreamerError, ValueError):
    """A bad call, graph or input."""

    exit_status = 2


class RunError(StreamerError):
    """A failure while running."""


class NodeError(RunError):
    """A node raised an exception, which is this one's `__cause__`."""

    def __init__(self, node: str, cause: BaseException) -> None:
        super().__init__(f"Node '{node}' failed: {type(cause).__name__}: {cause}")
        self.node = node


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    problem = f"There is no {kind} '{name}'{where}."
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return UsageError(f"{problem} Did you mean '{nearest[0]}'?")
    return UsageError(f"{problem} Choose from: {', '.join(choices)}." if choices else problem)
