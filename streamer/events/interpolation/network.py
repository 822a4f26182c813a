"""The network, in the four stages of Tulyakov and others, "Time Lens", CVPR 2021.

Each stage is a small hourglass that corrects a classical estimate, which is what lets it be small.
Flow between the key frames is a further candidate.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.events.interpolation import planes as at
from streamer.learn.hourglass import Hourglass
from streamer.learn.layers import box, squeezed, warped

_PER_DIFFERENCE = 12.0
_PIXELS_PER_UNIT = 4.0


def _seen(differences: Tensor) -> Tensor:
    return squeezed(differences * _PER_DIFFERENCE)


def _both_warped(keys: Tensor, flows: Tensor) -> Tensor:
    return torch.cat([warped(keys[:, :1], flows[:, :2]), warped(keys[:, 1:], flows[:, 2:])], 1)


def _steps(pictures: Tensor, goal: Tensor) -> Tensor:
    """Lucas and Kanade's step along x and y, which convolutions alone are slow to learn."""
    padded = functional.pad(pictures + goal, (1, 1, 1, 1), "replicate")
    slopes = [padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]]
    slopes += [padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]]
    pull = torch.cat([slope * (goal - pictures) for slope in slopes], 1)
    stiffness = box(slopes[0].square() + slopes[1].square(), 5) + 4e-3
    return squeezed(8 * pull / torch.cat([stiffness, stiffness], 1))


class InterpolationNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.warping = Hourglass(28, 6, (48, 48, 64), fold=4)
        self.synthesis = Hourglass(20, 3, (32, 48))
        self.refinement = Hourglass(13, 4, (32, 48, 48), fold=4)
        self.attention = Hourglass(14, 7, (32, 48))
        self.stride = self.warping.stride

    def forward(self, planes: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Between`, from (N, PLANES, H, W)."""
        return self.stages(planes)[:4]

    def stages(self, planes: Tensor) -> tuple[Tensor, ...]:
        """Those fields, and then the synthesis and the two sets of warps, for the loss."""
        keys, integrated = planes[:, at.KEYS], planes[:, at.INTEGRATED]
        by_frames, frame_flows = planes[:, at.BY_FRAME_FLOW], planes[:, at.FRAME_FLOW]
        event_flows, voxels = planes[:, at.EVENT_FLOW], squeezed(4 * planes[:, at.VOXELS])
        phase, trust = planes[:, at.PHASE :].split(1, dim=1)
        guess = integrated[:, :1] + phase * (integrated[:, 1:] - integrated[:, :1])
        context = torch.cat([2 * guess - 1, 2 * phase - 1, trust], 1)
        residuals = _seen(planes[:, : at.BY_FRAME_FLOW.stop] - guess)
        from_keys, from_sum, from_warps = residuals.split([2, 2, 4], dim=1)
        known = torch.cat([voxels, from_keys, from_sum[:, :1] - from_sum[:, 1:], context], 1)

        # Flow from the frames is a second place to start, where the events are too few.
        apart = frame_flows - event_flows
        motion = squeezed(torch.cat([event_flows / _PIXELS_PER_UNIT, apart / 2], 1))
        change, toward = self.warping(torch.cat([known, from_warps, motion], 1)).split([4, 2], 1)
        toward = torch.sigmoid(toward - 1)
        toward = torch.cat([toward[:, :1], toward[:, :1], toward[:, 1:], toward[:, 1:]], 1)
        flows = event_flows + toward * apart + _PIXELS_PER_UNIT * change
        coarse = _both_warped(keys, flows)

        inputs = torch.cat([known, _seen(coarse - guess), from_warps[:, 2:]], 1)
        change, later, kept = self.synthesis(inputs).split(1, dim=1)
        synthesis = guess + later * (integrated[:, 1:] - integrated[:, :1]) + change / 4
        unmoved = keys.mean(1, keepdim=True)  # Where nothing happened, this has the least noise.
        synthesis = synthesis + kept * (unmoved - guess)

        evidence = [_steps(coarse, synthesis), _seen(coarse - synthesis), 2 * synthesis - 1]
        inputs = torch.cat([*evidence, squeezed(flows / _PIXELS_PER_UNIT), context[:, 1:]], 1)
        flows = flows + 2 * self.refinement(inputs)
        fine = _both_warped(keys, flows)

        candidates = torch.cat([fine, by_frames, synthesis, unmoved], 1)
        detail = synthesis - box(synthesis, 3)
        differences = torch.cat([candidates[:, :4], keys, guess], 1) - synthesis
        activity = voxels.abs().unflatten(1, (2, at.BINS)).mean(2)
        moved = squeezed((flows - frame_flows).abs().mean(1, keepdim=True))
        inputs = torch.cat([_seen(differences), _seen(3 * detail), activity, moved, context], 1)
        logits, change = self.attention(inputs).split([6, 1], dim=1)
        odds = torch.exp(logits.clamp(-15, 15))
        weights = odds / odds.sum(1, keepdim=True)
        brightness = (weights * candidates).sum(1, keepdim=True) + change / 16

        pairs = weights[:, :4].unflatten(1, (2, 2))
        unwarped = weights[:, 4:].sum(1, keepdim=True)
        later = (pairs[:, :, 1].sum(1, keepdim=True) + phase * unwarped).clamp(0, 1)
        attention = torch.cat([pairs.sum(2), unwarped], 1)
        return brightness, flows, later, attention, synthesis, coarse, fine


def squared_error(network: nn.Module, batch: Tensor) -> Tensor:
    """Each sample's. A sample is its planes, and then the true frame."""
    planes, target = batch.split([at.PLANES, 1], dim=1)
    return (network(planes)[0] - target).square().mean((1, 2, 3))


def loss_of(network: nn.Module, batch: Tensor) -> Tensor:
    """The mean log of each sample's error, and a little of each stage's own."""
    assert isinstance(network, InterpolationNetwork)
    planes, target = batch.split([at.PLANES, 1], dim=1)
    brightness, *_, synthesis, coarse, fine = network.stages(planes)

    def squared(picture: Tensor) -> Tensor:
        return torch.log((picture - target).square().mean((1, 2, 3)) + 5e-5).mean()

    def robust(pictures: Tensor) -> Tensor:
        """A warp cannot show what its key hides, so large errors count for less."""
        errors = torch.sqrt((pictures - target).square() + 1e-4)
        return torch.log(errors.mean((1, 2, 3))).mean()

    return squared(brightness) + 0.1 * squared(synthesis) + 0.3 * (robust(coarse) + robust(fine))
