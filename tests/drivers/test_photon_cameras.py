"""The cameras' drivers, against stand-ins that follow their published protocols."""

import contextlib
import itertools
import socket
import sys
import threading
import types
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import streamer
from helpers import PATIENCE_S, saved
from streamer.core.errors import RunError
from streamer.photon.block_sums import sum_frames
from streamer.photon.input import PhotonInput, PhotonPorts
from streamer_drivers.photon import camera_clock
from streamer_drivers.photon.swissspad2_profile import BUNDLED


@contextlib.contextmanager
def camera(source, **parameters):
    node = PhotonInput(source=source, **parameters)
    node.open()
    try:
        yield node
    finally:
        node.close()


def chunks_of(node):
    return (each.frames for each in node.read() if isinstance(each, PhotonPorts))


def take(node, frames, into=None):
    chunks = [] if into is None else into
    for chunk in chunks_of(node):
        chunks.append(chunk)
        if chunk.index + len(chunk.frames) >= frames:
            break
    return chunks


def joined(chunks):
    return np.concatenate([each.frames for each in chunks])


def noise(shape, most=255, seed=0):
    return np.random.default_rng(seed).integers(0, most + 1, shape).astype(np.min_scalar_type(most))


@contextlib.contextmanager
def spad512(*replies, greeting=b"SPAD512S command server\n", hang_up=False):
    """Serves one client. A reply is pieces of bytes, and events to wait for between them."""
    commands = []

    def send(client, pieces):
        for piece in [pieces] if isinstance(pieces, bytes) else pieces:
            client.sendall(piece) if isinstance(piece, bytes) else piece.wait(PATIENCE_S)

    def serve():
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            client.settimeout(PATIENCE_S)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            send(client, greeting)
            for reply in replies:
                commands.append(client.recv(200).decode())
                send(client, reply)
            while not hang_up and client.recv(200):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_S)
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"spad512://127.0.0.1:{listener.getsockname()[1]}", commands
        finally:
            thread.join()


QUICK = {"settle_s": 0.02, "frames_per_command": 4, "rate_hz": 400}
PLANES = noise((8, 512, 64))


def test_a_spad512_is_asked_again_and_each_seam_is_a_gap():
    replies = [half.tobytes() + b"DONE" for half in np.split(PLANES, 2)]
    with (
        spad512(*replies) as (address, commands),
        camera(address, exposure_us=12.5, **QUICK) as node,
    ):
        chunks = take(node, 8)
    assert commands == ["I,1,12.5,4,0,1,0,1,512"] * 2
    assert np.array_equal(joined(chunks), PLANES)
    assert [(each.index, each.gap) for each in chunks] == [(n, n == 4) for n in (0, 2, 4, 6)]
    assert (node.live, node.counts["gaps"]) == (True, 1)
    assert 0 < node.counts["duty_cycle_percent"] <= 100


def test_a_pause_moves_time_on_and_lowers_the_duty_cycle(monkeypatch):
    starts_ns = iter([5 * 10**9, 5 * 10**9 + 40 * 10**6])
    monkeypatch.setattr(
        camera_clock, "time", types.SimpleNamespace(monotonic_ns=starts_ns.__next__)
    )
    counts, times_ns = Counter(), []
    clock = camera_clock.CameraClock("spad512", 800, 1, counts)
    for _ in range(2):
        clock.start_run()
        times_ns.append(clock.stamped(PLANES).t_ns)
    assert times_ns == [0, 40 * 10**6]
    assert counts == {"gaps": 1, "milliseconds_in_gaps": 30, "duty_cycle_percent": 40}


@pytest.mark.parametrize(
    ("parameters", "command", "most"),
    [
        ({"bits": 4}, "I,4,300,", 15),
        ({"bits": 8, "exposure_us": 2550}, "I,8,2.55,", 255),
        ({"bits": 9}, "I,9,10.22,", 511),
        ({"bits": 6, "pile_up": True}, "I,6,1.26,", 65535),
    ],
)
def test_deeper_frames_come_as_numbers(parameters, command, most):
    frames = noise((2, 512, 512), most)
    with (
        spad512(frames.tobytes() + b"DONE") as (address, commands),
        camera(address, settle_s=0.02, frames_per_command=2, **parameters) as node,
    ):
        chunks = take(node, 2)
    assert commands[0].startswith(command)
    assert np.array_equal(joined(chunks), frames)
    assert (chunks[0].layout, chunks[0].planes_per_frame) == ("unpacked", most)


