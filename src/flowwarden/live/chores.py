"""Upkeep of a run: work that is repeated by the wall clock, memory, and Python's own settings."""

import ctypes
import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock

MAX_SHARE_OF_TIME = 0.02
MAX_STRETCH = 5  # of a pause, for work that takes more
_changing = RLock()
_programs_own: list[tuple[tuple[int, int, int], float]] = []  # its settings, once for each run


class Chore:
    """The pause grows by half each time, to `longest`. Work that is slow is done less often."""

    def __init__(self, work: Callable[[], None], pause: float, longest: float = 0) -> None:
        self._work, self._pause, self._longest = work, pause, max(pause, longest)
        self._due = time.monotonic() + pause

    def do_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        began = time.thread_time()
        self._work()
        self._pause = min(1.5 * self._pause, self._longest)
        rest = (time.thread_time() - began) / MAX_SHARE_OF_TIME
        self._due = time.monotonic() + min(max(self._pause, rest), MAX_STRETCH * self._pause)


@contextmanager
def tuned_python() -> Iterator[None]:
    """For the time of a run. The program gets its own settings back when the last run ends."""
    with _changing:
        own = _programs_own[0] if _programs_own else (gc.get_threshold(), sys.getswitchinterval())
        _programs_own.append(own)
        # Importing Numba, and judging, make many objects that last and hardly any cycles.
        gc.set_threshold(200_000, 50, 100)
        # A thread that returns from a kernel would wait 5 ms for the GIL, longer than it ran.
        sys.setswitchinterval(0.0005)
    try:
        yield
    finally:
        with _changing:
            thresholds, interval = _programs_own.pop()
            if not _programs_own:
                gc.set_threshold(*thresholds)
                sys.setswitchinterval(interval)


def give_back_memory() -> None:
    """glibc keeps what was freed in the middle of its heap, unless it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
