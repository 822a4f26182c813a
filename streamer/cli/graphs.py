"""`streamer graphs`"""

from streamer.cli import terminal


def graphs(name: str | None = None, /) -> None:
    """List the bundled graphs, or print one to start your own from.

    Args:
        name: The graph to print.
    """
    from streamer.core.errors import unknown
    from streamer.core.graph_file import bundled_graphs, load

    paths = bundled_graphs()
    if name is None:
        loaded = {each: load(each) for each in paths}
        rows = [(each, ", ".join(g.topics), g.description) for each, g in loaded.items()]
        terminal.console().print(terminal.table(("graph", "topics", "description"), rows))
    elif name in paths:
        print(paths[name].read_text(encoding="utf-8"), end="")
    else:
        raise unknown("graph", name, paths)