def test_short_reads_and_pixels_that_spell_words_change_nothing():
    frame = 512 * 64
    data = bytearray(PLANES[:4].tobytes())
    words = {
        4: b"DONE",
        frame: b"DONE",
        2 * frame: b"ERROR",
        3 * frame: b"DONE",
        4 * frame: b"ERROR",
    }
    for end, word in words.items():
        data[end - len(word) : end] = word
    reply = bytes(data) + b"DONE"
    cuts = sorted({0, 1, *words, *range(7, len(reply), 997), len(reply) - 2, len(reply)})
    pieces = [reply[start:stop] for start, stop in itertools.pairwise(cuts)]
    with spad512(pieces) as (address, _), camera(address, **QUICK | {"settle_s": 0.5}) as node:
        assert joined(take(node, 4)).tobytes() == data


def test_no_command_is_sent_until_the_calibration_ends():
    finish = threading.Event()
    greeting = [
        b"SPAD512S\nThe breakdown calibration process has started.\n",
        finish,
        b"The breakdown is around 23.4 V\n",
    ]
    with (
        spad512(PLANES[:4].tobytes() + b"DONE", greeting=greeting) as (address, _),
        camera(address, **QUICK) as node,
    ):
        results = node.read()
        assert [next(results) for _ in range(8)] == [None] * 8
        finish.set()
        first = next(each.frames for each in results if isinstance(each, PhotonPorts))
    assert np.array_equal(first.frames, PLANES[:2])


@pytest.mark.parametrize(
    ("reply", "hang_up", "whole", "complaint"),
    [
        (b"Invalid time. ERROR", False, 0, "answered: Invalid time. ERROR"),
        (PLANES[:3].tobytes() + b"Overrun\nERROR\n", False, 3, "answered: Overrun ERROR"),
        (PLANES[:2].tobytes()[:-2] + b"ERROR", False, 1, "ERROR"),
        (PLANES[:4].tobytes() + b"Overrun ERROR", True, 4, "answered: Overrun ERROR"),
        (PLANES[:4].tobytes()[:-9], True, 3, "closed the connection"),
        (PLANES[:1].tobytes(), False, 1, "stopped sending"),
        (PLANES[:1].tobytes() + b"DONE", False, 1, "less than was asked for"),
        (PLANES.tobytes() + b"DONE", False, 2, "more than was asked for"),
    ],
    ids=["refusal", "overrun", "error over a frame's end", "late", "lost", "mute", "less", "more"],
)
def test_a_reply_that_goes_wrong_gives_its_whole_frames_and_the_cause(
    reply, hang_up, whole, complaint
):
    chunks = []
    parameters = QUICK | {"settle_s": 0.1, "timeout_s": 1}
    with (
        spad512(reply, hang_up=hang_up) as (address, _),
        camera(address, **parameters) as node,
        pytest.raises(RunError, match=complaint),
    ):
        take(node, 99, chunks)
    assert b"".join(each.frames.tobytes() for each in chunks) == PLANES[:whole].tobytes()


def test_the_command_turns_a_spad512s_frames_and_fails_when_it_is_lost(cli, tmp_path):
    settings = [f"--set=input.{name}={value}" for name, value in QUICK.items()]
    line = (*settings, "--set=counts.block=4", "--overwrite", "--save", tmp_path)
    with spad512(*[PLANES[:4].tobytes() + b"DONE"] * 2) as (address, _):
        assert cli("run", "spad-counts", address, *line, "--duration", 0.01)[0] == 0
    expected = np.rot90(np.unpackbits(PLANES[:4], axis=2).sum(axis=0))
    assert np.array_equal(saved(tmp_path / "counts")[0]["counts"], expected)
    with spad512(b"", hang_up=True) as (address, _):
        status, _, errors = cli("run", "spad-counts", address, *line)
    assert (status, "closed the connection" in errors) == (1, True)


