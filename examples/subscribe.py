"""Prints the distance at the middle of each depth image, with no need for streamer.

streamer run kinect-depth &
python subscribe.py tcp://127.0.0.1:5555
"""

import sys

import msgpack
import numpy as np
import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.setsockopt(zmq.RCVHWM, 2)  # So that a slow reader gets fresh frames.
socket.connect(sys.argv[1] if sys.argv[1:] else "tcp://127.0.0.1:5555")
socket.subscribe("depth")
while True:
    topic, packed, *frames = socket.recv_multipart()
    header = msgpack.unpackb(packed)
    if topic != b"depth":  # ZeroMQ also matches longer names.
        continue
    if header["type"] == "end":
        break
    arrays = {
        entry["name"]: np.frombuffer(frame, entry["dtype"]).reshape(entry["shape"])
        for entry, frame in zip(header["arrays"], frames, strict=True)
    }
    height, width = arrays["depth"].shape
    print(header["seq"], f"{arrays['depth'][height // 2, width // 2]:.3f}")
