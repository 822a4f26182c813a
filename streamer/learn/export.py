"""Writes a network as an ONNX file, and reads its weights back for more training."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from streamer.core.errors import UsageError
from streamer.learn.model import HEADER_KEY, VERSION, Model


def export(network: nn.Module, channels: dict[str, int], header: dict[str, Any]) -> bytes:
    """The file's contents. `channels` names the inputs, which are (N, channels, H, W).

    `header` holds at least `kind`, and `stride`, of which sides are multiples.
    """
    stride = header["stride"]
    examples = tuple(torch.zeros(2, count, 3 * stride, 5 * stride) for count in channels.values())
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():  # About torch's own internals.
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network.cpu().to(memory_format=torch.contiguous_format).eval(),
            examples,
            input_names=list(channels),
            dynamic_shapes=[free] * len(examples),
            verbose=False,
        )
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold stack traces, and so the names of the user's folders.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    onnx.helper.set_model_props(model, {HEADER_KEY: json.dumps({"version": VERSION} | header)})
    return bytes(model.SerializeToString())


def load_weights(network: nn.Module, path: Path, kind: str) -> None:
    Model(path, kind)
    stored = onnx.load_from_string(path.read_bytes()).graph.initializer
    weights = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in stored}
    try:
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
    except (KeyError, RuntimeError):
        raise UsageError(f"The layers of {path} are not those of this release's {kind}.") from None
