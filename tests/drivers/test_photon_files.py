import json
import mmap
import weakref

import cv2
import h5py
import numpy as np
import pytest
import scipy.io

import streamer
from helpers import assert_same_saved, saved
from streamer.photon.block_sums import sum_frames
from streamer.photon.input import PhotonInput, PhotonPorts
from streamer_drivers import mapping, stored_array


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planes(frames, height=24, width=32, share=0.3, seed=0):
    return np.random.default_rng(seed).random((frames, height, width), np.float32) < share


def counted(bits, share=0.3, shape=(12, 24, 32)):
    counts = np.random.default_rng(1).binomial(2**bits - 1, share, shape)
    return counts.astype(np.min_scalar_type(2**bits - 1))


def opened(source, **parameters):
    node = PhotonInput(source=source, **{"rate_hz": 1000} | parameters)
    node.open()
    return node


def chunks_of(node):
    return [each.frames for each in node.read() if isinstance(each, PhotonPorts)]


def images(source, **parameters):
    """Every frame, upright and with one number for each pixel."""
    return np.array(
        [
            sum_frames(frame[np.newaxis], chunk.layout, chunk.planes_per_frame)
            for chunk in chunks_of(opened(source, **parameters))
            for frame in chunk.frames
        ]
    )


def refusal(source, **parameters):
    with pytest.raises(streamer.UsageError) as caught:
        opened(source, **parameters)
    return str(caught.value)


def stored_as(layout, bits):
    """The bytes that a camera writes for upright planes."""
    if layout == "spad512":
        return np.packbits(np.rot90(bits, -1, (1, 2)), axis=2).tobytes()
    if layout == "swissspad2-full":
        halves = [half.reshape(-1, 256, 4, 128) for half in (bits[:, :256], bits[:, :255:-1])]
        bits = np.stack(halves, axis=3).reshape(-1, 256, 1024)
    return np.packbits(bits, axis=2, bitorder="little").tobytes()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", [".npy", ".NPY", ".npz"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["packed", "?", "u1", "i1", ">u2", "i8", "f2", "f4"])
def test_a_cube_needs_no_layout(tmp_path, suffix, order, dtype):
    bits = planes(9, 23, 40 if dtype == "packed" else 37)
    cube = np.packbits(bits, axis=2) if dtype == "packed" else bits.astype(dtype)
    with (tmp_path / f"cube{suffix}").open("wb") as file:
        (np.savez_compressed if suffix == ".npz" else np.save)(file, np.asarray(cube, order=order))
    assert np.array_equal(images(f"cube{suffix}"), bits)


def test_fortran_order_is_gathered_over_several_chunks(monkeypatch):
    monkeypatch.setattr(stored_array, "_GATHERED_BYTES", 2000)
    np.save("cube.npy", np.asfortranarray(planes(9)))
    assert np.array_equal(images("cube.npy"), planes(9))


def lit(where, share=1.0):
    bits = np.zeros((40, 64, 64), bool)
    bits[where] = planes(40, 64, 64, share)[where]
    return bits


PICTURES = {
    "dark": lit(np.s_[:0]),
    "saturated": lit(np.s_[:]),
    "flashing": lit(np.s_[::2]),
    "sparse": lit(np.s_[:], 0.0005),
    "half": lit(np.s_[:], 0.5),
    "bright": lit(np.s_[:], 0.99),
    "first pixel of a byte": lit(np.s_[:, 3, 8]),
    "last pixel of a byte": lit(np.s_[:, 3, 7], 0.5),
    "every eighth column": lit(np.s_[:, :, 7::8]),
    "flickering columns": lit(np.s_[:, :, 2::8], 0.5),
    "a thin bar": lit(np.s_[:, :, 13:16], 0.5),
    "hot pixels": lit(np.s_[:, 5:60:9, 7::16], 0.5) | lit(np.s_[:], 0.001),
    "a ramp": planes(40, 64, 64, np.linspace(0, 0.5, 64)),
}


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("name", PICTURES)
def test_bytes_are_told_from_bits_whatever_the_picture(name, packed):
    bits = PICTURES[name]
    np.save("cube.npy", np.packbits(bits, axis=2) if packed else bits.astype(np.uint8))
    assert np.array_equal(images("cube.npy"), bits)


@pytest.mark.parametrize("share", [0.01, 0.2, 0.5, 0.97])
@pytest.mark.parametrize("bits", [2, 4, 7, 8, 9])
def test_counts_are_never_taken_for_packed_bits(bits, share):
    stack = counted(bits, share, (20, 32, 32))
    np.save("stack.npy", stack)
    assert "--set input.bits=B" in refusal("stack.npy")
    assert np.array_equal(images("stack.npy", bits=bits), stack)


