import itertools
import re

import numpy as np
import pytest

import streamer
from streamer.tof.kinect2.reference import Reference
from streamer.tof.kinect2.scoring import curve, sweep


@pytest.fixture(scope="module")
def hall():
    graph = streamer.load("kinect-depth", set={"input.scene": "hall", "input.motion": 0})
    (truth,) = streamer.stream(graph, "input.truth", duration_s=0.01)
    return list(itertools.islice(streamer.stream(graph, "input.raw"), 60)), truth.depth


def test_the_reference_from_a_still_recording_is_the_true_depth(hall):
    reference = Reference(hall[0][0])
    for raw in hall[0]:
        reference.add(raw)
    errors = np.abs(reference.depth() - hall[1])
    assert (errors < 0.3).mean() > 0.87
    assert (errors > 0.3).mean() < 0.01


def test_the_sweep_finds_more_inliers_within_the_budget_on_other_frames(hall):
    frames, truth = hall
    chosen = sweep(frames[:1], truth, {})
    inliers, outliers = curve(frames[1:3], truth, chosen).at(chosen["min_confidence"])
    assert inliers > curve(frames[1:3], truth, {}).best()[0]
    assert outliers < 0.012


def test_the_report_scores_against_the_authors_truth(cli, data, tmp_path):
    mirrored_mm = np.load(data("kinect2/hall_expected.npz"))["truth_mm"]
    np.ascontiguousarray(mirrored_mm[:, 1:-1].T, "<f4").tofile(truth := tmp_path / "hall_gt.bin")
    out = tmp_path / "r.html"
    assert cli("report", "kinect", data("kinect2/hall"), "--truth", truth, "--out", out)[0] == 0
    inliers, outliers = re.search(
        r"<td>kde</td><td>(.*?)%</td><td>(.*?)%", out.read_text()
    ).groups()
    assert (float(inliers), float(outliers)) == (pytest.approx(74.5, abs=0.5), 0.15)


def test_the_report_refuses_what_gives_no_reference(cli, data, tmp_path):
    for arguments, words in [
        ([data("kinect2/hall")], "The input has 1"),
        (["sim", "--set", "input.motion=3", "--duration", 0.5], "is moving"),
        (["sim", "--truth", data("kinect2/hall/p0.bin")], "not a ground truth"),
    ]:
        status, _, errors = cli("report", "kinect", *arguments, "--out", tmp_path / "r.html")
        assert (status, words in errors) == (2, True), errors
