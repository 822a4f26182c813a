"""Time-of-flight cameras: the Kinect v2, iToF, and the phasor filter and unwrapping of both."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
