from .decoder import EventDecoder as EventDecoder
from .messages import Events as Events
from .messages import EventWords as EventWords
from .messages import Triggers as Triggers
from .messages import Voxels as Voxels
from .raw_file import read_raw as read_raw
from .voxels import voxel_grid as voxel_grid
