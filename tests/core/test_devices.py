import subprocess
import sys

import pytest

import streamer
from streamer.core import devices
from streamer.core.message import Message
from streamer.photon import Counts, EdgeDetector


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    devices._obstacle_to_cuda.cache_clear()
    yield
    devices._obstacle_to_cuda.cache_clear()


@pytest.mark.usefixtures("no_extra")
def test_cuda_without_its_extra_is_refused_with_the_command_that_installs_it(cli):
    status, _, errors = cli("run", "kinect-depth", "--device", "cuda")
    assert (status, errors.count("\n")) == (2, 1)
    assert 'pip install ".[cuda]"' in errors
    with pytest.raises(streamer.UsageError, match="CuPy is not installed"):
        EdgeDetector(device="cuda")


@pytest.mark.usefixtures("no_extra")
def test_auto_falls_back_to_the_cpu_and_says_why(cli, tmp_path):
    options = ("--device", "auto", "--duration", 0.01, "--save", tmp_path / "out")
    status, _, errors = cli("run", "spad-counts", *options)
    assert status == 0
    assert "Running on the CPU, as CuPy is not installed." in errors


def test_an_unknown_device_is_refused():
    with pytest.raises(streamer.UsageError, match="no device 'gpu'"):
        streamer.run(streamer.load("spad-counts"), device="gpu")


def test_a_quick_windowed_node_skips_nothing_of_a_cameras_burst():
    def total(blocks: streamer.Window[Counts], *, window: int = 2) -> Message:
        return Message()

    graph = streamer.load("spad-counts", set={"input.height": 4, "input.pixels_per_s": 0})
    graph.add("quick", streamer.node(inline=True)(total), "counts")
    statistics = streamer.run(graph, live=True, speed="max", duration_s=0.0045)
    assert [(node.emitted, node.counts) for node in statistics.nodes][-1] == (3, {})


def test_a_run_on_the_cpu_imports_nothing_of_cuda():
    script = (
        "import sys, streamer\n"
        "streamer.run(streamer.load('spad-motion'), duration_s=0.1)\n"
        "print([name for name in sys.modules if 'cupy' in name or 'compute.cuda' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
