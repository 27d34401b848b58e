"""Compiling, before traffic comes, all that a live run will need.

A kernel that compiled at its first use would stall detection, perhaps a day later. The compiler
also keeps over 100 MB, so it runs in a process of its own.
"""

import subprocess
import sys
from pathlib import Path

import numba

from flowwarden.jit import PACKAGE, cache_folder
from flowwarden.judging.judge import Judge
from flowwarden.models.site import SiteModel
from flowwarden.progress import log
from flowwarden.sources import interface
from flowwarden.sources.capture import CaptureSource

_RECORDING = PACKAGE / "data" / "demo" / "normal.pcap.zst"
_WITH_KERNELS = ("capture", "sources", "features", "features/windows")


def compile_ahead() -> None:
    marker = _marker()
    if marker and marker.exists():
        return
    if marker:
        log.info("Compiling for this machine, which takes a minute. Later runs start at once.")
        command = [sys.executable, "-P", "-m", __name__]
        if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
            marker.touch()
            return
    _rehearse()


def _marker() -> Path | None:
    """Named after all that the compiled code depends on. None if nothing can be kept."""
    folders = [folder for name in _WITH_KERNELS if (folder := cache_folder(PACKAGE / name))]
    names = [sys.implementation.cache_tag, numba.__version__, *(folder.name for folder in folders)]
    return folders[0] / "_".join(names) if folders else None


def _rehearse() -> None:
    interface.warm_up()
    batches = list(CaptureSource([_RECORDING], bodies=True).batches())
    judge = Judge(SiteModel.builtin(), CaptureSource.info, learning=True)
    judge.judge_all(batches)
    judge.use(judge.learned_model())
    judge.restore(judge.pack())
    judge.judge_all(batches)


if __name__ == "__main__":
    _rehearse()
