"""Fixed operations that the networks use around their hourglasses."""

import torch
from torch import Tensor
from torch.nn import functional


def box(images: Tensor, side: int) -> Tensor:
    """The mean over a square of odd `side`, as far as it lies inside the image.

    From shifted copies, which onnxruntime adds several times faster than it pools.
    """
    reach = side // 2
    for axis, padding in ((2, (0, 0, reach, reach)), (3, (reach, reach))):
        length = images.shape[axis]
        places = torch.arange(length, device=images.device)
        inside = places.clamp(max=reach) + places.flip(0).clamp(max=reach) + 1
        total = functional.pad(images, padding)
        for count, step in ((3, 1), (side // 3, 3)) if side % 3 == 0 else ((side, 1),):
            span = total.shape[axis] - (count - 1) * step
            total = sum(
                (total.narrow(axis, n * step, span) for n in range(1, count)),
                total.narrow(axis, 0, span),
            )
        images = total * (1 / inside).view(-1, *[1] * (3 - axis))
    return images


def squeezed(deviations: Tensor) -> Tensor:
    """Nearly linear for noise, and growing only as a root for an edge far above it."""
    return deviations / torch.sqrt(2 + deviations.abs() * 0.5)


def warped(images: Tensor, flow: Tensor) -> Tensor:
    """Each pixel takes the value at itself plus `flow` (N, 2, H, W), in pixels."""
    height, width = images.shape[2:]
    x = (2 * (torch.arange(width, device=flow.device) + flow[:, 0]) + 1) / width - 1
    y = (2 * (torch.arange(height, device=flow.device)[:, None] + flow[:, 1]) + 1) / height - 1
    return functional.grid_sample(images, torch.stack([x, y], -1), "bilinear", "border", False)
