"""Inputs named by URL, streamed through fsspec. Nothing of them is copied to disk."""

import glob
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any, Self

from flowwarden.errors import NEEDS_DASK_EXTRA, InputError

BLOCK_BYTES = 1 << 22
SILENT_SECONDS = 60
_HTTP = ("http://", "https://")


def _shown(url: str) -> str:
    """Without a password, or a query that may be a signature."""
    return re.sub(r"(?<=://)[^/]*@|\?\w[^/]*=.*", "", url)


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    """A failed transfer must not pass for a file that is cut short, and be read only in part."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{_shown(url)}: no such file, or its server does not answer") from error
    except Exception as error:  # each file system has errors of its own
        reason = _shown(str(error).partition("\n")[0]) or type(error).__name__
        raise InputError(f"{_shown(url)}: cannot be read: {reason}") from error


@dataclass(frozen=True)
class RemoteFile:
    """As much of a `Path` as the readers use."""

    url: str
    size: int
    system: Any = field(compare=False)

    def __str__(self) -> str:
        return _shown(self.url)

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def parent(self) -> PurePosixPath:
        return PurePosixPath(str(self)).parent

    def resolve(self) -> Self:
        return self

    absolute = resolve

    def exists(self) -> bool:
        return True

    is_file = exists

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=self.size)

    def open(self, mode: str = "rb") -> io.BufferedReader:
        return io.BufferedReader(_Download(self))


class _Download(io.RawIOBase):
    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position, self._stream = file, 0, None
        # Over HTTP, one request for the whole file: not every server gives ranges.
        block_bytes = 0 if file.url.startswith(_HTTP) else BLOCK_BYTES
        with _reaching(file.url):
            self._stream = file.system.open(file.url, "rb", block_size=block_bytes)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        assert self._stream is not None
        with _reaching(self._file.url):
            if self._stream.seekable():  # In memory://, all readers of a file share one position.
                self._stream.seek(self._position)
            data = self._stream.read(len(buffer))
        if not data and self._position < self._file.size:
            raise InputError(f"{self._file}: the transfer ended early; try again")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        super().close()


def remote_files(url: str) -> list[RemoteFile]:
    """The files that the URL of a file, a folder or a glob names."""
    try:
        import fsspec
    except ImportError as error:
        raise InputError(f"{_shown(url)}: reading a URL {NEEDS_DASK_EXTRA}") from error
    with _reaching(url):
        system, path = fsspec.url_to_fs(url, **_options(url))
        found = [
            system.unstrip_protocol(name)
            for match in (sorted(system.glob(path)) if _is_glob(path) else [path])
            for name in _inside(system, match)
        ]
        files = [RemoteFile(name, system.size(name), system) for name in found]
    if not files:
        raise InputError(f"{_shown(url)}: no such file")
    if unsized := [file for file in files if file.size is None]:
        raise InputError(f"{unsized[0]}: its server does not tell its size; pipe it in instead")
    return files


def _options(url: str) -> dict[str, Any]:
    if not url.startswith(_HTTP):
        return {}
    from aiohttp import ClientTimeout

    # By default, a download would be cut off after five minutes.
    patience = ClientTimeout(sock_connect=SILENT_SECONDS, sock_read=SILENT_SECONDS)
    return {"client_kwargs": {"timeout": patience}}


def _is_glob(path: str) -> bool:
    return glob.has_magic(_shown(path))


def _inside(system: Any, path: str) -> list[str]:
    # Over HTTP, to ask whether something is a folder is to download it.
    is_folder = path.endswith("/") if path.startswith(_HTTP) else system.isdir(path)
    if not is_folder:
        return [path]
    return [name for name in sorted(system.find(path)) if "/." not in name[len(path) - 1 :]]
