"""`streamer bench`"""

from pathlib import Path

from streamer.cli import terminal
from streamer.core.errors import UsageError, unknown


def bench(
    *names: str,
    input: tuple[Path, ...] = (),
    libfreenect2: Path | None = None,
    seconds: float = 2.0,
) -> None:
    """Time streamer beside whichever of its peers are installed.

    Args:
        names: Of kinect, points, itof, decode, voxels, filters, sync, photon, video, bundled,
            graph and start. By default all. gpu runs only when it is named.
        input: A Kinect folder, a .raw file or a phasor denoiser to time. Repeatable.
        libfreenect2: The path of a libfreenect2.so built with OpenCL, to time too.
        seconds: How long to spend on each figure. By default 2.
    """
    from streamer.bench import BENCHMARKS, ON_REQUEST, measure
    from streamer.bench.harness import Setup, machine

    for name in names:
        if name not in BENCHMARKS + ON_REQUEST:
            raise unknown("benchmark", name, BENCHMARKS + ON_REQUEST)
    for path in (*input, *filter(None, [libfreenect2])):
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
    if not 0 < seconds <= 3600:
        raise UsageError(f"--seconds takes a time above 0 and up to an hour, not {seconds}.")
    console = terminal.console()
    console.print(machine())
    for name in names or BENCHMARKS:
        rows = [each.cells() for each in measure(name, Setup(input, libfreenect2, seconds))]
        console.print("", terminal.table((name, "streamer", "peer", "gain", ""), rows, numbers=3))