def test_pictures_of_bit_planes_are_read_once_the_depth_is_given():
    np.save("cube.npy", planes(9) * np.uint8(255))
    assert "input.bits=1" in refusal("cube.npy")
    assert np.array_equal(images("cube.npy", bits=1), planes(9))


def test_a_dark_cube_of_no_telling_shape_needs_its_layout():
    np.save("cube.npy", np.zeros((4, 40, 16), np.uint8))
    assert "input.layout=packed" in refusal("cube.npy")
    assert images("cube.npy", layout="packed").shape == (4, 40, 128)
    assert images("cube.npy", layout="unpacked").shape == (4, 40, 16)


def test_a_cameras_layout_does_not_change_a_cube(caplog):
    np.save("cube.npy", np.packbits(planes(2, 256, 512), axis=2))
    assert np.array_equal(images("cube.npy", layout="swissspad2-half"), planes(2, 256, 512))
    assert "is for .bin files" in caplog.text


@pytest.mark.parametrize("name", ["mandrill", "plasma"])
def test_real_cubes_are_read_as_packed(data, name):
    path = data(f"photon/{name}.npz")
    chunks = chunks_of(opened(path))
    with np.load(path) as file:
        assert np.array_equal(np.concatenate([each.frames for each in chunks]), file["cube"])
    assert {each.layout for each in chunks} == {"packed"}


@pytest.mark.parametrize(
    ("array", "parameters", "complaint"),
    [
        (np.ones((4, 4), bool), {}, "(frames, rows, columns)"),
        (np.ones((0, 4, 4), bool), {}, "at least one of each"),
        (np.ones((4, 4, 4), complex), {}, "holds complex128"),
        (np.ones((4, 4, 4), object), {}, "holds object"),
        (np.full((4, 4, 4), 0.5), {}, "not whole numbers"),
        (np.full((4, 4, 4), np.nan), {}, "not whole numbers"),
        (np.full((4, 4, 4), -1), {}, "not whole numbers"),
        (np.full((4, 4, 4), 8, np.uint8), {"bits": 3}, "counts up to 8, and 3 bit(s) cannot"),
        (np.ones((4, 4, 4), bool), {"layout": "packed"}, "cannot be packed"),
        (np.ones((4, 4, 4), np.uint8), {"layout": "packed", "bits": 2}, "single bit planes"),
        (np.ones((4, 4, 4), bool), {"rate_hz": None}, "--set input.rate_hz="),
    ],
)
def test_a_bad_cube_is_refused_with_its_cause(array, parameters, complaint):
    np.save("cube.npy", array)
    assert complaint in refusal("cube.npy", **parameters)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "a.tif", "a.png", "a.bin"])
@pytest.mark.parametrize("contents", [b"", b"not what its name says" * 9])
def test_a_file_of_something_else_touches_no_output(cli, tmp_path, name, contents):
    write(tmp_path / name, contents)
    settings = ("--set", "input.rate_hz=1000", "--set", "input.layout=spad512")
    status, _, errors = cli("run", "spad-counts", name, *settings, "--save", "out")
    assert (status, errors.count("error:"), (tmp_path / "out").exists()) == (2, 1, False)
    assert name in errors


def test_an_archive_gives_the_array_called_cube():
    np.savez("both.npz", other=planes(2), cube=planes(3))
    np.savez("neither.npz", a=planes(2), b=planes(3))
    assert len(images("both.npz")) == 3
    assert "It holds: a, b" in refusal("neither.npz")


def test_a_cube_that_is_cut_short_gives_its_whole_frames(cli, tmp_path):
    np.save("cube.npy", np.packbits(planes(9), axis=2))
    write(tmp_path / "cube.npy", (tmp_path / "cube.npy").read_bytes()[:-5])
    settings = ("--set", "input.rate_hz=1000", "--set", "counts.block=4")
    status, _, errors = cli("run", "spad-counts", "cube.npy", *settings, "--save", "out")
    counts = [each["counts"] for each in saved(tmp_path / "out/counts")]
    assert (status, "8 of 9 frames" in errors) == (0, True)
    assert np.array_equal(counts, planes(8).reshape(2, 4, 24, 32).sum(axis=1))


