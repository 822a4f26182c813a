import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

import streamer
from event_twin import evt3_file
from helpers import PATIENCE_S, chain, command, receive, saved
from streamer.cli.live_table import render

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_run_saves_and_reports(cli):
    status, _, _ = cli(
        *("run", "kinect-depth", "--duration", 0.1, "--save", "out", "--stats", "stats.json"),
        *("--set", "depth.method=standard", "--set", "depth.max_m=3"),
    )
    messages = saved(Path("out/depth"))
    assert (status, len(messages)) == (0, 3)
    assert not (messages[0]["depth"] > 3).any()
    edge = json.loads(Path("stats.json").read_text())["edges"][0]
    assert (
        edge.items()
        >= {"from": "input", "to": "depth", "offered": 3, "delivered": 3, "dropped": 0}.items()
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run kinect-dept", "Did you mean 'kinect-depth'"),
        ("run missing.toml", "does not exist"),
        ("run kinect-depth --set dpth.method=kde", "Did you mean 'depth'"),
        ("run kinect-depth --set depth.methd=kde", "Did you mean 'method'"),
        ("run kinect-depth --set depth.method=kd", "'kde'"),
        ("run kinect-depth --set depth.max_m=nan", "finite"),
        ("run kinect-depth --set input.scne=hall", "Did you mean 'scene'"),
        ("run kinect-depth --set depth", "NODE.PARAM=VALUE"),
        ("run kinect-depth nowhere", "'nowhere' does not exist"),
        ("run kinect-depth empty", "holds no *.depth packets"),
        ("run kinect-depth evt4.raw", "cannot read evt4.raw"),
        ("run kinect-depth junk.h5", "Cannot read junk.h5"),
        ("run kinect-depth junk.mcap", "not an MCAP file"),
        ("run events evt4.raw", "its encoding is EVT4"),
        ("run events junk.raw", "no header"),
        ("run events sizeless.raw", "--set input.width="),
        ("run events sim sim", "given both"),
        ("run events --speed fast", "factor or max"),
        ("run events --speed 0", "1e-6 or more"),
        ("run events --duration soon", "--duration"),
        ("run events --publish 5555", "An endpoint looks like"),
        ("run events --record-topic evens", "Did you mean 'events'"),
        ("run events --start 1e300", "from 0 to 1e9"),
        ("run events --publish tcp://127.0.0.1:99999", "no port 99999"),
        ("run events short.raw --start 5", "past the end"),
        ("run events --lop", "--lop"),
        ("run events --stats kept.mcap", "already an input or an output"),
    ],
)
def test_a_bad_call_gives_one_message_and_harms_nothing(cli, arguments, complaint):
    Path("empty").mkdir()
    for name in ("junk.h5", "junk.mcap", "junk.raw", "kept.mcap"):
        Path(name).write_text("not what it seems")
    Path("evt4.raw").write_text("% format EVT4;width=8;height=8\n% end\n")
    Path("sizeless.raw").write_text("% evt 3.0\n% end\n")
    evt3_file(Path("short.raw"), [(0, 1, 1, 1)])
    outputs = ("--save", "out", "--record", "kept.mcap", "--overwrite")
    status, printed, errors = cli(*arguments.split(), *outputs)
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert complaint in errors
    assert Path("kept.mcap").read_text() == "not what it seems"
    assert not Path("out").exists()


@pytest.mark.parametrize("option", ["--record kept.mcap", "--save kept.h5", "--stats kept.json"])
def test_nothing_is_overwritten_unasked(cli, option):
    path = Path(option.split()[1])
    path.write_text("mine")
    arguments = (
        "run",
        "events",
        "--duration",
        0.01,
        *option.split(),
        *("--save", "out") * ("stats" in option),
    )
    assert (cli(*arguments)[0], path.read_text()) == (2, "mine")
    assert cli(*arguments, "--overwrite")[0] == 0
    assert path.read_bytes() != b"mine"


def test_a_cut_file_gives_a_warning_and_status_0(cli, data):
    Path("cut.raw").write_bytes(data("events/evt2.raw").read_bytes()[:-1])
    status, _, errors = cli("run", "events", "cut.raw", "--save", "out")
    assert (status, sum(len(each["t"]) for each in saved(Path("out/events")))) == (0, 539480)
    assert "warning: cut.raw is cut" in errors