@pytest.mark.parametrize(
    ("suffix", "parameters", "complaint"),
    [
        ("", {}, "Cannot reach a SPAD512"),
        ("x", {}, "is not spad512://HOST:PORT"),
        ("", {"bits": 5}, "'bits' cannot be 5"),
        ("", {"exposure_us": 2}, "input.rate_hz"),
        ("", {"exposure_us": 200, "rate_hz": 10_000}, "do not fit"),
    ],
)
def test_a_bad_call_of_a_spad512_is_refused(suffix, parameters, complaint):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"spad512://127.0.0.1:{deaf.getsockname()[1]}{suffix}"
        with pytest.raises(streamer.UsageError, match=complaint):
            PhotonInput(source=address, **parameters).open()


class Board:
    """FrontPanel's device. Each read gives the next of `reads`: bytes, or an error code."""

    def __init__(self):
        self.calls, self.reads, self.codes, self.flags = [], [], {}, []

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append((name, *arguments))
            return self.codes.get(name, 0)

        return call

    def GetWireOutValue(self, address):
        return self.flags.pop(0) if address == 0x21 else 0

    def ReadFromBlockPipeOut(self, address, block_bytes, buffer):
        assert (type(buffer), len(buffer) % block_bytes) == (bytearray, 0)
        self.calls.append(("Read", address, block_bytes, len(buffer)))
        data = self.reads.pop(0) if self.reads else -2
        if isinstance(data, int):
            return data
        buffer[: len(data)] = data
        return len(data)


@pytest.fixture
def board(monkeypatch):
    board = Board()
    monkeypatch.setitem(sys.modules, "ok", types.SimpleNamespace(okCFrontPanel=lambda: board))
    return board


def raw(image):
    """True column 4 j + b is raw column 128 b + j."""
    return image[:, [4 * j + b for b in range(4) for j in range(128)]].tobytes()


def profile(folder, *changes):
    text = BUNDLED.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "lab.toml").write_text(text, encoding="utf-8-sig")
    return folder / "lab.toml"


IMAGES = noise((4, 256, 512))


def test_a_swissspad2_is_set_up_in_order_and_its_columns_are_sorted(board, tmp_path):
    (tmp_path / "camera.bit").write_bytes(b"firmware")
    path = profile(tmp_path, ("# bit_file", "bit_file"))
    board.reads = [raw(IMAGES[0])]
    with camera("swissspad2://Ab12", rate_hz=200, profile=path) as node:
        assert not any(name == "ActivateTriggerIn" for name, *_ in board.calls)
        (chunk,) = take(node, 1)
    assert np.array_equal(chunk.frames, IMAGES[:1])
    assert (chunk.planes_per_frame, chunk.gap) == (255, False)
    wire_ins = {0: 0, 1: 0, 0x10: 256, 0x11: 25, 0x12: 0, 0x13: 16384, 0x14: 200_000}
    assert board.calls == [
        ("OpenBySerial", "Ab12"),
        ("ConfigureFPGA", str(tmp_path / "camera.bit")),
        ("SetTimeout", 250),
        *(("SetWireInValue", *each) for each in wire_ins.items()),
        ("UpdateWireIns",),
        ("ActivateTriggerIn", 0x40, 0),
        ("ActivateTriggerIn", 0x40, 1),
        ("Read", 0xA0, 16384, 131072),
        ("Close",),
    ]


def test_a_timeout_or_a_short_read_is_a_counted_gap_and_a_restart(board):
    first, second, third, fourth = map(raw, IMAGES)
    board.reads = [first, -2, -2, second, third, third[:16384], fourth]
    with camera("swissspad2://", rate_hz=200) as node:
        chunks = take(node, 4)
    assert np.array_equal(joined(chunks), IMAGES)
    assert [each.gap for each in chunks] == [False, True, False, True]
    assert node.counts.items() >= {"gaps": 2, "timeouts": 2, "failed_reads": 1}.items()
    assert board.calls.count(("ActivateTriggerIn", 0x40, 0)) == 4


def test_shifted_data_is_noticed_by_its_hot_pixels_and_bright_light_is_not(board):
    frames = noise((12, 256, 512), 40)
    frames[:, noise((256, 512), 99, seed=1) == 0] = 250
    frames[9] = 255
    board.reads = [raw(frame) for frame in frames]
    board.reads.insert(11, board.reads[10][16384:] + board.reads[11][:16384])
    with camera("swissspad2://", rate_hz=200) as node:
        chunks = take(node, 12)
    assert np.array_equal(joined(chunks), frames)
    assert ([each.index for each in chunks if each.gap], node.counts["overruns"]) == ([11], 1)


