"""The USB cameras that the bundled drivers serve, for `streamer devices`."""

from streamer.core.extras import import_extra
from streamer.core.usb import UsbCamera


def _freenect2() -> object:
    from streamer_drivers.kinect2.freenect2 import Library

    return Library()


def _front_panel() -> object:
    from streamer_drivers.photon.swissspad2 import import_front_panel

    return import_front_panel()


def _prophesee() -> object:
    return import_extra("neuromorphic_drivers", "prophesee")


def _inivation() -> object:
    return import_extra("dv_processing", "inivation")


CAMERAS = [
    UsbCamera("Kinect v2", "kinect2", 0x045E, (0x02C4, 0x02D8), _freenect2, needs_usb3=True),
    UsbCamera("Prophesee", "prophesee", 0x04B4, (0x00F4, 0x00F5), _prophesee, needs_usb3=True),
    UsbCamera("SilkyEvCam", "prophesee", 0x31F7, (0x0003, 0x0004), _prophesee, needs_usb3=True),
    UsbCamera("IDS uEye EVS", "prophesee", 0x1409, (0x8E00,), _prophesee, needs_usb3=True),
    UsbCamera("iniVation", "inivation", 0x152A, range(0x8400, 0x8420), _inivation),
    UsbCamera("Opal Kelly", "swissspad2", 0x151F, range(0x10000), _front_panel),
]