def test_a_failing_node_gives_status_1_and_its_place(cli):
    Path("failing.py").write_text(
        "import streamer\ndef fail(m: streamer.Message) -> None:\n    1 / 0\n"
    )
    Path("g.toml").write_text(
        'nodes.a.uses = "counter"\nnodes.b = {uses = "failing:fail", from = "a"}'
    )
    status, _, errors = cli("run", "g.toml")
    assert status == 1
    assert re.search(r"Node 'b' failed: ZeroDivisionError.*\n  in fail, .*failing.py:3", errors)


def test_record_takes_several_inputs_and_each_graph_finds_its_own(cli, data):
    inputs = (data("kinect2/room"), f"left={data('events/two_triggers.raw')}")
    assert cli("record", *inputs, "--out", "rig.mcap")[0] == 0
    status, printed, _ = cli("info", "rig.mcap")
    assert status == 0
    assert re.search(r"left\.events +154 +82469", printed)
    assert re.search(r"kinect2\.raw +1 ", printed)
    assert cli("run", "kinect-depth", "rig.mcap", "--save", "out")[0] == 0
    assert len(saved(Path("out/depth"))) == 1
    assert "--family" in cli("record", "sim", "--out", "sim.mcap")[2]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("graphs", "Events to voxel grids"),
        ("graphs events", '[nodes.input]\nuses = "events.input"'),
        ("nodes", "kinect2.depth"),
        ("nodes kinect2.depth", "kernel_scale"),
        ("check event-voxels", "is valid"),
    ],
)
def test_listings(cli, arguments, expected):
    status, printed, _ = cli(*arguments.split())
    assert status == 0
    assert expected in printed


def test_the_live_table_shows_names_as_text():
    console = Console(width=120, markup=False, record=True)
    console.print(render(streamer.run(chain(("relay", "passthrough", {}), count=1234)), None))
    assert re.search(r"relay +1,234 ", console.export_text())


def test_help_imports_nothing_heavy():
    script = "import sys, streamer.cli as c; c.call(['run', '--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "pydantic", "zmq"} & set(modules)


def test_checking_a_graph_does_not_import_numba():
    script = "import sys, streamer.cli as c; c.call(['check', 'kinect-depth']); print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_closes_the_recording(endpoint, number, caplog):
    options = ("--publish", endpoint, "--wait-for", 1, "--record", "take.mcap", "--stats", "s.json")
    with (
        streamer.Subscriber(endpoint, "events") as subscriber,
        command("run", "events", *options) as run,
    ):
        count = sum(len(receive(subscriber).message) for _ in range(5))
        run.send_signal(number)
        assert run.wait(PATIENCE_S) == 0
    assert sum(map(len, streamer.stream(streamer.load("events", "take.mcap")))) >= count
    assert "cut short" not in caplog.text
    assert all(edge["queued"] == 0 for edge in json.loads(Path("s.json").read_text())["edges"])


def test_echo_prints_each_message_until_the_end(endpoint):
    with command("echo", endpoint) as echo:
        streamer.run(chain(count=3), publish=endpoint, wait_for=1)
        lines = echo.communicate(timeout=PATIENCE_S)[0].splitlines()
    assert [line.split()[:2] for line in lines] == [["out", "0"], ["out", "1"], ["out", "2"]]


@pytest.mark.parametrize(
    ("graph", "source", "count", "expected"),
    [
        ("event-voxels", "events/triggers_4157.raw", 43, "'voxels': (5, 480, 640)"),
        ("kinect-depth", "kinect2/hall", 1, "'depth': (424, 512)"),
    ],
)
def test_the_documented_ten_line_subscriber_works(endpoint, data, graph, source, count, expected):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/wire-format.md").read_text(), re.S)[1]
    assert len([line for line in script.splitlines() if line]) <= 10
    script = script.replace("tcp://127.0.0.1:5555", endpoint)
    with command(
        "run", graph, data(source), "--publish", endpoint, "--wait-for", 1, "--speed", "max"
    ) as run:
        printed = subprocess.check_output(
            [sys.executable, "-c", script], text=True, timeout=PATIENCE_S
        )
        assert run.wait(PATIENCE_S) == 0
    assert printed.count(expected) == count


def test_every_benchmark_that_needs_no_peer_reports(cli, data):
    status, printed, _ = cli(
        "bench", "decode", "voxels", "--seconds", 0.01, "--input", data("events/evt2.raw")
    )
    assert status == 0
    assert re.search(r"evt2.raw: read_raw +[\d,.]+ Mev/s", printed)
