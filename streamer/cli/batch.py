"""`streamer batch`"""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli.options import Settings, load
from streamer.core.errors import RunError, UsageError
from streamer.core.files import has_suffix

if TYPE_CHECKING:
    from streamer.batch.job import Job
    from streamer.batch.pools import Runs
    from streamer.core.graph import Graph

log = logging.getLogger(__name__)


def batch(
    graph: str,
    /,
    *inputs: str,
    save: Path,
    workers: int | None = None,
    scheduler: str | None = None,
    settings: Settings = (),
    overwrite: bool = False,
) -> None:
    """Run a graph over recordings in parallel. After an interruption, the same command carries on.

    Args:
        graph: A bundled name or a TOML file.
        inputs: Recordings. Each of several is saved in a folder of its own name.
        save: Write each message to SAVE/TOPIC/000000.npz, as run does.
        workers: How many processes. By default one for each core.
        scheduler: The address of a Dask scheduler, whose workers share these files.
        overwrite: Replace saved messages.
    """
    from streamer.batch.job import Job
    from streamer.batch.pools import dask_pool, local_pool

    if not inputs or (workers is not None and not 1 <= workers <= 1024):
        raise UsageError("batch takes at least one recording, and from 1 to 1024 --workers.")
    if has_suffix(save, ".h5", ".hdf5"):
        raise UsageError("batch saves to a folder, and not to HDF5.")
    jobs = [Job(each, save / name, overwrite) for name, each in _graphs(graph, inputs, settings)]
    if jobs[0].whole:
        log.info("This graph is split by file only, because %s.", jobs[0].whole)
    pool = dask_pool(scheduler) if scheduler else local_pool(workers or os.cpu_count() or 1)
    try:
        with pool as (runs, count):
            for job in jobs:
                job.begin(count)
            _run_all(jobs, runs)
        total = sum(job.merge() for job in jobs)
        for job in jobs:
            job.forget()
    except KeyboardInterrupt:
        raise RunError("Interrupted. Give the same command again to carry on.") from None
    except OSError as error:
        raise RunError(f"Cannot write to {save}: {error}.") from error
    log.info("Saved %d messages in %s.", total, save)


def _graphs(
    graph: str, inputs: tuple[str, ...], settings: tuple[str, ...]
) -> list[tuple[str, "Graph"]]:
    """Each job's folder name and graph."""
    together = len(inputs) == 1 or not any(map(os.path.exists, inputs))  # Such as NAME=INPUT.
    groups = {"": inputs} if together else {Path(each).resolve().stem: (each,) for each in inputs}
    if not together and len(groups) < len(inputs):
        raise UsageError("Two of the recordings have the same name, and so would their folders.")
    found = [(name, load(graph, group, settings)) for name, group in groups.items()]
    for _, each in found:
        if not (each.topics and each.input_names()):
            raise UsageError("batch takes a graph with an input node and [topics].")
        for name in each.input_names():  # A worker may be in another folder.
            if os.path.exists(source := str(each.nodes[name].parameters["source"])):
                each.set(f"{name}.source", str(Path(source).absolute()))
    return found


def _run_all(jobs: "list[Job]", runs: "Runs") -> None:
    from streamer.batch.work import run_slice

    while jobs:
        calls = [call for job in jobs for call in job.calls()]
        for done, _ in enumerate(runs(run_slice, calls), 1):
            log.info("Done: %d of %d slices.", done, len(calls))
        jobs = [job for job in jobs if not job.settled()]
