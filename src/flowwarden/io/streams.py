"""Opening an input from its first byte, even a pipe whose start has already been looked at."""

import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from isal.igzip_lib import IsalError
from xopen import xopen, zstd

from flowwarden.errors import InputError
from flowwarden.io.files import STDIN

HEAD_BYTES = 1 << 16
MAX_EXPANSION = 500  # times a compressed file's size ...
FREE_EXPANSION = 256 << 20  # ... once it has given this many bytes
_UNPACKED_BYTES = 1 << 16  # at a time, because a read that meets damage gives nothing
_PIPE_BYTES = 1 << 20  # the most that Linux gives an ordinary user
DAMAGE: tuple[type[Exception], ...] = (
    *(EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError),
    cast(type[Exception], IsalError),
)
UNREADABLE: tuple[type[Exception], ...] = (InputError, *DAMAGE)


class _Pipe(io.RawIOBase):
    """Gives again what was looked at, and then whatever has arrived, without waiting for more."""

    def __init__(self, path: Path) -> None:
        # Not `sys.stdin.buffer`: a thread that is blocked in it makes Python abort at exit.
        name = sys.stdin.fileno() if path == STDIN else path
        raw = open(name, "rb", closefd=path != STDIN)  # noqa: SIM115 (lasts as long as the run)
        with suppress(OSError, AttributeError, ImportError):  # A larger pipe is quicker, on Linux.
            import fcntl

            fcntl.fcntl(raw, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.stream: Any = xopen(raw, "rb", threads=0)
        # Plain bytes go straight to the caller's buffer, after those that `xopen` has peeked at.
        self._plain = raw.raw if self.stream is raw else None
        self.head = raw.read1(HEAD_BYTES) if self._plain else b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._plain and not self.head:
            return self._plain.readinto(buffer) or 0
        data = self.head[: len(buffer)] or self.stream.read1(len(buffer))
        self.head = self.head[len(data) :]
        buffer[: len(data)] = data
        return len(data)


_looked_at: dict[Path, _Pipe] = {}


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def is_pipe(path: Path) -> bool:
    return path == STDIN or (path.exists() and not path.is_file() and not path.is_dir())


@contextmanager
def open_input(path: Path, raw: BinaryIO | None = None) -> Iterator[io.BufferedReader]:
    """The decompressed bytes of a file or pipe. Reading them may raise any of `DAMAGE`.

    `raw` is the file, if the caller has opened it to see how far it has been read.
    """
    if is_pipe(path):
        pipe = _looked_at.pop(path) if path in _looked_at else _Pipe(path)
        yield io.BufferedReader(pipe)
        return
    with ExitStack() as stack:
        raw = raw or stack.enter_context(path.open("rb"))
        stream = stack.enter_context(xopen(raw, "rb", threads=0))
        yield cast(io.BufferedReader, stream)


def heads(path: Path) -> Iterator[bytes]:
    """The start of an input, left for `open_input` to read. A pipe's comes again as it grows."""
    if not is_pipe(path):
        with open_input(path) as stream:
            head = b""
            while more := _more(stream, head, path):
                head += more
        yield head
        return
    if path not in _looked_at:
        _looked_at[path] = _Pipe(path)
    pipe = _looked_at[path]
    pipe.head = pipe.head or _more(pipe.stream, b"", path)
    yield pipe.head
    while more := _more(pipe.stream, pipe.head, path):
        pipe.head += more
        yield pipe.head


def _more(stream: io.BufferedReader, head: bytes, path: Path) -> bytes:
    try:
        return stream.read1(HEAD_BYTES - len(head)) if len(head) < HEAD_BYTES else b""
    except DAMAGE as error:
        if head:
            return b""
        raise InputError(f"{name_of(path)}: is damaged or cut short ({error})") from error


class CutShort(InputError):
    """The rest of a compressed file cannot be read."""


def read_some(stream: io.BufferedReader, size: int) -> bytes:
    """Up to `size` bytes. What lies before any damage is given first."""
    parts: list[bytes] = []
    step = size if type(stream) is io.BufferedReader else _UNPACKED_BYTES
    while size > 0:
        try:
            parts.append(stream.read1(min(size, step)))
        except DAMAGE as error:
            if not parts:
                raise CutShort(str(error)) from error
            break
        if not parts[-1]:
            break
        size -= len(parts[-1])
    return b"".join(parts)


def check_expansion(name: str, unpacked_bytes: int, stored_bytes: int) -> None:
    if unpacked_bytes > max(FREE_EXPANSION, MAX_EXPANSION * stored_bytes):
        raise InputError(
            f"{name}: expands to over {MAX_EXPANSION} times its size, which no real input does; "
            "unpack it first if you trust it"
        )
