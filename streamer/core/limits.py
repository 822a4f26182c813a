"""The largest of each thing, set well above real use. docs/deployment.md lists them."""

from streamer.core.errors import UsageError

IMAGE_PIXELS = 2**26
SENSOR_PIXELS = 2**24
"""Of a single-photon or iToF sensor, whose nodes keep many planes of that size."""
MESSAGE_BYTES = 2**30
HEADER_BYTES = 2**20
GRAPH_NODES = 1000
GRAPH_FILE_BYTES = 2**20
WINDOW_BYTES = 2**32


def check_limit(amount: int, most: int, what: str) -> None:
    """`what` has {} for the amount, as in "A window of {} bytes"."""
    if amount > most:
        raise UsageError(f"{what.format(f'{amount:,}')} is past the limit of {most:,}.")
