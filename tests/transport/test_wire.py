import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from streamer import Message
from streamer.transport import wire


class Sample(Message):
    values: np.ndarray
    label: str
    gain: float = 1.0


def frames_of(**changes):
    frames = wire.encode(Sample(np.arange(6, dtype="f4").reshape(2, 3), "a", t_ns=5, host_ns=6), 7)
    return [msgpack.packb(msgpack.unpackb(frames[0]) | changes), *frames[1:]]


def test_the_header_is_as_documented():
    assert msgpack.unpackb(frames_of()[0]) == {
        "v": 1,
        "type": "Sample",
        "seq": 7,
        "t_ns": 5,
        "host_ns": 6,
        "arrays": [{"name": "values", "dtype": "<f4", "shape": [2, 3]}],
        "meta": {"gap": False, "label": "a", "gain": 1.0},
    }


DTYPES = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes()


@given(arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0)))
def test_any_layout_and_byte_order_survives(array):
    frames = wire.encode(Sample(array.T, "x", np.float32(0.5), gap=True), 3)
    seq, message = wire.decode(frames)
    assert (seq, type(message), message.gain, message.gap) == (3, Sample, 0.5, True)
    assert message.values.dtype.str[0] in "<|"
    assert message.values.shape == array.T.shape
    np.testing.assert_array_equal(message.values, array.T)


def test_an_unknown_type_keeps_its_name_and_fields():
    message = wire.decode(frames_of(type="Theirs")).message
    assert (message.type_name, message.label, message.values.shape) == ("Theirs", "a", (2, 3))
    assert wire.encode(message, 7)[0] == frames_of(type="Theirs")[0]


@pytest.mark.parametrize("field", [{0: 1}, [np.zeros(2)], b"bytes", 1j])
def test_a_field_that_would_not_read_back_is_refused(field):
    with pytest.raises(TypeError, match="cannot hold"):
        wire.encode(Sample(np.zeros(1), field), 0)


def described(dtype="<f4", shape=(2, 3), name="values"):
    return frames_of(arrays=[{"name": name, "dtype": dtype, "shape": shape}])


@pytest.mark.parametrize(
    "frames",
    [
        [],
        [b"\xc1"],
        [msgpack.packb([1])],
        frames_of()[:1],
        frames_of(v=2),
        frames_of(t_ns=2**63),
        frames_of(meta={"label": b"bytes"}),
        frames_of(seq="7"),
        frames_of(meta={"replace": 1}),
        frames_of(meta={"gap": "yes"}),
        frames_of(arrays=[3]),
        described(dtype="|O"),
        described(dtype="<f3"),
        described(shape=[-1]),
        described(shape=[2**40, 2**40]),
        described(name="label"),
    ],
)
def test_a_malformed_message_is_refused(frames):
    with pytest.raises(wire.MalformedError):
        wire.decode(frames)


@given(st.data())
def test_a_damaged_header_never_raises_anything_else(data):
    header, payload = frames_of()
    damaged = bytearray(header)
    for _ in range(data.draw(st.integers(1, 3))):
        damaged[data.draw(st.integers(0, len(header) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(wire.MalformedError):
        assert (
            sum(each.nbytes for each in wire.decode([damaged, payload]).message.arrays().values())
            == 24
        )
