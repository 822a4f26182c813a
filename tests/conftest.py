import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from helpers import needs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """Finds a reference file."""

    def find(name):
        needs((DATA / name).exists(), f"no {DATA / name}")
        return DATA / name

    return find


@pytest.fixture
def endpoint():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path is too long for a socket's name.
        yield f"ipc://{folder}/socket"


@pytest.fixture
def cli(capsys):
    """Calls the command in this process, and returns its status, output and errors."""
    from streamer.cli import call

    def run(*arguments):
        status = call([str(each) for each in arguments])
        return status, *capsys.readouterr()

    return run
