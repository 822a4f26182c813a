import shutil
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import sample_nodes
import streamer
from helpers import assert_same_saved

COUNTS = ["--set=input.rate_hz=1000", "--set=counts.block=10"]


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    path = tmp_path_factory.mktemp("cube") / "cube.npy"
    np.save(path, np.random.default_rng(0).random((12_000, 32, 32)) < 0.3)
    return path


def graph_with(folder, uses):
    """spad-counts, and then one of the sample nodes."""
    shutil.copy(sample_nodes.__file__, folder)
    (folder / "graph.toml").write_text(
        '[nodes.input]\nuses = "photon.input"\n'
        '[nodes.counts]\nuses = "photon.counts"\nfrom = "input"\n'
        f'[nodes.last]\nuses = "sample_nodes:{uses}"\nfrom = "counts"\n[topics]\nlast = "last"\n'
    )
    return folder / "graph.toml"


def trap_in(folder):
    given = {"after_ns": 8 * 10**9, "trap": folder / "trap", "log": folder / "log"}
    return [
        graph_with(folder, "trapped"),
        *COUNTS,
        *(f"--set=last.{k}={v}" for k, v in given.items()),
    ]


def assert_batch_is_one_run(cli, folder, *call):
    assert cli("run", *call, "--save", folder / "one")[0] == 0
    status, _, said = cli("batch", *call, "--save", folder / "batch", "--workers", 2)
    assert status == 0, said
    assert_same_saved(folder / "one", folder / "batch")
    return said


@pytest.mark.parametrize(
    ("graph", "duration_s", "settings"),
    [
        ("kinect-depth", 0.9, []),
        ("events", 1, []),
        ("event-voxels", 2, ["--set=voxels.window_ms=33"]),
        ("itof-average", 4, ["--set=input.width=64", "--set=input.height=48"]),
    ],
)
def test_slices_of_a_recording_give_what_one_run_gives(cli, tmp_path, graph, duration_s, settings):
    family = streamer.load(graph).nodes["input"].uses.split(".")[0]
    take = tmp_path / "take.mcap"
    on_input = [each for each in settings if "input." in each]
    cli("record", "sim", "--family", family, "--out", take, "--duration", duration_s, *on_input)
    said = assert_batch_is_one_run(cli, tmp_path, graph, take, *settings)
    assert "Done: 2 of" in said
    assert "again" not in said


@pytest.mark.parametrize("graph", ["spad-counts", "spad-edges", "spad-flow"])
def test_windows_overlap_the_slices(cli, tmp_path, cube, graph):
    call = [graph, cube, COUNTS[0], "--set=counts.block=3"]
    assert "Done: 2 of" in assert_batch_is_one_run(cli, tmp_path, *call)


def test_a_history_that_is_not_declared_is_found_out(cli, tmp_path, cube):
    said = assert_batch_is_one_run(cli, tmp_path, graph_with(tmp_path, "Total"), cube, *COUNTS)
    assert "differ at a seam" in said


def test_fusion_is_split_by_file_only_and_says_so(cli, tmp_path):
    for name in "ab":
        streamer.run(
            streamer.load("kinect-depth"), record=tmp_path / f"{name}.mcap", duration_s=0.1
        )
    takes = sorted(tmp_path.glob("*.mcap"))
    status, _, said = cli("batch", "kinect-fusion", *takes, "--save", tmp_path / "out")
    assert (status, "by file only" in said, "2 of 2 slices" in said) == (0, True, True)
    assert [len([*(tmp_path / "out" / name / "pose").iterdir()]) for name in "ab"] == [3, 3]


def test_the_same_command_carries_on_after_a_worker_died(cli, tmp_path, cube):
    graph, *settings = trap_in(tmp_path)
    assert cli("run", graph, cube, *settings, "--save", tmp_path / "one")[0] == 0
    (tmp_path / "trap").touch()
    call = ["batch", graph, cube, *settings, "--save", tmp_path / "batch", "--workers", 2]
    status, _, said = cli(*call)
    assert (status, "same command again" in said) == (1, True)
    (tmp_path / "log").unlink()
    assert cli(*call)[0] == 0
    assert (tmp_path / "log").stat().st_size < 0.75 * 1200
    assert_same_saved(tmp_path / "one", tmp_path / "batch")
    status, _, said = cli(*call)
    assert (status, "--overwrite" in said) == (2, True)


def test_a_dask_cluster_that_loses_a_worker_gives_what_one_run_gives(cli, tmp_path, cube):
    graph, *settings = trap_in(tmp_path)
    assert cli("run", graph, cube, *settings, "--save", tmp_path / "one")[0] == 0
    (tmp_path / "trap").touch()
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        address = f"--scheduler={cluster.scheduler_address}"
        status, _, said = cli("batch", graph, cube, *settings, "--save", tmp_path / "dask", address)
    assert (status, (tmp_path / "trap").exists()) == (0, False), said
    assert_same_saved(tmp_path / "one", tmp_path / "dask")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (["events", "sim"], "takes recordings"),
        (["events"], "at least one"),
        (["events", "missing.raw"], "does not exist"),
        (["spad-counts", "CUBE"], "rate_hz"),
        (["spad-counts", "CUBE", "--workers=0"], "--workers"),
        (["spad-counts", "CUBE", "CUBE"], "same name"),
    ],
)
def test_a_bad_call_is_refused_and_writes_nothing(cli, tmp_path, cube, call, words):
    call = [cube if each == "CUBE" else each for each in call]
    status, _, said = cli("batch", *call, "--save", tmp_path / "out")
    assert (status, words in said, Path(tmp_path / "out").exists()) == (2, True, False)
