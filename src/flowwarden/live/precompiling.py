"""Compiling, before traffic comes, all that a live run will need.

A kernel that compiled at its first use would stall detection, perhaps a day later. The compiler
also keeps over 100 MB, so it runs in a process of its own.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numba

from flowwarden.io.progress import log
from flowwarden.kernels.kernel_cache import cache_folder
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.detections import client_messages
from flowwarden.network.judge import Judge
from flowwarden.packets import protocol_calls
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import Application
from flowwarden.sources.recognise import open_source
from flowwarden.store import traffic

_GUESS = (
    "1700000000: New connection from 192.0.2.1:40000 on port 1883.\n"
    "1700000000: Client <unknown> disconnected, not authorised.\n"
)


def compile_ahead() -> None:
    """What is in the cache is then loaded at its first use, which takes milliseconds."""
    _compile_the_package()
    for protocol in PROTOCOLS:
        if protocol.number > max(Application):  # of another package, which may have changed
            protocol_calls.addresses(protocol)


def compile_for_logs() -> None:
    """A log needs no parsers, and would wait meanwhile; but its first alert must not."""
    traffic.warm_up()
    client_messages.warm_up()
    with tempfile.TemporaryDirectory(prefix="flowwarden-") as folder:
        (path := Path(folder, "mosquitto.log")).write_text(_GUESS * 30)
        source = open_source([path])
        Judge(SiteModel.builtin(), source.info, learning=True).judge_all(source.batches())


def _compile_the_package() -> None:
    marker = _marker()
    if marker and marker.exists():
        return
    if marker:
        log.info("Compiling for this machine, which takes a minute. Later runs start at once.")
        command = [sys.executable, "-P", "-m", "flowwarden.live.rehearsal"]
        if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
            marker.touch()
            return
    from flowwarden.live.rehearsal import rehearse

    rehearse()


def _marker() -> Path | None:
    """Named after all that Numba's cache depends on. None if nothing can be kept."""
    files = sorted(_sources(os.fspath(Path(__file__).parent.parent)))
    digest = hashlib.sha256(repr((sys.version, numba.__version__, files)).encode())
    cache = cache_folder()
    return cache and cache / f"rehearsed-{digest.hexdigest()[:16]}"


def _sources(folder: str) -> Iterator[tuple[str, float]]:
    """Each with the time of its last change. `Path.rglob` would take five times as long."""
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.path, entry.stat().st_mtime
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)
