import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamer import Ring


@given(st.integers(1, 9), st.lists(st.integers(0, 99) | st.none(), max_size=40))
def test_a_window_is_the_last_pushes_without_a_copy(length, pushes):
    ring, expected = Ring(length, (2,), np.int64), []
    for value in pushes:
        if value is None:
            ring.clear()
            expected.clear()
            continue
        ring.push(np.array([value, -value]))
        expected.append([value, -value])
        window = ring.window()
        assert window.tolist() == expected[-length:]
        assert window.flags.c_contiguous
        assert not window.flags.writeable
        assert ring.holds(window)
