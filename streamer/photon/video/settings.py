"""The parameters of video reconstruction, which its node shares."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from streamer.core.parameters import Configurable
from streamer.photon.video.planes import GROUP_BLOCKS

WINDOW = sum(GROUP_BLOCKS)
FEWEST_BLOCKS = len(GROUP_BLOCKS)


class VideoSettings(Configurable):
    method: Annotated[
        Literal["learned", "merge"], Field(description="learned, or merge, which has no network.")
    ] = "learned"
    model: Annotated[
        Path | None, Field(description="From `streamer train photon-video`, in place of ours.")
    ] = None
