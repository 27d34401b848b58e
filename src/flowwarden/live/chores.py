"""Upkeep between batches: work that is repeated by the wall clock, and giving back memory."""

import ctypes
import sys
import time
from collections.abc import Callable

MAX_SHARE_OF_TIME = 0.02
MAX_STRETCH = 5  # of a pause, for work that takes more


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


def give_back_memory() -> None:
    """glibc keeps what was freed in the middle of its heap, unless it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
