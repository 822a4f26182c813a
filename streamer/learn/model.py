"""Runs a trained network from its ONNX file, with no need for torch."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from streamer.compute.bands import thread_count
from streamer.core.devices import Device
from streamer.core.errors import UsageError

log = logging.getLogger(__name__)

VERSION = 1
HEADER_KEY = "streamer"
"""In the file's metadata: JSON with `version`, `kind`, and whatever else that kind needs."""
_LARGEST_FILE_BYTES = 2**28


def bundled_model(kind: str) -> Path:
    return Path(__file__).with_name("weights") / f"{kind}.onnx"


class Model:
    """`kind` is the name under which `streamer train` makes such a model.

    With `shares`, a call takes half the cores, as other work runs beside it. That gets more done,
    since many of onnxruntime's operations use only one.
    """

    def __init__(self, path: Path, kind: str, device: Device = "cpu", shares: bool = False) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = max(1, thread_count() // (1 + shares))
        options.log_severity_level = 4
        options.enable_mem_pattern = not shares  # Each call at once would get its own large block.
        # Spinning would take the cores from the kernels that run between two calls.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = ["CPUExecutionProvider"]
        if device == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
            onnxruntime.preload_dlls()
            providers.insert(0, "CUDAExecutionProvider")
        elif device == "cuda":
            log.warning("The %s runs on the CPU. Install onnxruntime-gpu to move it.", kind)
        try:
            if path.stat().st_size > _LARGEST_FILE_BYTES:
                raise ValueError("too large")
            # Given bytes, it cannot follow a model's references to other files.
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.header: dict[str, Any] = json.loads(metadata[HEADER_KEY])
            found, version = self.header["kind"], self.header["version"]
        except OSError as error:
            raise UsageError(f"Cannot read the model {path}: {error.strerror}.") from None
        except Exception:  # onnxruntime's errors share no other base.
            raise UsageError(f"{path} is not a model from `streamer train {kind}`.") from None
        if found != kind:
            raise UsageError(f"{path} is a model for {found}, and this needs one for {kind}.")
        if version != VERSION:
            raise UsageError(f"{path} has model format {version}, and we read {VERSION}.")
        self._inputs = [each.name for each in self._session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))

    def on_image(self, planes: np.ndarray) -> list[np.ndarray]:
        """Each output (C, H, W) for one input (C, H, W) of any size."""
        height, width = planes.shape[1:]
        if (size := self.padded(height, width)) != (height, width):
            planes = np.pad(planes, [(0, 0), (0, size[0] - height), (0, size[1] - width)], "edge")
        return [each[0, :, :height, :width] for each in self(planes[None])]

    def padded(self, height: int, width: int) -> tuple[int, int]:
        """The least size that holds this one and that the network takes."""
        stride = self.header["stride"]
        return -(-height // stride) * stride, -(-width // stride) * stride
