import http.client
import json
import re
import signal
from urllib.parse import urlsplit

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import streamer
from browser import address_of, chromium
from helpers import PATIENCE_S, command
from streamer.tof import Depth
from streamer.view.pictures import Painter

MARKUP = "<img src=x onerror=\"document.title='hacked'\">"


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def text_of(browser, selector, pattern):
    """The match, once the page has it."""
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent).join(' ')"
    wait = WebDriverWait(browser, PATIENCE_S, 0.05)
    return wait.until(lambda _: re.search(pattern, browser.execute_script(script, selector)))


def hover_middle(browser):
    ActionChains(browser).move_to_element(browser.find_element("css selector", "canvas")).perform()


def test_the_page_shows_depth_its_value_and_the_graph_and_changes_parameters(browser):
    with command("run", "kinect-depth", "--set", "input.motion=0", "--view") as run:
        browser.get(address_of(run))
        text_of(browser, ".scale", r"\d m.*\d m")
        text_of(browser, "#graph", r"input.*\d+/s.*depth\d+/s, [\d.]+ ms0 dropped")
        hover_middle(browser)
        assert 3.9 < float(text_of(browser, "output", r"depth ([\d.]+)  confidence")[1]) < 4.1
        limit = browser.find_element("name", "depth.max_m")
        limit.send_keys(Keys.CONTROL, "a", Keys.NULL, "-1", Keys.ENTER)
        text_of(browser, "small", "'max_m' cannot be '-1'")
        limit.send_keys(Keys.CONTROL, "a", Keys.NULL, "3", Keys.ENTER)
        text_of(browser, "output", "depth nan")
        Select(browser.find_element("name", "depth.method")).select_by_visible_text("standard")
        text_of(browser, "output", r"depth nan  confidence 0 ")
        names = browser.execute_script("return performance.getEntries().map(e => e.name)")
        assert {urlsplit(each).hostname for each in names if "//" in each} == {"127.0.0.1"}
        run.send_signal(signal.SIGINT)
        assert run.wait(PATIENCE_S) == 0
    text_of(browser, "#state", "has ended")


def test_a_remote_rigs_text_stays_text(browser, endpoint):
    import msgpack
    import zmq

    header = {"v": 1, "type": MARKUP, "seq": 0, "t_ns": 0, "host_ns": 0, "arrays": []}
    frames = [MARKUP.encode(), msgpack.packb(header | {"meta": {"note": MARKUP}})]
    with (
        zmq.Context() as context,
        context.socket(zmq.XPUB) as socket,
        command("view", endpoint) as run,
    ):
        socket.bind(endpoint)
        browser.get(address_of(run))
        assert socket.poll(1000 * PATIENCE_S)
        socket.recv()
        socket.send_multipart(frames)
        for selector in ("figure b", ".about", "pre", "#graph"):
            text_of(browser, selector, re.escape(MARKUP))
    assert (browser.title, browser.find_elements("tag name", "img")) == ("streamer", [])


def test_a_wrong_token_origin_or_request_changes_nothing_and_the_run_goes_on():
    with command("run", "kinect-depth", "--view") as run:
        address = urlsplit(address_of(run))
        socket_url = f"ws://{address.netloc}/socket"
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket_url, origin="http://elsewhere.example", proxy=None).close()
        page = http.client.HTTPConnection(address.netloc)
        for path, host, status in [
            ("/", "elsewhere.example:80", 403),
            ("/../server.py", None, 404),
        ]:
            page.request("GET", path, headers={"Host": host or address.netloc})
            assert page.getresponse().status == status
            page.close()
        with connect(socket_url, origin=f"http://{address.netloc}", proxy=None) as socket:

            def error_for(request):
                socket.send(request if isinstance(request, str) else json.dumps(request))
                return json.loads(socket.recv(PATIENCE_S))["error"]

            change = {"set": "depth.radius", "value": 3}
            right = change | {"token": address.fragment}
            assert "Wrong token" in error_for(change) in error_for(change | {"token": "é"})
            assert "cannot be 99" in error_for(right | {"value": 99})
            assert "cannot change" in error_for(right | {"set": "input.source"})
            assert "not a request" in error_for("{") in error_for({"probe": "depth", "x": "a"})
            assert error_for(right) == ""
        assert run.poll() is None


def test_a_stalled_tab_costs_the_graph_no_message(tmp_path):
    line = ("run", "kinect-depth", "--view", "--duration", 2, "--stats", tmp_path / "a.json")
    with command(*line) as run:
        url = f"ws://{urlsplit(address_of(run)).netloc}/socket"
        with connect(url, max_queue=1, close_timeout=0, proxy=None) as socket:
            for _ in range(1000):  # It asks, and never reads.
                socket.send('"next"')
            assert run.wait(PATIENCE_S) == 0
    edges = json.loads((tmp_path / "a.json").read_text())["edges"]
    assert [(each["delivered"], each["dropped"]) for each in edges] == [(60, 0)] * 2


@pytest.mark.parametrize(
    ("graph", "output"),
    [
        *(("kinect-fusion", each) for each in ("input.truth", "depth", "cloud", "pose", "mesh")),
        *(("itof-depth", each) for each in ("input.taps", "input.truth", "depth")),
        *(
            ("spad-motion", each)
            for each in ("input.frames", "input.truth", "counts", "edges", "flow")
        ),
        *(("event-sync", e) for e in ("events.events", "events.triggers", "frames", "synced")),
        ("two-kinects", "left_mm"),
        ("event-voxels", "voxels"),
        ("spad-video", "video"),
    ],
)
def test_each_type_of_message_has_a_picture(graph, output):
    *_, message = streamer.stream(streamer.load(graph), output, duration_s=0.11)
    picture = Painter().paint(message)
    assert picture.image.dtype == np.uint8
    assert picture.image.std() > 2
    assert {each.shape[:2] for each in picture.values.values()} <= {picture.image.shape[:2]}


def test_depth_goes_from_blue_to_red_and_flow_around_the_wheel():
    ramp = np.tile(np.linspace(1, 5, 100, dtype=np.float32), (10, 1))
    ramp[0, 50] = np.nan
    picture = Painter().paint(Depth(ramp, ramp, ramp, {}, ""))
    assert (picture.scale["low"], picture.scale["high"]) == pytest.approx((1, 5), abs=0.05)
    assert [picture.image[5, x].argmax() for x in (10, 50, 90)] == [0, 1, 2]
    assert picture.image[0, 50].max() < 30
    flow = np.float32([[[9, 0], [-4.5, 7.8], [-4.5, -7.8]]])
    wheel = Painter().paint(streamer.photon.Flow(flow, flow[..., 0], "")).image
    assert wheel[0].argmax(axis=1).tolist() == [2, 1, 0]
