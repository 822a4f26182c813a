"""The input node of single-photon cameras."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.input import Input, Undecoded
from streamer.photon.messages import PhotonFrames, PhotonTruth


class PhotonPorts(NamedTuple):
    frames: PhotonFrames | None = None
    truth: PhotonTruth | None = None


class PhotonInput(Input):
    """Frames of photon counts, with their bits still packed. A simulator also gives the truth."""

    family = "photon"

    rate_hz: Annotated[
        Annotated[float, Field(gt=0, le=1e9)] | None,
        Field(description="Frames a second, for an input that does not store it."),
    ] = None
    frame_id: Annotated[str, Field(description="The name of the camera's frame.")] = "photon"

    @property
    def period_ns(self) -> int:
        return 0

    def required_rate_hz(self) -> float:
        if self.rate_hz is None:
            raise UsageError(
                f"{self.source} does not store its frame rate. Give it with "
                f"--set {self.name}.rate_hz=96800."
            )
        return self.rate_hz

    def read(self) -> Iterator[PhotonPorts | Undecoded | None]:
        for message in self.driver.read():
            match message:
                case PhotonFrames():
                    message.validate()
                    if self.driver.replays and self.rate_hz not in (None, message.rate_hz):
                        raise UsageError(
                            f"{self.source} was recorded at {message.rate_hz:g} Hz, which "
                            f"{self.name}.rate_hz cannot change."
                        )
                    yield Undecoded(message)
                    yield PhotonPorts(frames=message.replace(frame_id=self.frame_id))
                case PhotonTruth():
                    yield Undecoded(message)
                    yield PhotonPorts(truth=message)
                case None:
                    yield None
                case _:
                    raise UsageError(f"{self.source} gave a {message.type_name}, not frames.")
