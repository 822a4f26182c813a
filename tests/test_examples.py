import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import streamer
from helpers import PATIENCE_S, command, needs, saved

EXAMPLES = Path(__file__).parents[1] / "examples"


def output_of(*line, **options):
    line = [str(each) for each in line]
    return subprocess.check_output(line, text=True, timeout=PATIENCE_S, **options)


@pytest.mark.parametrize("language", ["python", "c++"])
def test_a_bare_subscriber_prints_each_frames_depth(language, endpoint, tmp_path):
    program = [sys.executable, EXAMPLES / "subscribe.py"]
    if language == "c++":
        needs(shutil.which("c++") and Path("/usr/include/zmq_addon.hpp").exists(), "no cppzmq")
        program = [tmp_path / "subscribe"]
        source = EXAMPLES / "subscribe.cpp"
        output_of("c++", "-std=c++17", "-DMSGPACK_NO_BOOST", source, "-lzmq", "-o", *program)
    with command("run", "kinect-depth", "--duration", 0.1, "--publish", endpoint, "--wait-for", 1):
        printed = output_of(*program, endpoint)
    frames = streamer.stream(streamer.load("kinect-depth"), duration_s=0.1)
    assert printed.splitlines() == [f"{n} {e.depth[212, 256]:.3f}" for n, e in enumerate(frames)]


def test_the_robot_stops_as_it_nears_the_table():
    first, second = output_of(sys.executable, EXAMPLES / "stop_for_obstacles.py").splitlines()
    assert first.startswith("0.00 s: go, 1.8")
    assert "stop, 1.7" in second or "stop, 1.69" in second


def test_a_graph_file_finds_its_own_node(cli, tmp_path):
    assert cli("run", EXAMPLES / "own_node.toml", "--duration", 0.4, "--save", tmp_path)[0] == 0
    shares = [(each["metres"] > 0).mean() for each in saved(tmp_path / "change")]
    assert len(shares) == 3
    assert 0.05 < shares[0] < 0.95


def test_a_plug_in_package_adds_a_driver(tmp_path):
    site, install = tmp_path / "site", [sys.executable, "-m", "pip", "install", "-q", "--no-index"]
    output_of(*install, "--no-build-isolation", "--target", site, EXAMPLES / "own_driver")
    run = ["run", "itof-depth", "ramp://", "--set=input.farthest_m=5", "--duration=0.1"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    output_of(sys.executable, "-m", "streamer", *run, "--save", tmp_path, env=environment)
    depth = saved(tmp_path / "depth")[0]["depth"]
    np.testing.assert_allclose(depth[100], np.linspace(1, 5, 320), atol=0.01)


async def test_the_notebook_runs_inside_an_event_loop(capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for cell in json.loads((EXAMPLES / "compare_decoders.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            code = compile("".join(cell["source"]), "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if awaitable := eval(code, names):
                await awaitable
    assert [axes.get_title()[:3] for axes in names["row"]] == ["sta", "kde", "poo"]
    assert capsys.readouterr().out.count(" m\n") == 3