def test_a_profile_describes_a_labs_one_bit_firmware(board, tmp_path):
    path = profile(
        tmp_path,
        ('"unpacked"', '"swissspad2-half"'),
        ("bits = 8", "bits = 1"),
        ("column_banks = 4", ""),
        ("frames_per_read = 1", "frames_per_read = 8"),
        ("# rate_hz = 195.0", "rate_hz = 96800"),
        ("# overrun_flag = [0x20, 0]", "overrun_flag = [0x21, 2]"),
    )
    planes = noise((8, 256, 512), 1)
    data = np.packbits(planes, axis=2, bitorder="little").tobytes()
    board.reads, board.flags = [data, bytes(len(data)), data], [0b011, 0b100, 0]
    with camera("swissspad2://", profile=path) as node:
        chunks = take(node, 16)
    assert [(each.rate_hz, each.gap) for each in chunks] == [(96800, False), (96800, True)]
    assert np.array_equal(sum_frames(chunks[1].frames, chunks[1].layout), planes.sum(axis=0))


@pytest.mark.parametrize(("code", "complaint"), [(-8, "no longer answers"), (-2, "in 21 tries")])
def test_a_swissspad2_that_is_lost_can_end_the_run_and_is_closed(
    cli, board, tmp_path, code, complaint
):
    board.reads = [raw(IMAGES[0]), code]
    line = ("run", "spad-counts", "swissspad2://", "--set", "input.rate_hz=200")
    status, _, errors = cli(*line, "--set=input.reconnect=false", "--save", tmp_path)
    assert (status, complaint in errors, board.calls[-1]) == (1, True, ("Close",))


def test_a_swissspad2_that_comes_back_is_set_up_again(board):
    board.reads = [raw(IMAGES[0]), -8, raw(IMAGES[1])]
    graph = streamer.load("spad-counts", "swissspad2://", set={"input.rate_hz": 200})
    first, second = itertools.islice(streamer.stream(graph, "input.frames"), 2)
    assert (first.gap, second.gap, second.t_ns > first.t_ns) == (False, True, True)
    assert [call[0] for call in board.calls].count("OpenBySerial") == 2


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("version = 1", "version = 2", "version = 1"),
        ("version = 1", "version =", "TOML"),
        ("0x11 = 25", "0x31 = 25", "wire_ins.0x31"),
        ("0x11 = 25", "0x11 = -1", "wire_ins.0x11"),
        ("timeout_ms", "timeout", "pipe.timeout"),
        ("block_bytes = 16384", "block_bytes = 1000", "no multiple of block_bytes"),
        ('"unpacked"', '"packed"', "needs bits = 1"),
        ("# bit_file", "bit_file", "camera.bit does not exist"),
        ("", "", "input.rate_hz"),
    ],
)
def test_a_bad_profile_is_refused_before_the_board_is_touched(board, tmp_path, old, new, complaint):
    with pytest.raises(streamer.UsageError, match=complaint):
        PhotonInput(source="swissspad2://", profile=profile(tmp_path, (old, new))).open()
    assert not board.calls


@pytest.mark.parametrize(
    ("call", "complaint"), [("OpenBySerial", "cannot open any"), ("ConfigureFPGA", "did not take")]
)
def test_a_board_that_does_not_start_is_refused(board, call, complaint):
    board.codes[call] = -1
    with pytest.raises(streamer.UsageError, match=complaint):
        PhotonInput(source="swissspad2://", rate_hz=200, bit_file=Path(__file__)).open()
    assert (board.calls[-1] == ("Close",)) == (call == "ConfigureFPGA")


@pytest.mark.parametrize("module", [None, types.SimpleNamespace()])
def test_without_frontpanel_the_message_says_where_to_get_it(cli, monkeypatch, tmp_path, module):
    monkeypatch.setitem(sys.modules, "ok", module)
    status, _, errors = cli("run", "spad-counts", "swissspad2://", "--save", tmp_path)
    assert (status, "FrontPanel SDK" in errors) == (2, True)
