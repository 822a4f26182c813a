"""Fixed operations that the networks use around their hourglasses."""

import torch
from torch import Tensor
from torch.nn import functional


def box(images: Tensor, side: int) -> Tensor:
    """The mean over a square of odd `side`, as far as it lies inside the image."""
    rows = functional.avg_pool2d(images, (side, 1), 1, (side // 2, 0), count_include_pad=False)
    return functional.avg_pool2d(rows, (1, side), 1, (0, side // 2), count_include_pad=False)


def squeezed(deviations: Tensor) -> Tensor:
    """Nearly linear for noise, and growing only as a root for an edge far above it."""
    return deviations / torch.sqrt(2 + deviations.abs() * 0.5)


def warped(images: Tensor, flow: Tensor) -> Tensor:
    """Each pixel takes the value at itself plus `flow` (N, 2, H, W), in pixels."""
    height, width = images.shape[2:]
    x = (2 * (torch.arange(width, device=flow.device) + flow[:, 0]) + 1) / width - 1
    y = (2 * (torch.arange(height, device=flow.device)[:, None] + flow[:, 1]) + 1) / height - 1
    return functional.grid_sample(images, torch.stack([x, y], -1), "bilinear", "border", False)
