"""The files of a rotating log or capture, and the bytes of one under whatever name it now has."""

import os
import time
from contextlib import ExitStack, suppress
from io import BufferedReader
from pathlib import Path

from flowwarden.io.files import files_in, series_of
from flowwarden.io.streams import CutShort, check_expansion, open_input, read_some

LINGER_SECONDS = 10  # that a file which its writer seems to have left is still read for
_SKIP_BYTES = 1 << 20


class FolderWatcher:
    """Finds what is new or has changed in a folder, or among a file and its rotated copies."""

    def __init__(self, path: Path, since: float) -> None:
        self.path = path
        self.since = since  # A copy that was last written before this time is history.
        self.faults: set[str] = set()  # that two looks in a row have met
        self._latest_faults: list[str] = []
        self._seen: dict[Path, tuple[int, int, int]] = {}
        self._next_look = 0.0

    def changed(self) -> dict[Path, os.stat_result]:
        """Nothing if asked too soon: a large folder gets no more than a tenth of our time."""
        if (began := time.monotonic()) < self._next_look:
            return {}
        before, self._seen, changed = self._seen, {}, {}
        is_folder = self.path.is_dir()
        for path in self._in_folder() if is_folder else self._with_copies():
            with suppress(OSError):  # It has just been rotated away.
                status = path.stat()
                if is_folder or path == self.path or status.st_mtime >= self.since:
                    self._seen[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
                    if before.get(path) != self._seen[path]:
                        changed[path] = status
        self._next_look = began + 10 * (time.monotonic() - began)
        return changed

    def look_again(self, path: Path) -> None:
        self._seen.pop(path, None)

    def _in_folder(self) -> list[Path]:
        earlier, self._latest_faults = self._latest_faults, []
        files = files_in(self.path, self._latest_faults)
        self.faults = set(earlier) & set(self._latest_faults)
        return files

    def _with_copies(self) -> list[Path]:
        """conn.log.1, conn.log-20240131.gz and conn.2024-01-31.log are copies; conn2.log is not."""
        name, stem = self.path.name, self.path.stem
        return sorted(
            path
            for path in self.path.parent.glob("*")
            if path.name.startswith((name, f"{stem}.", f"{stem}-"))
            and series_of(path.name) == series_of(name)
            and path.is_file()
        )


class Content:
    """Bytes by offset from a file that may grow, or be renamed, copied, emptied or compressed."""

    def __init__(self, beginning: bytes) -> None:
        self.beginning = beginning
        self.names: list[Path] = []  # under which there may be more
        self.file: _OpenFile | None = None

    def read(self, offset: int, size: int) -> bytes:
        """Offsets never go back. Another name is tried once the open file can grow no more."""
        while self.file or self.names:
            if not self.file:
                with suppress(FileNotFoundError):
                    self.file = _OpenFile(self.names.pop(0), self.beginning)
                continue
            data = self.file.read(offset, size)
            self.names = [name for name in self.names if not self.file.is_still_at(name)]
            if len(data) == size or not (self.names and self.file.is_left()):
                return data
            self.close()
        return b""

    def is_complete(self, silence: float) -> bool:
        """Whether what is there, if only half a record, is all that there will be."""
        file = self.file
        if not file or (file.is_packed and not file.is_cut):
            return True
        return silence > LINGER_SECONDS and file.is_left()

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file = None


class _OpenFile:
    """It is never mapped, since it may shrink."""

    def __init__(self, path: Path, beginning: bytes) -> None:
        self.path, self.beginning = path, beginning
        self._open = ExitStack()
        self._raw = self._open.enter_context(path.open("rb", buffering=0))
        self.is_packed = self._bytes_at(0, len(beginning)) != beginning
        self.is_cut = False
        self._stream: BufferedReader | None = None
        self._held, self._held_from = b"", 0
        if self.is_packed and self._unpacked(0, len(beginning)) != beginning:
            self.close()
            raise FileNotFoundError(path)  # The name has passed to another file.

    def read(self, offset: int, size: int) -> bytes:
        if self.is_packed:
            return self._unpacked(offset, size)
        data = self._bytes_at(offset, min(size, max(0, self.status().st_size - offset)))
        return b"" if self.is_overwritten() else data

    def status(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def is_overwritten(self) -> bool:
        return not self.is_packed and self._bytes_at(0, len(self.beginning)) != self.beginning

    def is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self.status())
        except OSError:
            return False

    def is_still_at(self, path: Path) -> bool:
        """Whether opening that name would give nothing that this cannot."""
        return not self.is_packed and self.is_at(path)

    def is_left(self) -> bool:
        return self.is_packed or self.is_overwritten() or not self.is_at(self.path)

    def close(self) -> None:
        self._open.close()

    def _bytes_at(self, offset: int, size: int) -> bytes:
        self._raw.seek(offset)
        return self._raw.read(size) or b""

    def _unpacked(self, offset: int, size: int) -> bytes:
        self._stream = self._stream or self._open.enter_context(open_input(self.path))
        while True:
            drop = min(offset - self._held_from, len(self._held))
            self._held, self._held_from = self._held[drop:], self._held_from + drop
            if self._held_from == offset and len(self._held) >= size:
                break
            check_expansion(str(self.path), self._held_from, self.status().st_size)
            try:
                more = read_some(self._stream, max(size - len(self._held), _SKIP_BYTES))
            except CutShort:
                more, self.is_cut = b"", True
            if not more:
                break
            self._held += more
        return self._held[:size]
