"""Time-of-flight cameras: the Kinect v2, and phase unwrapping for any frequencies."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
