import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamer
from event_twin import decode
from streamer_drivers.events.evt3_encoder import encode_evt3, key_of
from streamer_drivers.events.rig_setup import Rig
from streamer_drivers.events.sensor_model import Pixels

EVENTS = st.tuples(
    st.integers(4090, 4100), st.integers(2020, 2047), st.integers(0, 1), st.integers(0, 1)
)


@given(st.lists(EVENTS, max_size=200))
def test_encoded_events_decode_to_themselves(events):
    keys = np.sort(np.array([key_of.py_func(*event) for event in events], np.int64))
    data = encode_evt3(keys, np.array([[4095, 3, 1]]), 4000, 4200)
    decoded, triggers = decode("EVT3", data.tobytes())
    assert (sorted(decoded), triggers) == (sorted(events), [(4095, 3, 1)])


@pytest.mark.parametrize("scene", ["discs", "plane", "chessboard"])
def test_events_add_up_to_the_change_in_brightness(scene):
    view = Rig(scene=scene, width=70, height=50, seed=1).view("events")
    pixels = Pixels(view, 0.2, 1)
    before = pixels._now.copy()
    keys = np.concatenate([pixels.step(n * view.step_us) for n in range(100)])
    summed = np.zeros((50, 70))
    np.add.at(summed, (keys >> 12 & 2047, keys & 2047), np.where(keys >> 11 & 1, 0.2, -0.2))
    change = pixels._now - before
    assert np.abs(change).max() > 1
    assert np.abs(summed - change).max() < 0.4


def test_a_still_scene_gives_only_noise_and_pulses():
    graph = streamer.load("events", set={"input.pixels_per_s": 0, "input.noise_hz": 1})
    assert 29_500 < sum(map(len, streamer.stream(graph, duration_s=0.1))) < 32_000
    pulses = list(streamer.stream(graph, "triggers", duration_s=0.09))
    edges_us = np.concatenate([each.t for each in pulses])
    assert edges_us.tolist() == [5000, 7000, 38333, 40333, 71667, 73667]
