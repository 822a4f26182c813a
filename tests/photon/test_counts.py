import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamer
from streamer.photon import PhotonFrames, flux_of, sum_frames
from streamer.photon.bad_pixels import Repair, outliers
from streamer.photon.counting import SumBlocks


@given(st.integers(0, 600), st.integers(1, 70), st.integers(1, 70), st.floats(0, 1))
def test_packed_sums_match_numpy(planes, rows, columns, density):
    bits = np.random.default_rng(planes).random((planes, rows, 8 * columns), np.float32) < density
    total = sum_frames(np.packbits(bits, axis=2))
    np.testing.assert_array_equal(total, bits.sum(axis=0))
    assert total.dtype == (np.uint8 if planes < 256 else np.uint16)


@given(st.lists(st.integers(1, 99), unique=True), st.integers(1, 40), st.integers(0, 50))
def test_blocks_do_not_depend_on_chunks_and_align_to_the_frame_number(cuts, block, first):
    bits = np.random.default_rng(0).integers(0, 2, (100, 3, 8), np.uint8)
    node = SumBlocks(block=block)
    node.open()
    found = []
    for start, part in zip([0, *sorted(cuts)], np.split(bits, sorted(cuts)), strict=True):
        found += node.process(
            PhotonFrames.at(first + start, np.packbits(part, axis=2), "packed", 1e3)
        )
    starts = range(-first % block, 101 - block, block)
    assert [each.counts.tolist() for each in found] == [
        bits[s : s + block].sum(axis=0).tolist() for s in starts
    ]
    assert [each.t_ns for each in found] == [
        (2 * (first + s) + block - 1) * 500_000 for s in starts
    ]


def counts_of(tmp_path, bits, **parameters):
    np.save(tmp_path / "cube.npy", bits)
    settings = {"input.rate_hz": 10_000} | {f"counts.{k}": v for k, v in parameters.items()}
    return list(streamer.stream(streamer.load("spad-counts", tmp_path / "cube.npy", set=settings)))


def test_the_default_block_is_a_millisecond(tmp_path):
    assert [each.block for each in counts_of(tmp_path, np.ones((25, 3, 5), bool))] == [10, 10]


def test_too_few_planes_for_a_block_is_an_error(tmp_path):
    with pytest.raises(streamer.UsageError, match="9 frames fill no block of 10"):
        counts_of(tmp_path, np.ones((9, 3, 5), bool))


@pytest.mark.parametrize("crop", [False, True])
def test_a_real_mask_of_the_live_area_is_put_in_its_place(tmp_path, data, crop):
    path = data("photon/bad_pixels.npy")
    bits = np.zeros((10, 256, 512), bool)
    bits[:, 2:, :496] = np.load(path)
    (found,) = counts_of(tmp_path, bits, bad_pixels=path, crop=crop)
    assert found.counts.shape == ((254, 496) if crop else (256, 512))
    assert not found.counts.any()


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        (np.eye(4, dtype=bool), "mask is 4×4, and the frames are 3×5"),
        (np.full((3, 5), 7), "true where"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(tmp_path, mask, complaint):
    np.save(tmp_path / "mask.npy", mask)
    with pytest.raises(streamer.UsageError, match=complaint):
        counts_of(tmp_path, np.ones((10, 3, 5), bool), bad_pixels=tmp_path / "mask.npy")


def test_repair_does_not_darken_dim_pixels():
    random = np.random.default_rng(0)
    mask, images = random.random((50, 50)) < 0.1, random.poisson(0.2, (400, 50, 50)).astype("u1")
    images[:, mask] = 99
    repair = Repair(mask)
    for turn, image in enumerate(images):
        repair.apply(image, turn)
    assert images[:, mask].mean() == pytest.approx(0.2, rel=0.03)


def test_lone_pixels_are_outliers_and_edges_and_lines_are_not():
    light = np.full((40, 40), 50.0)
    light[:, 20:], light[:, 14:16] = 400, 900
    light[5, 5], light[9, 9:11], light[5, 30] = 200, 200, 0
    found = outliers(np.random.default_rng(0).poisson(light).astype(np.float32))
    assert np.argwhere(found).tolist() == [[5, 5], [5, 30], [9, 9], [9, 10]]


def test_flux_undoes_saturation_and_stays_finite():
    counts = np.random.default_rng(0).binomial(5000, 1 - np.exp(-2.0), 1000)
    assert flux_of(counts, 5000).mean() == pytest.approx(2.0, rel=0.005)
    assert flux_of(np.array([0, 32]), 32).tolist() == [0, pytest.approx(np.log(64))]
