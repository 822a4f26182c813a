"""Reads calibration files, and writes our own. docs/alignment.md gives the formats."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from streamer.core.errors import RunError, UsageError
from streamer.events.alignment.calibration import Calibration, Stereo
from streamer.events.alignment.lens import Lens, Size

FORMAT = "streamer-rig"
VERSION = 1
_DAMAGE = (
    KeyError,
    ValueError,
    TypeError,
    AttributeError,
    SyntaxError,
    RecursionError,
    OverflowError,
)
_LARGEST_FILE_BYTES = 10**7
_LARGEST_SIDE = 32766
"""The most that OpenCV warps."""
_MOST_ALIASES = 32
"""Each can double what a YAML file stands for."""
_OFF_CENTRE = 0.15
"""How far from the middle, as a share of the side, a camera of unstated size has its axis."""


@dataclass(frozen=True)
class Candidate:
    """One reading of a file. Other programs' files do not say which camera gives events."""

    stereo: Stereo | None
    event_size: Size | None
    frame_size: Size | None
    cameras: tuple[int, int] = (0, 1)
    homography: np.ndarray | None = None
    bend: Lens | None = None

    def fits(self, event_size: Size, frame_size: Size) -> bool:
        if self.event_size and self.frame_size:
            return (self.event_size, self.frame_size) == (event_size, frame_size)
        assert self.stereo
        axes = np.array([self.stereo.events.matrix[:2, 2], self.stereo.frames.matrix[:2, 2]])
        return bool(np.abs(axes / [event_size, frame_size] - 0.5).max() < _OFF_CENTRE)

    def described(self) -> str:
        if self.event_size and self.frame_size:
            return _both(self.event_size, self.frame_size)
        assert self.stereo
        lenses = (self.stereo.events, self.stereo.frames)
        return "about " + _both(*((2 * each.matrix[:2, 2]).round().astype(int) for each in lenses))


