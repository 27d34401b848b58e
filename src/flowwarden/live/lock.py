"""One `watch` for each state folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flowwarden.errors import InputError


@contextmanager
def sole_watcher(folder: Path) -> Iterator[None]:
    """The kernel holds the lock, so it ends with the process, however that ends."""
    lock = os.open(folder / "watch.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            holder = os.read(lock, 10).decode(errors="replace").strip() or "unknown"
            raise InputError(
                f"{folder}: another flowwarden watch (process {holder}) is using this folder; "
                "stop it, or name another --state"
            ) from error
        with suppress(OSError):  # The store explains a full disk better.
            os.write(lock, f"{os.getpid():<10}".encode())
        yield
    finally:
        os.close(lock)