def test_each_chunk_of_a_large_cube_is_a_map_that_goes_with_it():
    cube = np.random.default_rng(0).integers(0, 256, (1100, 256, 64), np.uint8)
    np.save("cube.npy", cube)
    node = opened("cube.npy")
    for _ in range(2):  # As under --loop.
        chunks = chunks_of(node)
        assert [each.index for each in chunks] == [0, 512, 1024]
        assert np.array_equal(np.concatenate([each.frames for each in chunks]), cube)
    memory = weakref.ref(chunks[0].frames.base.base.obj)
    assert isinstance(memory(), mmap.mmap)
    assert len(memory()) < mapping.CHUNK_BYTES + mmap.ALLOCATIONGRANULARITY
    del chunks[0]
    assert memory() is None


@pytest.mark.parametrize(
    ("layout", "height"), [("swissspad2-half", 256), ("swissspad2-full", 512), ("spad512", 512)]
)
def test_a_cameras_files_come_upright_and_in_order_of_number(tmp_path, layout, height):
    bits = planes(4, height, 512)
    for index, name in enumerate(["9/f9.bin", "9/f10.BIN", "10/f9.bin", "10/f10.bin"]):
        write(tmp_path / "scan" / name, stored_as(layout, bits[index : index + 1]))
    write(tmp_path / "scan/9/._f9.bin", b"macOS")
    assert "input.layout=NAME" in refusal("scan")
    assert np.array_equal(images("scan", layout=layout), bits)
    assert not any(each.gap for each in chunks_of(opened("scan", layout=layout)))


def test_spad512_folders_need_no_layout_and_each_acquisition_follows_a_gap(tmp_path, caplog):
    bits = planes(6, 512, 512)
    write(tmp_path / "scan/acq00000/RAW00000.bin", stored_as("spad512", bits[:2]) + b"DONE")
    write(tmp_path / "scan/acq00000/RAW00001.bin", stored_as("spad512", bits[2:3]))
    write(tmp_path / "scan/acq00004/RAW00000.bin", stored_as("spad512", bits[3:]) + b"DONE")
    assert np.array_equal(images("scan"), bits)
    assert np.array_equal(images("scan/acq00004"), bits[3:])
    chunks = chunks_of(opened("scan"))
    assert [(each.index, each.gap) for each in chunks] == [(0, False), (2, False), (3, True)]
    assert "cut short" not in caplog.text


def test_counts_do_not_depend_on_how_frames_are_split_into_files(tmp_path):
    bits = planes(12, 256, 512)
    settings = {"input.rate_hz": 1000, "input.layout": "swissspad2-half", "counts.block": 4}
    for name, cuts in {"whole": [], "split": [1, 6, 7]}.items():
        for number, run in enumerate(np.split(bits, cuts)):
            write(tmp_path / name / f"{number}.bin", stored_as("swissspad2-half", run))
        streamer.run(streamer.load("spad-counts", name, set=settings), save=f"{name}-out")
    assert_same_saved(tmp_path / "whole-out", tmp_path / "split-out")


@pytest.mark.parametrize(
    ("names", "positions"),
    [
        ("3 4 7", [0, 1, 4]),
        ("0 2", [0, 2]),
        ("1000 2000 3500", [0, 1, 2]),
        ("0/0 0/1 1/3 1/4", [0, 1, 3, 4]),
        ("0/0 0/2 1/0 1/1 1/2", [0, 2, 3, 4, 5]),
        ("0/0 0/1 1/1 2/0", [0, 1, 3, 4]),
        ("0/0 0/1 1/0 2/0 2/1", [0, 1, 2, 4, 5]),
        ("0/0 0/1 1/0 1/1 3/0", [0, 1, 2, 3, 6]),
        ("0/0 1/0 1/1 1/2", [0, 1, 2, 3]),
        ("0/raw 1/raw 3/raw", [0, 1, 3]),
    ],
)
def test_a_missing_file_is_a_gap_that_takes_its_time(tmp_path, caplog, names, positions):
    for name in names.split():
        write(tmp_path / f"scan/{name}.bin", bytes(2 * 256 * 64))
    node = opened("scan", layout="swissspad2-half")
    chunks, missing = chunks_of(node), positions[-1] + 1 - len(positions)
    assert [(each.index, each.t_ns) for each in chunks] == [(2 * n, 2e6 * n) for n in positions]
    assert [each.gap for each in chunks] == [False, *(np.diff(positions) > 1)]
    assert (node.counts["missing_files"], "missing" in caplog.text) == (missing, missing > 0)


