"""Frames as input, where files are read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowwarden.files import expand


def is_frame(inputs: object) -> bool:
    """Polars or pandas, told without importing either."""
    return hasattr(type(inputs), "columns") and not isinstance(inputs, str | os.PathLike)


@contextmanager
def as_paths(inputs: Any) -> Iterator[list[Path]]:
    """The files that `inputs` names, or a scratch file that holds the frame that it is."""
    if not is_frame(inputs):
        yield expand(inputs)
        return
    from flowwarden.tables.reading import as_frame

    with tempfile.TemporaryDirectory(prefix="flowwarden-") as folder:
        path = Path(folder, "frame.parquet")
        as_frame(inputs).write_parquet(path, compression="lz4")
        yield [path]