class CalibrationFile:
    """`cameras` numbers the event and the frame camera from 0, where sizes do not tell."""

    def __init__(self, path: Path, cameras: tuple[int, int] | None = None) -> None:
        self.path = path
        try:
            found = list(_candidates(path))
            for each in found:
                Calibration((1, 1), (1, 1), each.stereo, each.homography)
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
        except (*_DAMAGE, yaml.YAMLError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise UsageError(
                f"Cannot use {path} as a calibration: {' '.join(cause.split())}. Give a file from "
                "`streamer calibrate`, a Kalibr camchain, or an OpenCV stereo calibration."
            ) from None
        self.candidates = [each for each in found if cameras in (None, each.cameras)]
        if not self.candidates:
            pairs = " or ".join(str(list(each.cameras)) for each in found)
            raise UsageError(f"For {path}, align.cameras can be {pairs}.")

    def for_sizes(self, event_size: Size, frame_size: Size) -> Calibration:
        fitting = [each for each in self.candidates if each.fits(event_size, frame_size)]
        if not fitting:
            raise UsageError(
                f"{self.path} is for {self.candidates[0].described()}, but the input has "
                f"{_both(event_size, frame_size)}. Calibrate at the sizes that you use."
            )
        if len(fitting) > 1:
            pairs = " or ".join("'align.cameras=[{},{}]'".format(*each.cameras) for each in fitting)
            raise UsageError(
                f"The sizes in {self.path} do not tell which camera gives events and which "
                f"frames. Number them in that order, from 0, with --set {pairs}."
            )
        (found,) = fitting
        return Calibration(event_size, frame_size, found.stereo, found.homography, found.bend)


def write_calibration(path: Path, calibration: Calibration, report: dict[str, Any]) -> None:
    table: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    table |= {"event_size": calibration.event_size, "frame_size": calibration.frame_size}
    if stereo := calibration.stereo:
        table["stereo"] = vars(stereo) | {
            "events": vars(stereo.events),
            "frames": vars(stereo.frames),
        }
    if calibration.homography is not None:
        table["homography"] = calibration.homography
    if calibration.bend:
        table["bend"] = vars(calibration.bend)
    text = json.dumps(table | {"report": report}, indent=2, default=lambda array: array.tolist())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error


def _both(event_size: Any, frame_size: Any) -> str:
    return "{}×{} events and {}×{} frames".format(*event_size, *frame_size)


def _text(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE_BYTES:
        raise ValueError("it is far too large")
    return path.read_text(encoding="utf-8-sig", errors="replace").lstrip()


def _candidates(path: Path) -> Iterator[Candidate]:
    text = _text(path)
    if re.search(r"opencv[-_](matrix|storage)", text):
        return _from_opencv(text, path)
    table = _parsed(text)
    if isinstance(table, dict) and table.get("format") == FORMAT:
        return _from_ours(table)
    if isinstance(table, dict) and "cam0" in table:
        return _from_kalibr(table)
    raise ValueError("it is in no format that we know")


def _numbers(table: Any, name: str, *shape: int) -> np.ndarray:
    try:
        array = np.array(table[name], np.float64).reshape(shape)
    except (ValueError, TypeError):
        count = "a list of" if shape == (-1,) else "×".join(map(str, shape))
        raise ValueError(f"'{name}' is not {count} numbers") from None
    if not np.isfinite(array).all():
        raise ValueError(f"'{name}' holds something that is not a finite number")
    return array


def _size(table: Any, name: str) -> Size:
    width, height = size = _numbers(table, name, 2)
    if (size % 1).any() or not 1 <= size.min() <= size.max() <= _LARGEST_SIDE:
        raise ValueError(f"'{name}' is not a width and a height")
    return int(width), int(height)


def _from_ours(table: dict[str, Any]) -> Iterator[Candidate]:
    if table["version"] != VERSION:
        raise ValueError(f"it has format version {table['version']!r}, and we read {VERSION}")
    stereo = None
    if stored := table.get("stereo"):
        events, frames = _our_lens(stored["events"]), _our_lens(stored["frames"])
        pose = _numbers(stored, "rotation", 3, 3), _numbers(stored, "translation_m", 3)
        stereo = Stereo(events, frames, *pose)
    homography = _numbers(table, "homography", 3, 3) if "homography" in table else None
    sizes = _size(table, "event_size"), _size(table, "frame_size")
    bend = _our_lens(table["bend"]) if "bend" in table else None
    yield Candidate(stereo, *sizes, homography=homography, bend=bend)


def _our_lens(table: dict[str, Any]) -> Lens:
    return Lens(_numbers(table, "matrix", 3, 3), _numbers(table, "distortion", -1), table["model"])


def _from_kalibr(table: dict[str, Any]) -> Iterator[Candidate]:
    """Each camera's `T_cn_cnm1` takes points from the space of the camera before it."""
    names = (f"cam{n}" for n in itertools.count())
    chain = [table[name] for name in itertools.takewhile(table.__contains__, names)]
    if len(chain) < 2:
        raise ValueError("it has one camera, and a rig has two")
    poses = [np.eye(4)]
    for camera in chain[1:]:
        poses.append(_numbers(camera, "T_cn_cnm1", 4, 4) @ poses[-1])
    lenses = [_kalibr_lens(camera) for camera in chain]
    sizes = [_size(camera, "resolution") for camera in chain]
    for a, b in itertools.permutations(range(len(chain)), 2):
        pose = poses[b] @ np.linalg.inv(poses[a])
        stereo = Stereo(lenses[a], lenses[b], pose[:3, :3], pose[:3, 3])
        yield Candidate(stereo, sizes[a], sizes[b], (a, b))


def _kalibr_lens(camera: dict[str, Any]) -> Lens:
    if camera["camera_model"] != "pinhole":
        raise ValueError(f"the camera model '{camera['camera_model']}' is not pinhole")
    fx, fy, cx, cy = _numbers(camera, "intrinsics", 4)
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    if camera["distortion_model"] == "none":
        return Lens(matrix, np.zeros(4))
    return Lens(matrix, _numbers(camera, "distortion_coeffs", -1), camera["distortion_model"])


def _from_opencv(text: str, path: Path) -> Iterator[Candidate]:
    table = _opencv_table(text)
    # OpenCV's stereo_calib sample writes the pose to a second file.
    if "R" not in table and (beside := path.with_stem("extrinsics")).exists():
        table = _opencv_table(_text(beside)) | table

    def named(*names: str) -> str:
        return next((name for name in names if name in table), names[0])

    lenses = []
    for n in (1, 2):
        matrix = _numbers(table, named(f"M{n}", f"K{n}", f"cameraMatrix{n}"), 3, 3)
        distortion = _numbers(table, named(f"D{n}", f"distCoeffs{n}"), -1)
        if distortion[8:].any():
            raise ValueError("thin-prism and tilted lenses are not supported")
        lenses.append(Lens(matrix, distortion[:8], table.get("distortion_model", "radtan")))
    stereo = Stereo(lenses[0], lenses[1], _numbers(table, "R", 3, 3), _numbers(table, "T", 3))
    names = [f"imageSize{n}" for n in (1, 2)]
    first, second = (_size(table, name) if name in table else None for name in names)
    yield Candidate(stereo, first, second)
    yield Candidate(stereo.swapped(), second, first, (1, 0))


def _opencv_table(text: str) -> dict[str, Any]:
    """The matrices, lists and words at the top level. OpenCV's own parser crashes on damage."""
    if text.startswith("<"):
        table = {
            each.tag: each.findtext("data", each.text) for each in ElementTree.fromstring(text)
        }
        words = {name: (value or "").replace('"', "").split() for name, value in table.items()}
        return {name: each[0] if len(each) == 1 else each for name, each in words.items()}
    table = _parsed(re.sub(r"!!opencv-[\w-]+", "", text))
    return {name: e.get("data") if isinstance(e, dict) else e for name, e in table.items()}


def _parsed(text: str) -> Any:
    # The YAML parser knows neither tabs, which JSON allows, nor OpenCV's "%YAML:1.0".
    if text[:1] == "{":
        return json.loads(text)
    text = text.removeprefix("%YAML:1.0")
    if sum(isinstance(each, yaml.AliasToken) for each in yaml.scan(text)) > _MOST_ALIASES:
        raise ValueError("it has too many aliases")
    return yaml.safe_load(text)
