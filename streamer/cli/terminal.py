"""What the commands print. Text from users and files is never read as markup."""

import contextlib
import logging
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from streamer.core.errors import NodeError, StreamerError, UsageError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table


def printable(text: str) -> str:
    """Text with no control characters, which a file or a publisher could aim at the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    # Into a pipe, lines stay whole so that they can be searched.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numbers: int = 0) -> "Table":
    """A table whose `numbers` columns after the first are aligned to the right."""
    from rich.table import Table

    result = Table(box=None, pad_edge=False, show_header=any(headings))
    for index, heading in enumerate(headings):
        justify = "right" if 0 < index <= numbers else "left"
        result.add_column(heading, justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        result.add_row(*(printable(str(cell)) for cell in row))
    return result


def report(error: StreamerError) -> None:
    print(f"error: {printable(str(error))}", file=sys.stderr)
    if isinstance(error, NodeError) and error.__cause__:
        place = traceback.extract_tb(error.__cause__.__traceback__)[-1]
        print(f"  in {place.name}, {place.filename}:{place.lineno}", file=sys.stderr)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING and not self.formatter else ""
        # Looked up each time, because the live table replaces it to keep lines above itself.
        print(prefix + printable(self.format(record)), file=sys.stderr, flush=True)


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    """STREAMER_LOG names the level. Where it is set, each line also has its time and source."""
    handler, chosen = _Handler(), os.environ.get("STREAMER_LOG", "").upper()
    if (level := logging.getLevelNamesMapping().get(chosen or "INFO")) is None:
        raise UsageError(f"STREAMER_LOG is debug, info, warning or error, not {chosen.lower()}.")
    if chosen:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    loggers = [logging.getLogger(name) for name in ("streamer", "streamer_drivers")]
    for logger in loggers:
        logger.setLevel(level)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
