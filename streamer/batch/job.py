"""One input's slices, from planning them to numbering their messages."""

import hashlib
import io
import itertools
import json
import logging
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from streamer.batch.slicing import Slice, Survey, stateless_topics, why_whole
from streamer.batch.work import REPORT
from streamer.core.errors import RunError, UsageError
from streamer.core.graph import Graph
from streamer.core.plan import Plan
from streamer.transport.npz import NpzFolder, saved_name

log = logging.getLogger(__name__)

_STATE = ".batch"


class Job:
    """Its state is in a folder inside `out` until it is done, so that it can carry on."""

    def __init__(self, graph: Graph, out: Path, overwrite: bool) -> None:
        self._graph, self.out = graph, out.absolute()
        plan = Plan(graph)
        self.whole, self._stateless = why_whole(plan), stateless_topics(plan)
        self._table = json.dumps(graph.as_table(), default=str)
        self._state = self.out / _STATE / _identity(graph, self._table)
        self._saved = NpzFolder(out, overwrite)
        self._saved.sinks(plan)
        if not (self._state / "plan.json").exists():
            self._saved.claim()
        self._survey: Survey | None = None

    def begin(self, workers: int) -> None:
        if (path := self._state / "plan.json").exists():
            self._plan = json.loads(path.read_text())
            log.info("Carrying on in %s.", self.out)
            return
        self._plan = {"cuts_ns": [], "margin_ns": 0, "merging": False}
        if not self.whole and self._surveyed().rises:
            self._plan["margin_ns"] = margin_ns = self._surveyed().margin_ns()
            self._plan["cuts_ns"] = self._surveyed().cuts_ns(workers, margin_ns)
        shutil.rmtree(self._state.parent, ignore_errors=True)
        self._state.mkdir(parents=True)
        self._store()

    def _surveyed(self) -> Survey:
        self._survey = self._survey or Survey(self._graph)
        return self._survey

    def _store(self) -> None:
        (new := self._state / "plan.new").write_text(json.dumps(self._plan))
        new.replace(self._state / "plan.json")

    def _folders(self) -> list[Path]:
        count, margin_ns = len(self._plan["cuts_ns"]) + 1, self._plan["margin_ns"]
        return [self._state / f"{margin_ns}-{index}" for index in range(count)]

    def calls(self) -> list[tuple[Any, ...]]:
        """The arguments of `run_slice` for each slice that is not done."""
        folders, cuts_ns = self._folders(), self._plan["cuts_ns"]
        if all((each / REPORT).exists() for each in folders):
            return []
        pieces = self._surveyed().slices(cuts_ns, self._plan["margin_ns"]) if cuts_ns else [Slice()]
        pending = (e for e in zip(pieces, folders, strict=True) if not (e[1] / REPORT).exists())
        return [(self._table, sys.path, piece, folder) for piece, folder in pending]

    def _reports(self) -> list[dict[str, Any]]:
        try:
            return [json.loads((each / REPORT).read_text()) for each in self._folders()]
        except FileNotFoundError:
            raise RunError(
                f"A worker's results are not in {self.out}. All must share it."
            ) from None

    def settled(self) -> bool:
        """Whether each slice agrees with the next about the message after their seam.

        If not, the overlap was too short for some window, and the slices are planned again.
        """
        reports = self._reports()
        if not any(each["failed"] for each in reports) and all(
            noted["next"] == after["topics"][topic]["first"]
            or (noted["next"] is None and topic in self._stateless)  # As triggers, it is sparse.
            for before, after in itertools.pairwise(reports)
            for topic, noted in before["topics"].items()
        ):
            return True
        stale = self._folders()
        self._plan["margin_ns"] = margin_ns = 4 * max(self._plan["margin_ns"], 1000)
        if margin_ns > self._surveyed().length_ns / 2:
            self._plan["cuts_ns"] = []
        log.info(
            "The slices of %s differ at a seam, so they run again with more overlap.", self.out
        )
        self._store()
        for folder in stale:
            shutil.rmtree(folder)
        return False

    def merge(self) -> int:
        """Move the messages to their numbers, and return how many there are. It can be repeated."""
        if not self._plan["merging"]:
            self._saved.create()
            self._plan["merging"] = True
            self._store()
        reports, total = self._reports(), 0
        for topic in reports[0]["topics"]:
            found = (
                (folder / topic / f"{index}.npz", header)
                for folder, report in zip(self._folders(), reports, strict=True)
                for index, header in enumerate(report["topics"][topic]["headers"])
            )
            for seq, (path, header) in enumerate(found):
                if path.exists():
                    _add_header(path, header | {"seq": seq})
                    path.replace(self.out / topic / saved_name(seq))
                total += 1
        return total

    def forget(self) -> None:
        (self._state / "plan.json").unlink()
        shutil.rmtree(self._state.parent, ignore_errors=True)


def _add_header(path: Path, header: dict[str, Any]) -> None:
    """It holds `seq`, which no slice can know. Appending it saves writing the arrays twice."""
    np.save(text := io.BytesIO(), json.dumps(header))
    with zipfile.ZipFile(path, "a") as archive:
        if "header.npy" not in archive.namelist():
            archive.writestr("header.npy", text.getvalue())


def _identity(graph: Graph, table: str) -> str:
    """Changes with the graph, its parameters, and the size and age of what it reads."""
    facts: list[object] = [table]
    for name in graph.input_names():
        source = Path(str(graph.nodes[name].parameters["source"]))
        if not source.exists():
            raise UsageError(
                f"batch takes recordings, and {source.name} is not a file or a folder."
            )
        facts += [source.stat().st_size, source.stat().st_mtime_ns]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
