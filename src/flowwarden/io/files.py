"""Finding, opening and safely writing the user's files."""

import glob
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

from flowwarden.errors import InputError, noting
from flowwarden.io.remote import RemoteFile, remote_files

PathLike = str | os.PathLike[str]
Inputs = PathLike | Iterable[PathLike]
Item = TypeVar("Item")
STDIN = Path("-")
_ROTATION_MARKS = re.compile(r"\.(gz|bz2|xz|zst)$|[\d_.:T-]")


def is_frame(inputs: object) -> bool:
    """Whether it is a Polars or pandas frame, told without importing either."""
    return hasattr(type(inputs), "columns")


def expand(inputs: Inputs, faults: list[str] | None = None) -> list[Path]:
    """The files that files, globs, folders and URLs name, each once. `-` stays as `STDIN`.

    A subfolder that cannot be listed is refused, or added to `faults` if that is given.
    """
    names = [inputs] if isinstance(inputs, str | os.PathLike | RemoteFile) else list(inputs)
    if not names:
        raise InputError("no input was given; name a file, a folder, a glob or -")
    found = [file for name in names for file in _named(name, faults)]
    return list({file.resolve(): file for file in found}.values())


def _named(name: PathLike, faults: list[str] | None) -> list[Path]:
    if isinstance(name, RemoteFile):
        return [cast(Path, name)]
    if isinstance(name, str) and re.match(r"(?!file:)[a-zA-Z][\w+.-]+://", name):
        return cast(list[Path], remote_files(name))
    path = Path(os.fspath(name).removeprefix("file://")).expanduser()
    matches = [path] if path == STDIN or path.exists() else _matches(path, faults)
    if files := [file for match in matches for file in _files(match, faults)]:
        return files
    cause = "the folder holds no files" if matches else "no such file"
    raise InputError(faults[0] if faults else f"{path}: {cause}")


def _files(path: Path, faults: list[str] | None) -> list[Path]:
    return files_in(path, faults) if path != STDIN and path.is_dir() else [path]


def _matches(pattern: Path, faults: list[str] | None) -> list[Path]:
    """The folders that lead to a glob are taken as they are spelled, brackets and all."""
    base = next((folder for folder in pattern.parents if folder.is_dir()), Path())
    rest = pattern.relative_to(base)
    for level in rest.parents:
        for folder in glob.glob(f"{level}/", root_dir=base, recursive=True):  # noqa: PTH207
            with noting(faults):  # `glob` is silent about a folder that it cannot list.
                os.scandir(base / folder).close()
    found = glob.glob(str(rest), root_dir=base, recursive=True)  # noqa: PTH207 (follows links)
    return [base / name for name in sorted(found)]


def files_in(folder: Path, faults: list[str] | None) -> list[Path]:
    """At any depth and through links, but for hidden ones."""
    files, visited, waiting = [], set(), [folder]
    while waiting:
        path = waiting.pop()
        with noting(faults):
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                files.append(path)
            elif stat.S_ISDIR(status.st_mode) and (real := path.resolve()) not in visited:
                visited.add(real)
                waiting += (p for p in path.iterdir() if not p.name.startswith((".", "lost+found")))
    return sorted(files)


def series_of(name: str) -> str:
    """What the names of rotated files share: conn.log, conn.log.1 and conn.2024-01-31.log.gz."""
    return _ROTATION_MARKS.sub("", name)


def each_in_turn(
    read: Callable[[Path], Iterable[Item]], paths: list[Path]
) -> Iterator[tuple[Path, Item]]:
    """What `read` gives of one file after another, each item with its file."""
    return ((path, item) for path in paths for item in read(path))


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
def replacing(output: PathLike, is_private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that becomes `output` only once the block has written all of it."""
    path = check_output(output).resolve()
    scratch = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
        scratch.touch(0o600 if is_private else mode, exist_ok=False)
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {error.strerror}") from error
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
