"""Prints the tables of docs/event-interpolation.md, and draws its plot."""

from pathlib import Path

import cv2
import cyclopts
import numpy as np
from matplotlib.figure import Figure
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import cameras
import scenes
import streamer
from streamer.events import FrameInterpolator
from streamer.events.columns import NO_EVENTS

SHAPE, STEPS, FACTOR = (260, 346), 64, 8
METHODS = ("frame flow", "event integration", "events withheld", "blend", "learned")


def clip(seed, reach):
    """Nine frames of swerving objects that hide each other, their times, and the events."""
    random = np.random.default_rng([778, seed])
    scene = scenes.scene(random, SHAPE, reach, 0.8, 4, seed % 3 == 2, scenes.SCORING)
    light = np.array([scene.brightness(t) for t in np.linspace(-0.5, 0.5, STEPS + 1)]).clip(0, 1)
    events = cameras.events_of(random, light, cameras.EventFlaws(lag=0.002, refractory=0.002))
    frames = list(np.rint(255 * light[:: STEPS // FACTOR]).astype(np.uint8))
    return frames, np.linspace(0, cameras.DURATION_US, FACTOR + 1).astype(int), events


def frame_flow(first, last, phases):
    """DIS at its slowest and best, in each direction."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    flows = search.calc(first, last, None), search.calc(last, first, None)
    grid = np.dstack(np.indices(first.shape, np.float32)[::-1])

    def warp(image, flow):
        return cv2.remap(np.float32(image), grid + flow, None, 1, borderMode=cv2.BORDER_REPLICATE)

    for phase in phases:
        sides = []
        for key, flow, share in zip((first, last), flows, (phase, 1 - phase), strict=True):
            back = np.float32(-share * flow)
            sides.append(warp(key, warp(back, warp(back, back))))
        yield (1 - phase) * sides[0] + phase * sides[1]


def event_integration(frames, times_us, events):
    """From both sides, with the contrast and the dark level that suit the true frames best."""
    t, x, y, p = events
    sums = np.zeros((len(frames), *frames[0].shape), np.float32)
    within = (t >= times_us[0]) & (t < times_us[-1])
    at = (np.searchsorted(times_us, t, "right")[within], y[within], x[within])
    np.add.at(sums, at, 2.0 * p[within] - 1)
    sums = sums.cumsum(axis=0)
    phases = np.float32((times_us - times_us[0]) / np.ptp(times_us))[1:-1, None, None]

    def made(contrast, dark):
        forth = (frames[0] + dark) * np.exp(np.minimum(contrast * sums[1:-1], 9)) - dark
        back = (frames[-1] + dark) * np.exp(
            np.minimum(contrast * (sums[1:-1] - sums[-1]), 9)
        ) - dark
        return (1 - phases) * forth.clip(0, 255) + phases * back.clip(0, 255)

    tries = (made(c, d) for c in np.float32([0.12, 0.17, 0.22, 0.27]) for d in np.float32([5, 25]))
    return min(tries, key=lambda images: np.square(images - frames[1:-1]).mean())


def scored(interpolators, frames, times_us, events):
    """PSNR and SSIM as (methods, skipped frames, 2), and the network's attention."""
    middles = np.mean(np.reshape(times_us, (len(frames), -1)), axis=1)
    phases = ((middles - middles[0]) / np.ptp(middles))[1:-1]
    keys = (frames[0], frames[-1]), (times_us[0], times_us[-1])
    made = [frame_flow(*keys[0], phases), event_integration(frames, middles, events)]
    for interpolator, given in zip((1, 0, 1), (NO_EVENTS, events, events), strict=True):
        results = list(interpolators[interpolator].between(*keys, given, phases))
        made.append([each.image for each in results])

    def both(image, truth):
        image = np.rint(image).astype(np.uint8)
        return peak_signal_noise_ratio(truth, image), structural_similarity(truth, image)

    table = [list(map(both, images, frames[1:-1])) for images in made]
    return np.array(table), np.mean([each.attention for each in results], axis=0)


def row(name, results):
    tables, attention = zip(*results, strict=True)
    cells = (f"{psnr:.2f} / {ssim:.3f}" for psnr, ssim in np.mean(tables, axis=(0, 2)))
    shares = " / ".join(f"{100 * each:.0f}" for each in np.mean(attention, axis=0))
    print(f"| {name} |", " | ".join(cells), f"| {shares} |", flush=True)
    return np.mean(tables, axis=0)[..., 0]


def main(
    model: Path | None = None, real: Path | None = None, plot: Path | None = None, seeds: int = 6
):
    """`real` is a recording for event-sync, whose frames are skipped and then predicted."""
    interpolators = FrameInterpolator(method="blend"), FrameInterpolator(model=model)
    print("PSNR / SSIM of", ", ".join(METHODS), "; attention of event flow, frame flow, synthesis")
    curves = {
        reach: row(f"{reach} px", [scored(interpolators, *clip(n, reach)) for n in range(seeds)])
        for reach in (4, 12, 24, 48)
    }
    if real:
        synced = list(streamer.stream(streamer.load("event-sync", real)))
        for skipped in (1, 3, 7):
            runs = (
                synced[n : n + skipped + 2]
                for n in range(0, len(synced) - skipped - 1, skipped + 1)
            )
            clips = (
                (
                    [each.image for each in run],
                    [each.exposure_us for each in run],
                    [np.concatenate([getattr(each, name) for each in run]) for name in "txyp"],
                )
                for run in runs
            )
            row(f"{skipped} skipped", [scored(interpolators, *each) for each in clips])
    if plot:
        figure = Figure((9, 3.2), layout="constrained")
        by_frame, by_speed = figure.subplots(1, 2, sharey=True)
        for index, name in enumerate(METHODS):
            by_frame.plot(range(1, FACTOR), curves[24][index], "o-", label=name, markersize=3)
            by_speed.plot(
                list(curves), [e[index].mean() for e in curves.values()], "o-", markersize=3
            )
        by_frame.set(xlabel="frames after the first key, at 24 pixels", ylabel="PSNR, dB")
        by_speed.set(xlabel="pixels of motion between the keys")
        figure.legend(loc="outside right center", frameon=False)
        figure.savefig(plot, dpi=100)


if __name__ == "__main__":
    cyclopts.run(main)
