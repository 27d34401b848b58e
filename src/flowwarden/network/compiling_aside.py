"""On a first run, a second process compiles the judge's kernels while this one does the source's.

Numba compiles on one core. The two share their work only through the cache, so a second process
that fails costs nothing but time.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from numba.core import event

from flowwarden.kernels.kernel_cache import cache_folder
from flowwarden.records import ACTIVITY, Batch, SourceInfo


class _SecondProcess(event.Listener):
    process: subprocess.Popen[bytes] | None = None

    def on_start(self, started: event.Event) -> None:
        if self.process is None and sys.executable and cache_folder() and os.cpu_count() != 1:
            nowhere = subprocess.DEVNULL
            command = [sys.executable, "-P", "-m", __name__]
            self.process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)

    def on_end(self, ended: event.Event) -> None:
        pass


def compiling_aside(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same batches. If the first needs the compiler, it comes once the judge's are done too."""
    rest, second = iter(batches), _SecondProcess()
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


if __name__ == "__main__":
    from flowwarden.network.baselines.site_model import SiteModel
    from flowwarden.network.judge import Judge

    Judge(SiteModel.builtin(), SourceInfo("")).judge_all([Batch(1, np.zeros(1, ACTIVITY))])
