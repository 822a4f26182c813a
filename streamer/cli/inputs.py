"""Builds a graph of input nodes alone, for commands that are given inputs and no graph."""

import re
from pathlib import Path

from streamer.core.errors import UsageError, unknown
from streamer.core.files import has_suffix
from streamer.core.graph import Graph
from streamer.core.input import SIMULATOR, check_exists, drivers_of
from streamer.core.registry import registered


def graph_of_inputs(inputs: tuple[str, ...], family: str | None = None) -> Graph:
    families = [name.split(".")[0] for name in registered("nodes") if name.endswith(".input")]
    if family and family not in families:
        raise unknown("family", family, families)
    if not inputs:
        raise UsageError("Name at least one input.")
    graph = Graph()
    for text in inputs:
        named = None if Path(text).exists() else re.fullmatch(r"(\w[\w-]*)=(.+)", text)
        name, location = named.groups() if named else (None, text)
        for stored_name, found in _families(location, [family] if family else families):
            default = stored_name or ("input" if len(inputs) == 1 else found)
            graph.add(name or default, f"{found}.input", source=location)
    return graph


def _families(location: str, families: list[str]) -> list[tuple[str | None, str]]:
    """The family of each input at a location, with its name if the location stores one."""
    check_exists(location)
    if has_suffix(location, ".mcap"):
        from streamer.transport.recording import Recording

        stored = Recording(location).inputs
        return [(name, family) for name, (family, _) in stored.items() if family in families]
    found = [f for f in families if any(driver.accepts(location) for driver in drivers_of(f))]
    if not found:
        kinds = dict.fromkeys(driver.reads for each in families for driver in drivers_of(each))
        raise UsageError(f"Cannot read {location}. An input is: {'; '.join(kinds)}.")
    if len(found) > 1:
        what = (
            "Each family has a simulator" if location == SIMULATOR else f"{location} is ambiguous"
        )
        raise UsageError(f"{what}. Add --family with one of: {', '.join(found)}.")
    return [(None, found[0])]
