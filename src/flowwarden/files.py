"""Finding, opening and safely writing the user's files."""

import glob
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

from flowwarden.errors import InputError
from flowwarden.remote import RemoteFile, remote_files

PathLike = str | os.PathLike[str]
Inputs = PathLike | Iterable[PathLike]
Item = TypeVar("Item")
STDIN = Path("-")


def is_frame(inputs: object) -> bool:
    """Whether it is a Polars or pandas frame, told without importing either."""
    return hasattr(type(inputs), "columns")


def expand(inputs: Inputs) -> list[Path]:
    """The files that files, globs, folders and URLs name, each once. `-` stays as `STDIN`."""
    names = [inputs] if isinstance(inputs, str | os.PathLike | RemoteFile) else list(inputs)
    if not names:
        raise InputError("no input was given; name a file, a folder, a glob or -")
    found = [file for name in names for file in _named(name)]
    return list({file.resolve(): file for file in found}.values())


def _named(name: PathLike) -> list[Path]:
    if isinstance(name, str) and re.match(r"[a-zA-Z][\w+.-]+://", name):
        if name.startswith("file://"):
            return _files(Path(name.removeprefix("file://")))
        return cast(list[Path], remote_files(name))
    return [cast(Path, name)] if isinstance(name, RemoteFile) else _files(Path(name).expanduser())


def each_in_turn(
    read: Callable[[Path], Iterable[Item]], paths: list[Path]
) -> Iterator[tuple[Path, Item]]:
    """What `read` gives of one file after another, each item with its file."""
    return ((path, item) for path in paths for item in read(path))


def _files(path: Path) -> list[Path]:
    if path == STDIN:
        return [path]
    if path.is_dir():
        inside = sorted(
            file
            for file in path.rglob("*")
            if file.is_file() and not any(p.startswith(".") for p in file.relative_to(path).parts)
        )
        if not inside:
            raise InputError(f"{path}: the folder holds no files")
        return inside
    if path.exists():
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (may be absolute)
    if not matches:
        raise InputError(f"{path}: no such file")
    return [file for match in matches for file in _files(Path(match))]


def check_output(output: PathLike, inputs: Iterable[Path] = ()) -> Path:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    path = Path(output).expanduser()
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not an ordinary file; name a file to write")
    local = (file for file in inputs if isinstance(file, Path) and file.exists())
    if path.exists() and any(map(path.samefile, local)):
        raise InputError(f"{path}: is also an input; write to another file")
    return path


@contextmanager
def replacing(output: PathLike) -> Iterator[Path]:
    """Yield a scratch path that becomes `output` only once the block has written all of it."""
    path = check_output(output).resolve()
    scratch = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        scratch.touch(path.stat().st_mode & 0o777 if path.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {error.strerror}") from error
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
