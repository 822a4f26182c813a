"""iniVation's kinds of trigger, as the id and value of an edge."""

import numpy as np

EXTERNAL, EXPOSURE, READOUT, GENERATOR, PULSE, CLOCK_RESET, UNKNOWN = range(7)

# By the number that AEDAT4 and dv-processing give each kind.
_EDGES = np.array(
    [
        (CLOCK_RESET, 1),
        (EXTERNAL, 1),
        (EXTERNAL, 0),
        (PULSE, 1),
        (GENERATOR, 1),
        (GENERATOR, 0),
        (READOUT, 1),
        (READOUT, 0),
        (EXPOSURE, 1),
        (EXPOSURE, 0),
        (UNKNOWN, 1),
    ],
    np.uint8,
)


def edges(t_us: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The time, id and value of each trigger."""
    ids, values = _EDGES[np.minimum(kinds, len(_EDGES) - 1)].T
    return t_us.astype(np.int64), ids, values
