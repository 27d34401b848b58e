"""Following the files of a folder, logs and captures alike: which are new, and which to read next.

A file is known by how it begins and not by its name, so nothing is read twice.
"""

import hashlib
import os
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from flowwarden.errors import InputError, noting
from flowwarden.io.files import series_of
from flowwarden.sources.following.rotation import Content, FolderWatcher
from flowwarden.sources.recognise import damaged_member, is_damaged_member

POLL_SECONDS = 0.2
SETTLE_SECONDS = 1  # that a file which is written all at once must have been left alone
QUIET_SECONDS = 600  # after which a file is closed until it changes
MAX_FORGOTTEN = 1000  # positions kept of files that are no longer there


class NotYet(Exception):
    """A file cannot be judged until it has been left alone."""


@dataclass
class Position:
    """How far some content has been taken, under whatever name. Times are the traffic's."""

    series: str
    first: int = 0
    reached: int = 0
    offset: int = 0  # in bytes, frames or parts
    lines: int = 0
    size: int = -1  # of its file, once all of that has been taken
    is_waited_for: bool = True


class Tail:
    """One file that may have more. Its kind says how to read on."""

    def __init__(self, path: Path, beginning: bytes, first: int) -> None:
        """`beginning` runs to the end of the first record, which no other file shares."""
        self.path, self.content = path, Content(beginning)
        self.position = Position(series_of(path.name), first, first)
        self.is_idle = False  # All that is there has been read.
        self.changed_at = time.monotonic()
        self.size = 0
        self.is_last_read = False

    def holds_more(self) -> bool:
        return False

    def silence(self) -> float:
        return time.monotonic() - self.changed_at

    def is_complete(self) -> bool:
        return self.content.is_complete(self.silence())


Kind = TypeVar("Kind", bound=Tail)


class Tails(Generic[Kind]):
    """`open_tail` gives None for a file that is not, or not yet, of its kind."""

    def __init__(
        self,
        path: Path,
        open_tail: Callable[[Path], Kind | None],
        unread: list[str],
        saved: dict[str, Any],
    ) -> None:
        self.watcher = FolderWatcher(path, saved.get("since", time.time()))
        self.positions = {
            key: Position(*position) for key, position in saved.get("places", {}).items()
        }
        self.open: dict[str, Kind] = {}
        self.unread = unread
        self.newest_arrival = -float("inf")  # of a file
        self._open_tail = open_tail
        self._keys: dict[Path, str] = {}

    def position(self) -> dict[str, Any]:
        self._keys = {path: key for path, key in self._keys.items() if path.exists()}
        present = {*self._keys.values(), *self.open}
        for key in [key for key in self.positions if key not in present][:-MAX_FORGOTTEN]:
            del self.positions[key]
        positions = {key: astuple(position) for key, position in self.positions.items()}
        return {"since": self.watcher.since, "places": positions}

    def look(self) -> None:
        for path, status in self.watcher.changed().items():
            with noting(self.unread):
                try:
                    self._notice(path, status)
                except NotYet:
                    self.watcher.look_again(path)
                except FileNotFoundError:
                    continue  # It was rotated away, and turns up by its new name.
        self.unread += sorted(self.watcher.faults.difference(self.unread))
        for key, tail in list(self.open.items()):
            if tail.is_idle and not tail.holds_more():
                self._tidy(key, tail)

    def earliest(self) -> Kind | None:
        """Of those that have more to read, the one that is furthest behind."""
        unread = (tail for tail in self.open.values() if not tail.is_idle)
        return min(unread, key=lambda tail: tail.position.reached, default=None)

    def close(self) -> None:
        for tail in self.open.values():
            tail.content.close()

    def _tidy(self, key: str, tail: Kind) -> None:
        file = tail.content.file
        if file and not file.is_packed and not file.is_at(file.path) and not tail.is_last_read:
            # It may grow where we do not look; and in the end, half a line may be all there is.
            tail.is_idle, tail.is_last_read = False, tail.is_complete()
        elif tail.is_complete() or tail.silence() > QUIET_SECONDS:
            if file and file.is_cut:
                self.unread.append(f"{file.path}: is damaged or cut short; it was read up to there")
            tail.position.size = tail.size
            self.open.pop(key).content.close()

    def _notice(self, path: Path, status: os.stat_result) -> None:
        tail = self.open.get(self._keys.get(path, ""))
        file = tail and tail.content.file
        if not (file and file.is_still_at(path) and not file.is_overwritten()):
            if tail:
                tail.is_idle = False  # The rest may be in a copy.
            tail = self._known_as(path, status)
        if tail:
            age = max(0.0, time.time() - status.st_ctime)
            tail.is_idle, tail.is_last_read, tail.size = False, False, status.st_size
            tail.changed_at = time.monotonic() - age
            if not tail.position.offset and not tail.content.file:
                self.newest_arrival = max(self.newest_arrival, tail.changed_at)

    def _known_as(self, path: Path, status: os.stat_result) -> Kind | None:
        try:
            if not (tail := self._open_tail(path)):
                return None
        except InputError:
            wait_until_settled(path)
            raise
        key = self._keys[path] = hashlib.sha256(tail.content.beginning).hexdigest()[:20]
        tail.position = self.positions.setdefault(key, tail.position)
        if tail.position.size == status.st_size:
            return None
        tail = self.open.setdefault(key, tail)
        tail.position.size = -1
        tail.content.names.append(path)
        return tail

    def refuse_if_member(self, path: Path) -> None:
        """For a file that is not of their kind, but may have been meant to be."""
        wait_until_settled(path)  # by when the others have been seen
        if is_damaged_member(path, {position.series for position in self.positions.values()}):
            raise damaged_member(path)


def wait_until_settled(path: Path) -> None:
    if abs(time.time() - path.stat().st_mtime) < SETTLE_SECONDS:
        raise NotYet
