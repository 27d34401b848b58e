"""A log that arrives on a pipe."""

import queue
import threading
import time
from dataclasses import replace
from pathlib import Path

from flowwarden.errors import InputError
from flowwarden.io.streams import UNREADABLE, name_of, open_input
from flowwarden.records import Summary
from flowwarden.sources.following.log_tail import BLOCK_BYTES, LogTail
from flowwarden.sources.following.rotation import Content
from flowwarden.sources.logs.log_layout import LogLayout, layout_of
from flowwarden.sources.logs.log_reader import LogReader


class PipedLog(Content):
    """A thread waits on the pipe, so that heartbeats go on while it is silent."""

    def __init__(self, path: Path, summary: Summary, timezone: str | None) -> None:
        super().__init__(b"")
        self.has_ended = False  # and all of it has been read
        self._tail: LogTail | None = None
        self._held, self._held_from, self._is_closed = b"", 0, False
        self._arrived: queue.Queue[bytes | Exception] = queue.Queue(16)
        threading.Thread(target=self._wait, args=(path, summary, timezone), daemon=True).start()

    def _wait(self, path: Path, summary: Summary, timezone: str | None) -> None:
        try:
            if not isinstance(layout := layout_of(path), LogLayout):
                raise InputError(f"{name_of(path)}: {layout.reason}")
            tail = LogTail(LogReader(path, replace(layout, timezone=timezone), summary), b"", 0)
            tail.content, self._tail = self, tail
            with open_input(path) as stream:
                while data := stream.read1(BLOCK_BYTES):
                    self._arrived.put(data)
            self._arrived.put(b"")
        except UNREADABLE as error:
            damaged = InputError(f"{name_of(path)}: is damaged or cut short ({error})")
            self._arrived.put(error if isinstance(error, InputError) else damaged)
        except Exception as error:  # noqa: BLE001 (raised again by `read`)
            self._arrived.put(error)

    def tail(self) -> LogTail | None:
        """None until the kind of log is known."""
        if not self._arrived.empty():
            if not self._tail:
                self.read(0, 1)  # raises what the thread met
            else:
                self._tail.is_idle, self._tail.changed_at = False, time.monotonic()
        return self._tail

    def read(self, offset: int, size: int) -> bytes:
        self._held, self._held_from = self._held[offset - self._held_from :], offset
        while len(self._held) < size and not self._arrived.empty():
            if isinstance(data := self._arrived.get(), Exception):
                raise data
            self._held, self._is_closed = self._held + data, not data
        self.has_ended = self._is_closed and len(self._held) < size
        return self._held[:size]

    def is_complete(self, silence: float) -> bool:
        return self.has_ended
