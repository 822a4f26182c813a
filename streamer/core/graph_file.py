"""Graphs as TOML files, bundled or the user's own."""

import sys
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from streamer.core.errors import UsageError, unknown
from streamer.core.graph import Graph
from streamer.core.limits import GRAPH_FILE_BYTES, check_limit

_SECTIONS = {"description": str, "nodes": dict, "topics": dict}


def bundled_graphs() -> dict[str, Path]:
    folder = Path(str(files("streamer_graphs")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load(
    graph: str | PathLike[str],
    *inputs: str | PathLike[str],
    set: Mapping[str, Any] | None = None,
) -> Graph:
    """Read a bundled graph or a TOML file, give it its inputs, and override parameters.

    Modules that the file names as "module:attribute" are also looked for beside it.
    """
    path = bundled_graphs().get(str(graph), Path(graph))
    if not path.is_file():
        if path.suffix.lower() == ".toml":
            raise UsageError(f"The graph file {path} does not exist.")
        raise unknown("graph", str(graph), bundled_graphs())
    try:
        check_limit(path.stat().st_size, GRAPH_FILE_BYTES, "A graph file of {} bytes")
        loaded = from_table(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text, which a graph file must be.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    except (OSError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None
    folder = str(path.resolve().parent)
    if any(":" in entry.uses for entry in loaded.nodes.values()) and folder not in sys.path:
        sys.path.append(folder)
    for target, value in (set or {}).items():
        if inputs and target.removesuffix(".source") in loaded.input_names():
            raise UsageError(f"Give either {target} or an INPUT, not both.")
        loaded.set(target, value)
    return loaded.bind(*inputs)


def from_table(table: dict[str, Any]) -> Graph:
    for key, value in table.items():
        if key not in _SECTIONS:
            raise unknown("section", key, _SECTIONS)
        if not isinstance(value, _SECTIONS[key]):
            raise UsageError(f"'{key}' must be {'text' if key == 'description' else 'a table'}.")
    graph = Graph(table.get("description", ""))
    for name, entry in table.get("nodes", {}).items():
        if not isinstance(entry, dict) or not isinstance(entry.get("uses"), str):
            raise UsageError(f'[nodes.{name}] needs a line that says what it is: uses = "...".')
        feeds = entry.pop("from", None)
        outputs = feeds.values() if isinstance(feeds, dict) else ["" if feeds is None else feeds]
        if not all(isinstance(output, str) for output in outputs):
            raise UsageError(f'`from` in [nodes.{name}] must be "NODE.PORT" or a table of those.')
        graph.add(name, entry.pop("uses"), feeds, **entry)
    for name, output in table.get("topics", {}).items():
        if not isinstance(output, str):
            raise UsageError(f'Topic \'{name}\' must be "NODE" or "NODE.PORT".')
        graph.topic(name, output)
    return graph
