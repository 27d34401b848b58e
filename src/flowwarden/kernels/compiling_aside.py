"""On a first run, a second process compiles the judge's kernels while this one does the source's.

Numba compiles on one core. The two share their work only through the cache, so a second process
that fails costs nothing but time.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

from numba.core import event

from flowwarden.kernels.kernel_cache import cache_folder
from flowwarden.records import Batch


class _SecondProcess(event.Listener):
    def __init__(self, module: str) -> None:
        self.module = module
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, started: event.Event) -> None:
        if self.process is None and sys.executable and cache_folder() and os.cpu_count() != 1:
            nowhere = subprocess.DEVNULL
            command = [sys.executable, "-P", "-m", self.module]
            self.process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)

    def on_end(self, ended: event.Event) -> None:
        pass


def compiling_aside(batches: Iterable[Batch], module: str) -> Iterator[Batch]:
    """The same batches. If the first needs the compiler, it comes once `module` has run too."""
    rest, second = iter(batches), _SecondProcess(module)
    try:
        with event.install_listener("numba:compile", second):
            first = list(islice(rest, 1))
        if second.process and first:
            second.process.wait()
    finally:
        if second.process:
            second.process.kill()
            second.process.wait()
    while first:
        yield first.pop()
    yield from rest
