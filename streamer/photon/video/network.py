"""The network: it weighs the groups of a window at each pixel, and then removes what noise is left.

Both halves see differences in units of the noise, so one model serves every depth and light level.
After Chandramouli and others, "A Little Bit Too Much?", ICCP 2019, whose residual network works on
the frames themselves, at forty times the cost.
"""

import torch
from torch import Tensor, nn

from streamer.learn.hourglass import Hourglass
from streamer.learn.layers import box, squeezed
from streamer.photon.video import planes as at


class VideoNetwork(nn.Module):
    shares: Tensor

    def __init__(self) -> None:
        super().__init__()
        groups = torch.tensor(at.GROUP_BLOCKS) / sum(at.GROUP_BLOCKS)
        still = [part.sum() for part in groups.tensor_split(at.STILL_ENDS[1:-1])]
        shares = torch.cat([groups, torch.stack(still)]).view(1, -1, 1, 1)
        self.register_buffer("shares", shares, persistent=False)
        self.weigh = Hourglass(shares.numel() + 6, shares.numel(), (32, 48, 64), fold=4)
        self.denoise = Hourglass(8, 2, (32, 64, 96))
        self.stride = self.weigh.stride

    def forward(self, planes: Tensor) -> Tensor:
        """The share of bit planes that show 1, (N, 1, H, W), from (N, PLANES, H, W)."""
        means, flow = planes[:, : at.STILL.stop], planes[:, at.FLOW]
        unrepaired, repaired, coverage, log_planes = planes[:, at.UNREPAIRED :].split(1, dim=1)
        weighted = means * self.shares
        aligned = weighted[:, at.ALIGNED].sum(1, keepdim=True)
        still = weighted[:, at.STILL].sum(1, keepdim=True)
        level, per_plane = box(aligned, 9), torch.exp(-log_planes)
        sigma = torch.sqrt((level * (1 - level) + 0.05 * per_plane).abs() * per_plane)
        per_sigma = 1 / sigma
        snr = torch.log(level * per_sigma + 0.5) - 1.5

        differences = squeezed((means - aligned) * self.shares.sqrt() * per_sigma)
        detail = squeezed((aligned - level) * per_sigma)
        logits = self.weigh(torch.cat([differences, detail, snr, flow, coverage, repaired], 1))
        odds = self.shares * torch.exp(logits.clamp(-15, 15))
        weights = odds / odds.sum(1, keepdim=True)
        mixed = (weights * means).sum(1, keepdim=True)
        # The two sets of means hold the same photons, so this is only a guide to the noise.
        noisier = torch.sqrt((weights * weights / self.shares).sum(1, keepdim=True))
        in_place = weights[:, at.STILL].sum(1, keepdim=True)

        suspect = unrepaired - still
        features = [
            squeezed((mixed - level) * per_sigma),
            squeezed((mixed - means[:, at.STILL.start + 1, None]) * per_sigma * 0.5),
            squeezed(suspect * per_sigma * 0.25),
            snr,
            torch.log(noisier),
            in_place,
            level,
            box(repaired, 15) * 20,
        ]
        change, restored = self.denoise(torch.cat(features, 1)).split(1, dim=1)
        return mixed + 2 * sigma * change + restored * suspect


def squared_error(network: nn.Module, batch: Tensor) -> Tensor:
    """Each sample's. A sample is its planes, then a target, and the weight of each pixel."""
    planes, target, weight = batch.split([at.PLANES, 1, 1], dim=1)
    return (weight * (network(planes) - target)).square().mean((1, 2, 3))


def loss_of(network: nn.Module, batch: Tensor) -> Tensor:
    """The mean of the logarithms, which is the mean PSNR but for a scale."""
    floor = 1e-6 * batch[:, at.PLANES].square().mean((1, 2)) + 1e-14
    return torch.log(squared_error(network, batch) + floor).mean()
