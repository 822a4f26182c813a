from .kde import unwrap_kde as unwrap_kde
from .kinect2.decoder import KinectDecoder as KinectDecoder
from .kinect2.messages import KinectCalibration as KinectCalibration
from .kinect2.messages import KinectPacket as KinectPacket
from .kinect2.messages import KinectRaw as KinectRaw
from .messages import Depth as Depth
from .messages import DepthTruth as DepthTruth
