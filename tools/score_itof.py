"""Prints the accuracy tables of docs/itof.md.

usage: score_itof.py SCENES [MINUTES]

SCENES is a folder of a Kinect's *depth.png and *ir.png. With MINUTES, the denoiser is trained for
that long on one scene at each light level, and scored on that scene and on the others.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from itof_scenes import real_scene, simulated_scene, tuned_a_trous_db
from streamer.cli import call
from streamer.tof import ItofDecoder


def gains_db(scene, snr_db, denoise):
    """Over raw data: the tuned à-trous filter's, and then that of each choice of `denoise`."""
    (taps,) = scene.taps(snr_db, 1, seed=99)
    decoders = [ItofDecoder(denoise=each, min_snr=0) for each in ("none", *denoise)]
    phases = (np.nan_to_num(each.decode(taps, scene.frequency_hz).phase) for each in decoders)
    raw, *ours = map(scene.error_db, phases)
    return raw - np.array([tuned_a_trous_db(scene, taps), *ours])


def trained(scene, snr_db, minutes, folder):
    taps, model = Path(folder, "taps.npy"), Path(folder, f"{snr_db}.onnx")
    np.save(taps, scene.taps(snr_db, 20, seed=1))
    frequency = f"input.frequency_hz={scene.frequency_hz}"
    line = ["phasor-denoiser", taps, "--out", model, "--minutes", minutes, "--set", frequency]
    if call(["train", *map(str, line)]):
        sys.exit(1)
    return model


def main(folder, minutes=None):
    paths = sorted(Path(folder).glob("*depth.png"))
    scenes = {path.name[:4]: real_scene(path, 30e6, 1.0) for path in paths}
    scenes |= {f"room at {t} s": simulated_scene(t, 30e6, 1.0) for t in (0, 3)}
    with tempfile.TemporaryDirectory() as scratch:
        for snr_db in (7, 20):
            first = next(iter(scenes.values()))
            models = [trained(first, snr_db, minutes, scratch)] if minutes else []
            print(f"{snr_db} dB: gain of the tuned à-trous filter, ours, and the network")
            for name, scene in scenes.items():
                print(f"{name:12}", *gains_db(scene, snr_db, ["filter", *models]).round(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
