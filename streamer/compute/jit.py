"""Compiles kernels with numba, and caches them under a digest of all the source they use."""

import functools
import hashlib
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.misc.appdirs import AppDirs
from numpy.typing import DTypeLike

log = logging.getLogger(__name__)

# Without numba's runtime a kernel cannot allocate, and so never counts references to arrays.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_IMPORT = re.compile(r"^(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_CACHE_ROOT = numba.config.CACHE_DIR or AppDirs("streamer", appauthor=False).user_cache_dir
_kernels: set[Any] = set()


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It releases the GIL, and writes into arrays it is given."""
    # numba checks only the kernel's own file for changes, not those of its helpers or constants.
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder(function.__module__))
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = configured
    _kernels.add(compiled)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """A helper that only kernels call."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, **options)(function)


def given(array: Any, dtype: DTypeLike) -> np.ndarray:
    """A kernel's input in the one form that it is compiled for: contiguous, aligned, read-only."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.setflags(write=False)
    return view


def cache_folder(module: str) -> Path:
    """Where the compiled kernels of this version of a module are kept."""
    return Path(_CACHE_ROOT, _digest(module))


@functools.cache
def _digest(module: str) -> str:
    """A hash of the module, and of all that it imports from streamer or from its own package."""
    packages = ("streamer", module.partition(".")[0])
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        path = getattr(sys.modules.get(name), "__file__", None)
        if name in sources or not path or name.partition(".")[0] not in packages:
            continue
        sources[name] = Path(path).read_text(encoding="utf-8")
        for imported, members in _IMPORT.findall(sources[name]):
            pending += [imported, *(f"{imported}.{each}" for each in re.findall(r"\w+", members))]
    checked = numba.config.BOUNDSCHECK
    return hashlib.sha256(repr((sorted(sources.items()), checked)).encode()).hexdigest()[:16]


class _Progress(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if (compiled := started.data["dispatcher"]) in _kernels:
            log.info("Compiling %s, for this run and later ones.", compiled.__name__.strip("_"))

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Progress())
