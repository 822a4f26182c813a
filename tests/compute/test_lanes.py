import numpy as np
import pytest

from streamer.compute import maths
from streamer.compute.jit import kernel
from streamer.compute.lanes import LANES, load, store


@kernel
def functions(x, y, out):
    for i in range(0, len(x), LANES):
        a, b = load(x, (i,)), load(y, (i,))
        store(out, (0, i), maths.exp(a))
        store(out, (1, i), maths.log(abs(a)))
        store(out, (2, i), maths.angle_turns(a, b))
        store(out, (3, i), maths.cos_turns(a))


@kernel
def doubled(source, target):
    for i in range(0, len(source), LANES):
        store(target, (i,), 2 * load(source, (i,)))


def test_elementary_functions_match_numpy():
    x, y = np.random.default_rng(0).uniform(-20, 20, (2, 100_003)).astype(np.float32)
    out = np.empty((4, len(x)), np.float32)
    functions(x, y, out)
    x, y = x.astype(float), y.astype(float)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=2e-6)
    np.testing.assert_allclose(out[1], np.log(np.abs(x)), atol=1e-6)
    np.testing.assert_allclose(out[2], np.arctan2(y, x) / (2 * np.pi) % 1, atol=2e-7)
    np.testing.assert_allclose(out[3], np.cos(2 * np.pi * x), atol=1.2e-6)


@pytest.mark.parametrize("length", [0, 1, 15, 16, 17, 40])
def test_a_store_stops_at_the_end_of_the_row(length):
    memory = np.full(64, -1, np.int16)
    doubled(np.arange(200, 200 + length).astype(np.uint8), memory[:length])
    assert memory.tolist() == [*range(400, 400 + 2 * length, 2), *[-1] * (64 - length)]
