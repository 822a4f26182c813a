from .block_sums import sum_frames as sum_frames
from .flux import flux_of as flux_of
from .messages import Counts as Counts
from .messages import Edges as Edges
from .messages import Flow as Flow
from .messages import PhotonFrames as PhotonFrames
from .messages import PhotonTruth as PhotonTruth
