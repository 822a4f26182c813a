"""Launches kernels, and compiles each once for the kinds of argument that it is given.

numba-cuda's own launcher is not used, as it takes longer than most of these kernels run, knows
nothing of CuPy's streams, and cannot cache a function that `translation` made.
"""

import contextlib
import functools
import hashlib
import logging
import re
import tempfile
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import cupy

from streamer.compute.cuda.arguments import Kinds, flatten
from streamer.compute.jit import cache_folder

log = logging.getLogger(__name__)

_WARP = 32
_BLOCK_THREADS = 256
_compiling = threading.Lock()
_specialising = ContextVar("specialising", default=False)


@contextlib.contextmanager
def specialised() -> Iterator[None]:
    """Compile the kernels that this thread launches for their arrays' shapes and whole numbers.

    Otherwise most of their instructions are 64-bit arithmetic on indices.
    """
    token = _specialising.set(True)
    try:
        yield
    finally:
        _specialising.reset(token)


def launch(kernel: Any, extent: tuple[int, ...], arguments: tuple[Any, ...]) -> None:
    """Queue the kernel with a thread for each of ([[layers,] rows,] columns)."""
    layers, rows, columns = (1, 1, *extent)[-3:]
    if not (layers and rows and columns):
        return
    width = _WARP if rows > 1 else _BLOCK_THREADS
    height = _BLOCK_THREADS // width
    grid = (-(-columns // width), -(-rows // height), layers)
    flat: list[Any] = []
    kinds = flatten(arguments, flat, _specialising.get())
    loaded(kernel, kinds)(grid, (width, height, 1), tuple(flat))


@functools.cache
def loaded(kernel: Any, kinds: Kinds) -> Any:
    path = compiled(kernel, kinds, int(cupy.cuda.Device().compute_capability))
    return cupy.RawModule(path=str(path)).get_function(kernel.__name__)


def compiled(kernel: Any, kinds: Kinds, capability: int) -> Path:
    """The file of machine code, which is made if the cache lacks it."""
    variant = hashlib.sha256(repr((kinds, _own_source())).encode()).hexdigest()[:16]
    name = f"{kernel.__name__}-{variant}-sm{capability}.cubin"
    path = cache_folder(kernel.py_func.__module__) / name
    with _compiling:
        if not path.exists():
            from streamer.compute.cuda import compiler

            log.info(
                "Compiling %s for the GPU, for this run and later ones.", kernel.__name__.strip("_")
            )
            ptx = compiler.ptx_of(kernel, kinds, capability)
            (mangled,) = re.findall(r"\.entry (\w+)", ptx)
            _write(path, compiler.cubin_of(ptx.replace(mangled, kernel.__name__), capability))
    return path


@functools.cache
def _own_source() -> list[str]:
    """What shapes a kernel's code, beside the modules that it imports."""
    names = ("arguments", "compiler", "lanes", "primitives", "translation")
    return [Path(__file__).with_stem(name).read_text(encoding="utf-8") for name in names]


def _write(path: Path, data: bytes) -> None:
    """Whole or not at all, since another process may be about to load it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(data)
    Path(file.name).replace(path)