def test_only_the_last_file_may_end_inside_a_frame(tmp_path, caplog):
    write(tmp_path / "scan/0.bin", bytes(2 * 256 * 64))
    write(tmp_path / "scan/1.bin", bytes(256 * 64 + 100))
    assert len(images("scan", layout="swissspad2-half")) == 3
    assert "cut short" in caplog.text
    write(tmp_path / "scan/2.bin", bytes(256 * 64))
    assert "1.bin has 16484 bytes" in refusal("scan", layout="swissspad2-half")


def test_two_series_in_a_folder_are_not_shuffled_together(tmp_path):
    for name in ("top0", "top1", "bottom0"):
        write(tmp_path / f"scan/{name}.bin", bytes(256 * 64))
    assert "two series" in refusal("scan", layout="swissspad2-half")


def save_mat(path, bits, version):
    path.parent.mkdir(exist_ok=True)
    if version == "7.3":
        with h5py.File(path, "w", userblock_size=512) as file:
            file["OUTPUT"] = bits.transpose(0, 2, 1).astype(np.uint8)
    else:
        output = bits.transpose(1, 2, 0).astype(float if version == "5" else bool)
        scipy.io.savemat(path, {"OUTPUT": output}, do_compression=version == "7")


@pytest.mark.parametrize("version", ["5", "7", "7.3"])
def test_a_matlab_export_is_read_up_to_a_part_that_is_cut_short(tmp_path, caplog, version):
    bits = planes(12)
    for number, run in enumerate(np.split(bits, 3), 9):
        save_mat(tmp_path / f"scan/part_{number}.mat", run, version)
    (tmp_path / "scan/info.json").write_text(json.dumps({"no_parts": 3}))
    assert np.array_equal(images("scan"), bits)
    assert np.array_equal(images("scan/info.json"), bits)
    assert not caplog.text
    last = tmp_path / "scan/part_11.mat"
    last.write_bytes(last.read_bytes()[:-50])
    assert np.array_equal(images("scan"), bits[:8])
    assert "cut short" in caplog.text
    assert "lists 3 parts" in caplog.text


def test_a_bad_matlab_export_is_refused_with_its_cause(tmp_path):
    save_mat(tmp_path / "scan/part_1.mat", planes(2), "5")
    save_mat(tmp_path / "scan/part_2.mat", planes(2, 8, 8), "5")
    scipy.io.savemat("other.mat", {"frames": np.ones((2, 2, 2))})
    assert "part_2.mat has frames of 8×8" in refusal("scan")
    assert "no variable OUTPUT. It holds: frames" in refusal("other.mat")
    scipy.io.savemat("complex.mat", {"note": "a", "OUTPUT": np.ones((2, 2, 2), complex)})
    assert "OUTPUT is not an array of real numbers" in refusal("complex.mat")


@pytest.mark.parametrize("bits", [3, 8, 9])
@pytest.mark.parametrize("source", ["stack.tif", "png", "tiff"])
def test_images_keep_their_counts(tmp_path, source, bits):
    stack = counted(bits)
    if source == "stack.tif":
        cv2.imwritemulti(source, list(stack))
    else:
        (tmp_path / source).mkdir()
        for number, frame in enumerate(stack):
            cv2.imwrite(f"{source}/frame{number}.{source.upper()}", frame)
    assert "--set input.bits=B" in refusal(source)
    assert np.array_equal(images(source, bits=bits), stack)
    last = chunks_of(opened(source, bits=bits))[-1]
    assert (last.planes_per_frame, last.end_ns) == (2**bits - 1, 12e6)


def test_a_tiff_that_is_cut_short_gives_its_whole_pages(tmp_path, caplog):
    cv2.imwritemulti("stack.tif", list(counted(8)))
    write(tmp_path / "stack.tif", (tmp_path / "stack.tif").read_bytes()[:-300])
    assert np.array_equal(images("stack.tif", bits=8), counted(8)[:11])
    assert "cut short" in caplog.text


def test_a_folder_of_images_may_end_in_a_broken_one_but_not_change_size(tmp_path, caplog):
    for number, frame in enumerate(counted(4)[:3]):
        cv2.imwrite(f"{number}.png", frame)
    write(tmp_path / "2.png", (tmp_path / "2.png").read_bytes()[:100])
    assert np.array_equal(images(tmp_path, bits=4), counted(4)[:2])
    assert "cut short" in caplog.text
    cv2.imwrite("2.png", np.zeros((5, 6), np.uint8))
    assert "2.png has a frame of 5×6" in refusal(tmp_path, bits=4)
    cv2.imwrite("2.png", counted(4)[:3].transpose(1, 2, 0))
    assert "in colour" in refusal(tmp_path, bits=4)
