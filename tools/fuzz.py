"""Fuzzes each reader in tests/readers.py with atheris, with numba's bounds checks on.

    pip install atheris
    python tools/fuzz.py SECONDS [READER ...]

An input that crashes a reader, takes 20 s or needs 2 GB is kept in tests/findings, for the tests.
"""

import gc
import logging
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import types
import warnings
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS))
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["OPENCV_LOG_LEVEL"] = "SILENT"


def instrument() -> None:
    """Every function of ours that is loaded, but for those that numba compiles."""
    import atheris
    from numba.core.dispatcher import Dispatcher

    everything = gc.get_objects()
    compiled = {each.py_func for each in everything if issubclass(type(each), Dispatcher)}
    for each in everything:
        if type(each) is types.FunctionType and each not in compiled:
            module = each.__module__ or ""
            if module.startswith("streamer") and not module.startswith("streamer.compute"):
                atheris.instrument_func(each)


def fuzz(name: str, seconds: str, folder: Path) -> None:
    import atheris

    from readers import READERS

    (corpus := folder / "corpus").mkdir()
    (folder / "input").mkdir()
    reader = READERS[name](folder / "input")
    reader.read()
    (corpus / "good").write_bytes(reader.file.read_bytes())
    (folder / "current").symlink_to(reader.file)
    instrument()
    logging.disable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))  # For what is never touched.
    options = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=2048", "-len_control=0"]
    options += [f"-artifact_prefix={TESTS}/findings/{name}-"]
    atheris.Setup([name, *options, str(corpus)], reader.survives)
    atheris.Fuzz()


def main(seconds: str, *names: str) -> None:
    """Each has a process of its own, because the fuzzer ends the one that it runs in."""
    from readers import READERS

    failed = False
    for name in names or READERS:
        with tempfile.TemporaryDirectory() as folder:
            line = [sys.executable, __file__, "--one", name, seconds, folder]
            # The fuzzer's own clock cannot interrupt a library that is stuck in C.
            line = ["timeout", "-s", "KILL", str(int(seconds) + 60), *line]
            done = subprocess.run(line, capture_output=True, text=True, errors="replace")
            if done.returncode < 0:
                shutil.copy(Path(folder, "current").resolve(), TESTS / f"findings/{name}-killed")
        failed |= bool(done.returncode)
        said = re.sub(r"(?m)^(#\d|INFO|WARNING).*\n", "", done.stdout + done.stderr)
        error = said.partition("Uncaught Python exception")[2].partition("==ERROR")[0]
        print(f"{name}: {error or said.splitlines()[-1]} Status {done.returncode}.", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        fuzz(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    main(*sys.argv[1:])
