from pathlib import Path

import numpy as np
import pytest

import streamer
from streamer.core.masks import load_mask
from streamer.photon.bad_pixel_survey import Exposure, find_bad_pixels

SHAPE = (96, 128)
_KINDS = np.random.default_rng(0).choice(4, SHAPE, p=[0.94, 0.04, 0.01, 0.01])
HOT, DEAD, WEAK = (kind == _KINDS for kind in (1, 2, 3))


def chance_to_fire(light):
    """Of uneven pixels, behind a lens that leaves the corners a fifth of the light."""
    rng = np.random.default_rng(1)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in SHAPE), indexing="ij")
    gain = (1 - 0.4 * (x**2 + y**2)) * rng.normal(1, 0.03, SHAPE) * np.where(WEAK, 0.15, ~DEAD)
    dark = np.where(HOT, 0.05, 2e-4 * rng.lognormal(0, 0.3, SHAPE)) * ~DEAD
    return -np.expm1(-dark - light * gain)


def exposure(light, planes):
    return Exposure(np.random.default_rng(2).binomial(planes, chance_to_fire(light)), planes)


@pytest.mark.parametrize(("light", "planes"), [(0.7, 2000), (4, 2000), (0.05, 10**6)])
def test_exactly_the_bad_pixels_are_found_behind_a_vignette(light, planes):
    found = find_bad_pixels(exposure(0, planes), exposure(light, planes))
    assert np.array_equal(found.hot, HOT)
    assert np.array_equal(found.weak, DEAD | WEAK)


@pytest.mark.parametrize("planes", [1, 30, 200])
def test_a_short_recording_marks_no_good_pixel(planes):
    assert not (find_bad_pixels(exposure(0, planes)).mask & ~HOT).any()


def test_a_dead_border_is_found_even_in_saturating_light():
    white = np.full(SHAPE, 500)
    white[:2] = white[:, -16:] = 0
    found = find_bad_pixels(Exposure(np.zeros(SHAPE, int), 500), Exposure(white, 500))
    assert np.array_equal(found.mask, white == 0)


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planes = np.random.default_rng(3).random((1000, *SHAPE), np.float32) < chance_to_fire(0)
    np.save("dark.npy", np.packbits(planes, axis=2))
    np.save("white.npy", [exposure(1.5, 1023).counts.astype(np.uint16)])
    np.save("small.npy", np.ones((99, 8, 8), bool))


def test_the_command_writes_the_mask_that_counts_loads(cli, recordings):
    line = ("calibrate", "bad-pixels", "--dark", "dark.npy", "--out", "masks/chip.npy")
    assert cli(*line)[0] == 0
    assert np.array_equal(load_mask(Path("masks/chip.npy")), HOT)
    line += ("--white", "white.npy", "--set", "white.bits=10")
    assert cli(*line)[0] == 2
    status, output, _ = cli(*line, "--overwrite")
    assert (status, f"{HOT.sum()} hot, and {(DEAD | WEAK).sum()} dead" in output) == (0, True)
    settings = {"input.rate_hz": 1, "counts.block": 1000, "counts.bad_pixels": "masks/chip.npy"}
    (block,) = streamer.stream(streamer.load("spad-counts", "dark.npy", set=settings))
    assert block.counts.max() < 10


def test_planes_limits_what_is_read(cli, recordings):
    line = ("calibrate", "bad-pixels", "--dark", "dark.npy", "--out", "mask.npy", "--planes", 700)
    assert "Summed 700 bit planes" in cli(*line)[2]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--dark nowhere.npy", "does not exist"),
        ("--dark white.npy --set input.bits=10", "is not dark"),
        ("--dark dark.npy --white dark.npy", "Record more light"),
        ("--dark dark.npy --white small.npy", "of one size"),
        ("--dark dark.npy --set drak.bits=1", "Did you mean 'dark'"),
        ("--dark dark.npy --hot-ratio nan", "hot ratio"),
        ("--dark dark.npy --planes 0", "--planes"),
        ("--dark swissspad2:// --white swissspad2://", "at once"),
        ("--white white.npy", "--dark"),
    ],
)
def test_a_bad_call_writes_nothing(cli, recordings, arguments, complaint):
    status, _, errors = cli("calibrate", "bad-pixels", "--out", "mask.npy", *arguments.split())
    assert (status, complaint in errors, Path("mask.npy").exists()) == (2, True, False)


def test_a_recording_is_never_overwritten(cli, recordings):
    line = ("calibrate", "bad-pixels", "--dark", "dark.npy", "--out", "dark.npy", "--overwrite")
    assert (cli(*line)[0], np.load("dark.npy").ndim) == (2, 3)
