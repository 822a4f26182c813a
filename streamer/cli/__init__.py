"""The `streamer` command. Each command's module imports the runtime only when it is called."""

import os
import sys

from streamer.core.errors import StreamerError, UsageError


def main() -> None:
    # Our kernels have their own threads. Those of BLAS and OpenCV would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    sys.exit(call(sys.argv[1:]))


def call(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    from cyclopts import App, CycloptsError, Parameter

    from streamer.cli import (
        batch,
        bench,
        calibrate,
        check,
        devices,
        echo,
        export,
        graphs,
        info,
        keys,
        nodes,
        record,
        report,
        run,
        terminal,
        train,
        view,
    )

    app = App(
        name="streamer",
        help="Process the raw streams of computational cameras in real time.",
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
    )
    commands = [run.run, record.record, graphs.graphs, nodes.nodes, check.check, info.info]
    others = [devices.devices, echo.echo, view.view, export.export, batch.batch, keys.keys]
    for order, command in enumerate([*commands, *others, bench.bench]):
        app.command(command, sort_key=order)  # type: ignore[call-overload]
    for group in (calibrate, train, report):
        app.command(group.app())
    try:
        with terminal.logging_to_stderr():
            app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        terminal.report(UsageError(str(error)))
        return UsageError.exit_status
    except StreamerError as error:
        terminal.report(error)
        return error.exit_status
    except BrokenPipeError:  # Whoever read our output, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _version() -> str:
    from importlib.metadata import version

    return version("sensor-streamer")
