"""Exit status 0: all the input was read. 1: `--fail-on`, and nothing else. 2: any other failure."""

import os
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import TextIO

from flowwarden.errors import IncompleteScan, InputError, UnreadInputWarning, one_line
from flowwarden.text import first_lines, printable

DONE, TOO_SEVERE, FAILED, CLOSED_PIPE = 0, 1, 2, 141
MAX_FAULTS_SHOWN = 20


class SevereIncident(Exception):
    """What `--fail-on` asks for has happened."""


def tell(text: str) -> None:
    """On standard error, whose loss is no reason to stop."""
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """From now on, and at exit too, nothing that is written to it fails."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def status_of(command: Callable[[], object]) -> int:
    """Run a command, and tell the user whatever went wrong."""
    unread: list[object] = []
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: object) -> None:
        if category is UnreadInputWarning:
            unread.append(message)
            tell(f"flowwarden: {message}")
        else:
            show_others(message, category, *where)  # type: ignore[arg-type]

    with warnings.catch_warnings(action="always", category=UnreadInputWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        status = _run(command)
    return FAILED if unread and status in (DONE, TOO_SEVERE) else status


def _run(command: Callable[[], object]) -> int:
    try:
        command()
    except SevereIncident:
        return TOO_SEVERE
    except SystemExit as ending:  # Typer exits with 1 on a closed pipe, and on "Aborted."
        if isinstance(ending.__context__, BrokenPipeError):
            return CLOSED_PIPE
        return FAILED if ending.code == TOO_SEVERE else int(ending.code or DONE)
    except (InputError, OSError) as error:
        faults = error.faults if isinstance(error, IncompleteScan) else [one_line(error)]
        for fault in first_lines(faults, MAX_FAULTS_SHOWN):
            tell(f"flowwarden: {fault}")
        _flush_output()
        return FAILED
    except Exception:  # noqa: BLE001 (a bug, for which Python itself would exit with 1)
        traceback.print_exc()
        return FAILED
    return DONE


def _flush_output() -> None:
    """On a full disk, Python would try again at exit, and change the status."""
    try:
        sys.stdout.flush()
    except OSError:
        discard(sys.stdout)
