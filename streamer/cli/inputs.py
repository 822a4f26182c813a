"""Builds a graph of input nodes alone, for commands that are given inputs and no graph."""

import contextlib
import re
import zipfile
from pathlib import Path

from streamer.cli.options import parsed
from streamer.core.errors import UsageError, unknown
from streamer.core.files import has_suffix, numbered_files
from streamer.core.graph import Graph
from streamer.core.input import SIMULATOR, check_exists, drivers_of
from streamer.core.registry import registered

_RIG = ("events", "frames")
"""Families that one file or folder can hold together."""


def graph_of_inputs(
    inputs: tuple[str, ...], family: str | None, settings: tuple[str, ...]
) -> Graph:
    families = [name.split(".")[0] for name in registered("nodes") if name.endswith(".input")]
    if family and family not in families:
        raise unknown("family", family, families)
    if not inputs:
        raise UsageError("Name at least one input.")
    graph = Graph()
    for text in inputs:
        named = None if Path(text).exists() else re.fullmatch(r"(\w[\w-]*)=(.+)", text)
        name, location = named.groups() if named else (None, text)
        for stored_name, found in _families(location, [family] if family else families, name):
            default = stored_name or ("input" if len(inputs) == 1 else found)
            graph.add(name or default, f"{found}.input", source=location)
    for target, value in parsed(settings).items():
        graph.set(target, value)
    return graph


def _families(
    location: str, families: list[str], given_name: str | None
) -> list[tuple[str | None, str]]:
    """The family of each input at a location, with its name if the location stores one."""
    check_exists(location)
    if has_suffix(location, ".mcap"):
        from streamer.transport.recording import Recording

        stored = Recording(location).inputs
        if stored and not any(family in families for family, _ in stored.values()):
            raise UsageError(f"{location} holds no {' or '.join(families)} input.")
        return [(name, family) for name, (family, _) in stored.items() if family in families]
    found = [f for f in families if any(driver.accepts(location) for driver in drivers_of(f))]
    if given_name and given_name in found:
        return [(None, given_name)]
    if "itof" in found and len(families) > 1 and Path(location).is_file():
        # Any file could be a dump of taps, so it takes --family, or an array with their four axes.
        found = ["itof"] if _holds_taps(location) else [each for each in found if each != "itof"]
    if location != SIMULATOR and (rig := [each for each in _RIG if each in found]):
        # Only some cameras at an address have frames, so those are recorded when asked for.
        found = rig[:1] if "://" in location else rig
        if len(found) > 1 and not given_name:
            return [(each, each) for each in found]
    elif len(found) > 1 and Path(location).is_dir():
        # The Kinect's driver takes any folder, to say what it lacks, and p0.bin could be a SPAD's.
        is_kinect = bool(numbered_files(Path(location), ".depth"))
        found = [each for each in found if (each == "kinect2") == is_kinect]
    if not found:
        kinds = dict.fromkeys(driver.reads for each in families for driver in drivers_of(each))
        raise UsageError(f"Cannot read {location}. An input is: {'; '.join(kinds)}.")
    if len(found) > 1:
        what = (
            "Each family has a simulator" if location == SIMULATOR else f"{location} is ambiguous"
        )
        raise UsageError(f"{what}. Add --family with one of: {', '.join(found)}.")
    return [(None, found[0])]


def _holds_taps(location: str) -> bool:
    import numpy as np

    if not has_suffix(location, ".npy", ".npz"):
        return False
    with contextlib.suppress(ValueError, OSError, EOFError, zipfile.BadZipFile):
        if has_suffix(location, ".npz"):
            with zipfile.ZipFile(location) as archive:
                return "taps.npy" in archive.namelist()
        shape = np.lib.format.open_memmap(location, "r").shape
        return len(shape) == 4 and shape[3] > 1
    return False
