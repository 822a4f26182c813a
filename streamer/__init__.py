"""Real-time processing of the raw streams of computational cameras.

The layers, each of which imports only from those below it:

    cli, bench      the `streamer` command
    running         `run` and `stream`, which put a graph and its outputs together
    photon, tof, events
                    one package for each sensor family: messages, algorithms and nodes
    transport       the wire format, ZeroMQ, MCAP and saved arrays
    core            messages, nodes, graphs and the runtime
    compute         what kernels are built from

Drivers live in `streamer_drivers`, and bundled graphs in `streamer_graphs`. The public names are
listed in `__init__.pyi`, and each is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
