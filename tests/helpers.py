import contextlib
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import streamer

PATIENCE_S = 60
"""How long a test waits for something that should happen before calling it a hang."""


def needs(present, missing):
    """Skip a test for lack of what is not part of the project. CI insists on it."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)


def chain(*nodes, **counter):
    """A counter, then each (name, uses, parameters) fed by the one before."""
    graph = streamer.Graph()
    last = graph.add("source", "counter", **counter)
    for name, uses, parameters in nodes:
        last = graph.add(name, uses, last, **parameters)
    return graph.topic("out", last)


def saved(folder):
    """Each saved message of a topic as a dict of its arrays and its header, less `host_ns`."""
    messages = []
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            message = dict(file)
        message["header"] = json.loads(str(message["header"]))
        del message["header"]["host_ns"]
        messages.append(message)
    return messages


def assert_same_saved(first, second):
    topics = sorted(path.name for path in first.iterdir())
    assert topics == sorted(path.name for path in second.iterdir())
    for topic in topics:
        ours, theirs = saved(first / topic), saved(second / topic)
        assert len(ours) == len(theirs) > 0
        for a, b in zip(ours, theirs, strict=True):
            assert a.pop("header") == b.pop("header")
            assert {k: v.tobytes() for k, v in a.items()} == {k: v.tobytes() for k, v in b.items()}


@contextlib.contextmanager
def command(*arguments):
    """The real command in another process, which is killed if the test leaves it running."""
    line = [sys.executable, "-m", "streamer", *map(str, arguments)]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def receive(subscriber):
    for _ in range(PATIENCE_S * 10):
        if (received := subscriber.receive(timeout_s=0.1)) or subscriber.finished:
            return received
    raise AssertionError("nothing was published")


def wait_until(condition):
    """For what another process does, which no event tells of."""
    for _ in range(PATIENCE_S * 100):
        if result := condition():
            return result
        time.sleep(0.01)
    raise AssertionError("it never happened")
