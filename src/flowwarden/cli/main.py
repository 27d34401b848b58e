"""The `flowwarden` command. A command's module imports the API only when the command runs."""

import atexit
import gc
import io
import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from flowwarden import __version__
from flowwarden.cli.exit_status import status_of, tell
from flowwarden.live.chores import tuned_python

# Each is the function of that name in the module NAME_command.
COMMANDS = {
    "Detect": ("demo", "scan", "learn", "watch", "drill", "inspect"),
    "Review": ("console", "review", "report", "models", "accounts"),
    "Act": ("blocks", "enforce", "allowed"),
    "Export": ("devices", "flows", "mqtt", "operations"),
    "Research": ("train", "predict", "evaluate", "compare", "reproduce"),
}

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"flowwarden {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find intrusions in packets, flow logs and sensor readings. Start with `flowwarden demo`."""


for panel, names in COMMANDS.items():
    for name in names:
        command = getattr(import_module(f"flowwarden.cli.{name}_command"), name)
        app.command(rich_help_panel=panel)(command)


class _Notices(logging.Handler):
    """Shows the library's log on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@tuned_python()
def main() -> None:
    atexit.register(gc.freeze)  # At exit there is no need to look for garbage.
    # Idle threads of NumPy would spin for 2**28 cycles, on the core that the reader needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may hold what the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("flowwarden")
    log.addHandler(_Notices())
    log.setLevel(logging.INFO)
    sys.exit(status_of(lambda: app(prog_name="flowwarden")))
