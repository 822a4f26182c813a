"""A worker process. Its standard input is a socket, on which each node's own link arrives."""

import logging
import os
import signal
import socket
import sys
import threading

from streamer.workers.host import Host, Logs
from streamer.workers.link import Link
from streamer.workers.segments import Segments

_GRACE_S = 1.0


def main() -> None:
    # The first process decides when to stop, so that what is queued still goes through.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    logs, segments, threads = Logs(), Segments(), []
    logging.basicConfig(handlers=[logs])
    for name in ("streamer", "streamer_drivers"):
        logging.getLogger(name).setLevel(logging.INFO)
    parent = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(parent, 1, 1)[1]:
        host = Host(Link(socket.socket(fileno=descriptors[0]), segments), logs)
        threads.append(threading.Thread(target=host.serve, daemon=True))
        threads[-1].start()
    # The first process is done, or was killed. A node that is stuck is not waited for.
    for thread in threads:
        thread.join(_GRACE_S / len(threads))
    sys.stdout.flush()
    os._exit(0)


main()
