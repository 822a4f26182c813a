"""No camera is opened or looked for: each package's way in is replaced, or is a fake producer."""

import itertools
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import dv_processing as dv
import genicam
import neuromorphic_drivers as nd
import numpy as np
import pytest

import streamer
from helpers import assert_same_saved, saved
from streamer.core.errors import RunError
from streamer.events.frames import FrameInput, FramePorts
from streamer.events.input import EventInput
from streamer.events.messages import EventPorts
from streamer_drivers.frames.genicam_pixels import image_of

VIKY = str(Path(genicam.__file__).with_name("viky.cti"))


def take(node, kind, count):
    node.open()
    results = node.read()
    try:
        return list(itertools.islice((each for each in results if isinstance(each, kind)), count))
    finally:
        results.close()
        node.close()


def frames(node, count):
    return [each.frames for each in take(node, FramePorts, count)]


@pytest.mark.parametrize(
    ("node", "extra", "module"),
    [
        (EventInput, "prophesee", "neuromorphic_drivers"),
        (EventInput, "inivation", "dv_processing"),
        (FrameInput, "genicam", "harvesters.core"),
    ],
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, node, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(streamer.UsageError, match=rf"pip install '\.\[{extra}\]'"):
        node(source=f"{extra}://").open()


def evt3(*words):
    return np.array(words, "<u2").tobytes()


def usb(data, overflow_indices=None):
    ring = nd.status.RawRingStatus(
        system_time=0.0,
        backlog=0,
        raw_packets=1,
        clutch_engaged=False,
        overflow_indices=overflow_indices,
        dropped_packets=0,
    )
    return nd.status.RawStatus(system_time=0.0, ring=ring if data else None), data


@pytest.fixture
def evk4(monkeypatch):
    device = mock.MagicMock(nd.prophesee_evk4.PropheseeEvk4DeviceRawOptional)
    device.__enter__.return_value = device
    device.__exit__.return_value = False
    opener = mock.create_autospec(nd.open, return_value=device)
    monkeypatch.setattr(nd, "open", opener)
    return opener


def test_prophesee_gets_its_serial_biases_and_trigger_input(evk4):
    evk4.return_value.__iter__.return_value = [usb(None), usb(evt3(0x8001, 0x6005, 0xA001))]
    node = EventInput(source="prophesee://0042", biases={"diff_on": 20})
    (ports,) = take(node, EventPorts, 1)
    given = evk4.call_args.kwargs
    assert (given["serial"], given["raw"], given["configuration"].biases.diff_on) == (
        "0042",
        True,
        20,
    )
    assert given["configuration"].enable_external_trigger
    assert (ports.triggers.t.tolist(), ports.events.width, node.live) == ([4101], 1280, True)


@pytest.mark.parametrize(
    ("biases", "message"), [({"dif_on": 1}, "Did you mean 'diff_on'"), ({"fo": 10**6}, "range")]
)
def test_prophesee_refuses_a_bad_bias(evk4, biases, message):
    with pytest.raises(streamer.UsageError, match=message):
        EventInput(source="prophesee://", biases=biases).open()


def test_an_overflow_is_a_gap_that_keeps_the_clock_and_replays(evk4, tmp_path):
    before = evt3(0x8FFF, 0x8000, 0x8001, 0x6005, 3, 0x2001, 0xA001)  # The clock has wrapped once.
    evk4.return_value.__iter__.return_value = [
        usb(before + evt3(0x2002), [len(before)]),  # Of unknown time.
        usb(evt3(0x2003, 0x8900, 0x2004, 0x6007, 0x0009, 0x2805)),  # Of unknown row, then whole.
    ]
    take_path = tmp_path / "take.mcap"
    streamer.run(streamer.load("events", "prophesee://"), save=tmp_path / "a", record=take_path)
    found = [
        (each["header"]["meta"]["gap"], *(each[name].tolist() for name in "txy"))
        for each in saved(tmp_path / "a" / "events")
    ]
    assert found == [(False, [2**24 + 4101], [1], [3]), (True, [2**24 + 0x900007], [5], [9])]
    streamer.run(streamer.load("events", take_path), save=tmp_path / "b")
    assert_same_saved(tmp_path / "a", tmp_path / "b")


def inivation(monkeypatch, model):
    camera = mock.Mock(spec_set=model)
    camera.getEventResolution.return_value = (346, 260)
    camera.isFrameStreamAvailable.return_value = model is dv.io.camera.DAVIS
    camera.isRunning.return_value = False
    for read in (camera.getNextEventBatch, camera.getNextTriggerBatch, camera.getNextFrame):
        read.return_value = None
    monkeypatch.setattr(dv.io.camera, "open", mock.Mock(return_value=camera))
    return camera


def store(t_us):
    events = dv.EventStore()
    events.push_back(t_us, 3, 4, True)
    return events


@pytest.mark.parametrize("model", [dv.io.camera.DAVIS, dv.io.camera.DVXplorer])
def test_inivation_waits_for_a_late_trigger(monkeypatch, model):
    camera = inivation(monkeypatch, model)
    late = [dv.Trigger(200, dv.TriggerType.EXTERNAL_SIGNAL_RISING_EDGE)]
    camera.getNextEventBatch.side_effect = [store(100), store(9000), None, store(50_000), None]
    camera.getNextTriggerBatch.side_effect = [None, late, None]
    (ports,) = take(EventInput(source="inivation://A1"), EventPorts, 1)
    assert [each.tolist() for each in ports.events.arrays().values()] == [[100], [3], [4], [1]]
    assert [each.tolist() for each in ports.triggers.arrays().values()] == [[200], [0], [1]]
    dv.io.camera.open.assert_called_once_with("A1")
    camera.setDetectorRunning.assert_called_once_with(True)


def test_an_unplugged_inivation_camera_fails_the_run(monkeypatch):
    inivation(monkeypatch, dv.io.camera.DVXplorerM)
    with pytest.raises(RunError, match="cable"):
        take(EventInput(source="inivation://"), EventPorts, 1)


def test_a_davis_is_opened_once_for_its_events_and_frames(monkeypatch):
    camera = inivation(monkeypatch, dv.io.camera.DAVIS)
    image = np.full((260, 346), 7, np.uint8)
    camera.getNextFrame.return_value = dv.Frame(50, 2000, 0, 0, image, dv.FrameSource.SENSOR)
    events = EventInput(source="inivation://")
    events.open()
    (frame,) = frames(FrameInput(source="inivation://", exposure_us=2000), 1)
    events.close()
    assert (frame.t_ns, frame.exposure_us, frame.on_event_clock) == (50_000, 2000, True)
    assert np.array_equal(frame.image, image)
    camera.setExposureDuration.assert_called_once_with(timedelta(milliseconds=2))
    dv.io.camera.open.assert_called_once_with()


@pytest.mark.parametrize(("pixels", "shape"), [("Mono8", (400, 400)), ("RGBa8", (400, 400, 3))])
def test_genicam_reads_the_fake_producer(pixels, shape):
    node = FrameInput(source="genicam://1", cti=VIKY, features={"PixelFormat": pixels})
    found = frames(node, 3)
    assert [each.image.shape for each in found] == [shape] * 3
    assert found[0].index < found[1].index < found[2].index
    assert found[0].image.any()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"cti": None}, "input.cti=PATH"),
        ({"cti": __file__}, "test_event_cameras.py"),
        ({"source": "genicam://7"}, "finds: 0, 1, 2"),
        ({"features": {"PixelFormt": "Mono8"}}, "Did you mean 'PixelFormat'"),
        ({"features": [{"PixelFormat": "Mono9"}]}, "it takes RGBa8, Mono8"),
        ({"features": {"Width": "wide"}}, "Width to 'wide'"),
    ],
)
def test_genicam_names_what_is_wrong(parameters, message):
    with pytest.raises(streamer.UsageError, match=message):
        FrameInput(**{"source": "genicam://", "cti": VIKY} | parameters).open()


