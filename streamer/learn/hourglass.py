"""The one shape of network that all our models are built from."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Hourglass(nn.Module):
    """A U-Net with additive skips, which starts out as the function that gives zero.

    It folds `fold` × `fold` pixels into one before its first layer, and halves the size again for
    each further width. Sides must be multiples of `stride`. onnxruntime is quickest with widths
    that are multiples of 16.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], fold: int = 2, depth: int = 1
    ) -> None:
        super().__init__()
        self.stride, self._fold = fold << (len(widths) - 1), fold
        pairs = list(itertools.pairwise(widths))
        self.enter = nn.Conv2d(inputs, widths[0], fold, fold)
        self.before = nn.ModuleList(_blocks(width, depth) for width in widths)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairs)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.after = nn.ModuleList(_blocks(width, depth) for width in widths)
        self.leave = nn.Conv2d(widths[0], outputs * fold * fold, 1)
        for parameter in self.leave.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return self._layers(images)
        # bfloat16 about doubles the speed, on the processors that have it.
        native = images.is_cuda or torch.cpu._is_avx512_bf16_supported()
        with torch.autocast(images.device.type, torch.bfloat16, enabled=native):
            return self._layers(images.contiguous(memory_format=torch.channels_last)).float()

    def _layers(self, images: Tensor) -> Tensor:
        x = self.before[0](torch.relu(self.enter(images)))
        skips = []
        for down, before in zip(self.down, self.before[1:], strict=True):
            skips.append(x)
            x = before(torch.relu(down(x)))
        x = self.after[-1](x)
        for level in reversed(range(len(skips))):
            coarse = functional.interpolate(self.up[level](x), scale_factor=2.0)
            x = self.after[level](skips[level] + coarse)
        return functional.pixel_shuffle(self.leave(x), self._fold)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.filter = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.filter(x) + x)


def _blocks(width: int, depth: int) -> nn.Module:
    return nn.Sequential(*(_Residual(width) for _ in range(depth)))
