"""Kills a recorder at random moments, and then fills its disk, and replays what is left.

    unshare --user --map-root-user --mount python tools/kill_recorder.py [KILLS]

The namespace lets it mount a small disk that nothing else sees.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import streamer

GRAPHS = {"kinect2": "kinect-depth", "events": "events", "itof": "itof-depth"}


def recorder(family: str, path: Path, *options: str) -> subprocess.Popen[str]:
    line = ["record", "sim", f"--family={family}", f"--out={path}", "--speed=1", *options]
    return subprocess.Popen(
        [sys.executable, "-m", "streamer", *line], stderr=subprocess.PIPE, text=True
    )


def replayed(family: str, path: Path) -> float:
    """The Unix time of the last message, after checking that the graph runs on all of them."""
    stored = [each.message for each in streamer.Recording(path).read() if not each.message.timeless]
    assert not any(each.gap for each in stored)
    statistics = streamer.run(streamer.load(GRAPHS[family], path))
    assert statistics.node("input").emitted > 0
    return stored[-1].host_ns / 1e9


def kill_once(folder: Path, chance: random.Random) -> float:
    """How many seconds were lost."""
    family, path = chance.choice([*GRAPHS]), folder / "take.mcap"
    options = chance.choice([[], [], ["--compress=lz4"], ["--compress=zstd"], ["--split-s=0.3"]])
    with recorder(family, path, *options) as process:
        while not path.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 1.6))
        process.kill()
        killed_s = time.time()
    return killed_s - replayed(family, path)


def fill_a_disk(folder: Path) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=50m", "none", folder], check=True)
    try:
        with recorder("kinect2", folder / "take.mcap") as process:
            said = process.communicate()[1].splitlines()[-1]
        print(f"A full disk: status {process.returncode}. {said}")
        assert process.returncode == 1
        replayed("kinect2", folder / "take.mcap")
    finally:
        subprocess.run(["umount", folder], check=True)


def main(kills: int) -> None:
    chance, lost_s = random.Random(0), []
    for _ in range(kills):
        with tempfile.TemporaryDirectory() as folder:
            lost_s.append(kill_once(Path(folder), chance))
    mean_s = sum(lost_s) / kills
    print(f"{kills} kills: every file replayed. Lost {mean_s:.2f} s, at most {max(lost_s):.2f} s.")
    with tempfile.TemporaryDirectory() as folder:
        fill_a_disk(Path(folder))
    sys.exit(max(lost_s) > 1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