def test_a_bayer_frame_stays_raw_and_loses_its_padding():
    data = np.arange(4000, 4006, dtype=np.uint16)
    image, bayer = image_of(SimpleNamespace(data_format="BayerGR12", data=data, width=2, height=2))
    assert (image.tolist(), bayer) == ([[4000, 4001], [4003, 4004]], "GRBG")


def test_v4l2_gives_rgb_on_the_kernels_clock_until_it_is_unplugged(monkeypatch, caplog):
    capture = mock.Mock(spec_set=cv2.VideoCapture)
    capture.get.side_effect = {cv2.CAP_PROP_POS_MSEC: 12.5, cv2.CAP_PROP_FRAME_WIDTH: 640}.get
    capture.read.side_effect = [(True, np.full((2, 2, 3), (1, 2, 3), np.uint8)), (False, None)]
    monkeypatch.setattr(cv2, "VideoCapture", mock.Mock(return_value=capture))
    (frame,) = frames(FrameInput(source="v4l2:///dev/video3", width=700), 1)
    assert (frame.image[0, 0].tolist(), frame.t_ns) == ([3, 2, 1], 12_500_000)
    cv2.VideoCapture.assert_called_once_with("/dev/video3", cv2.CAP_V4L2)
    assert "does not offer width=700" in caplog.text
    with pytest.raises(RunError, match="cable"):
        frames(FrameInput(source="v4l2:///dev/video3"), 1)
