import json
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import streamer
from helpers import chain, saved
from streamer.transport import hdf5


def test_hdf5_stops_while_there_is_room_and_stays_readable(tmp_path, monkeypatch):
    def usage(path):
        return SimpleNamespace(free=hdf5._SPARE_BYTES + 5 * 2**20 - path.stat().st_size)

    monkeypatch.setattr(hdf5.shutil, "disk_usage", usage)
    with pytest.raises(streamer.RunError, match="no more room"):
        streamer.run(chain(count=1000, size_bytes=2**20), save=tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["out/data"][:4, -1].tolist() == [0, 1, 2, 3]


def test_overwriting_a_folder_leaves_no_stale_messages_and_keeps_other_files(tmp_path):
    streamer.run(chain(count=5), save=tmp_path)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(streamer.UsageError, match="--overwrite"):
        streamer.run(chain(count=2), save=tmp_path)
    assert len(saved(tmp_path / "out")) == 5
    streamer.run(chain(count=2), save=tmp_path, overwrite=True)
    assert [each["header"]["seq"] for each in saved(tmp_path / "out")] == [0, 1]
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_hdf5_stacks_images_and_joins_events(tmp_path):
    streamer.run(chain(count=4, size_bytes=3), save=tmp_path / "counts.H5")
    with h5py.File(tmp_path / "counts.H5") as file:
        assert file["out/data"][:].tolist() == [[index] * 3 for index in range(4)]
        assert file["out/t_ns"][:].tolist() == [0, 1000, 2000, 3000]
        assert json.loads(file["out/header"][2])["meta"]["index"] == 2
    graph = streamer.load("events")
    streamer.run(graph, save=tmp_path / "events.h5", duration_s=0.05)
    packets = list(streamer.stream(graph, duration_s=0.05))
    with h5py.File(tmp_path / "events.h5") as file:
        np.testing.assert_array_equal(file["events/x"], np.concatenate([e.x for e in packets]))
        assert file["events/lengths"][:].tolist() == [len(each) for each in packets]
