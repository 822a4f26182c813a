"""The parameters of the simulated rig. Its two cameras agree by being given the same ones."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from streamer.events.messages import LARGEST_SIDE
from streamer_drivers.events.rig_timing import RigTiming

if TYPE_CHECKING:
    from streamer.events.alignment.calibration import Calibration
    from streamer_drivers.events.rig_scenes import View

_EventSide = Annotated[int, Field(ge=1, le=LARGEST_SIDE, description="Of the event camera.")]
_FrameSide = Annotated[int, Field(ge=16, le=4096, description="Of the frame camera.")]


class Rig(RigTiming):
    scene: Annotated[
        Literal["discs", "plane", "chessboard"], Field(description="What both cameras see.")
    ] = "discs"
    pixels_per_s: Annotated[float, Field(ge=0, le=1e5, description="How fast things move.")] = 300
    distance_m: Annotated[float, Field(ge=0.2, description="To the discs or the plane.")] = 2.0
    baseline_m: Annotated[float, Field(ge=0, le=0.2, description="Between the cameras.")] = 0.03
    distortion: Annotated[float, Field(ge=0, le=2, description="Scales both lenses'.")] = 1.0
    width: _EventSide = 640
    height: _EventSide = 480
    frame_width: _FrameSide = 800
    frame_height: _FrameSide = 600
    frame_format: Annotated[
        Literal["mono", "rgb", "bayer"], Field(description="Of the frames' 8-bit pixels.")
    ] = "mono"
    threshold: Annotated[
        float, Field(ge=0.05, le=2, description="The change in log brightness for an event.")
    ] = 0.25
    noise_hz: Annotated[float, Field(ge=0, le=1e3, description="Spurious events per pixel.")] = 0.1
    resolution_us: Annotated[
        int, Field(ge=1, le=1024, description="Times are multiples of this, as under heavy load.")
    ] = 1
    wired: Annotated[bool, Field(description="False unplugs the trigger cable.")] = True

    def true_calibration(self) -> "Calibration":
        """The lenses and their poses, which vary with the seed. It aligns what is far away."""
        from streamer_drivers.events.rig_geometry import true_calibration

        return true_calibration(self)

    def view(self, camera: Literal["events", "frames"]) -> "View":
        from streamer_drivers.events.rig_scenes import SCENES

        return SCENES[self.scene](self, camera == "frames")
