"""Frames as input, where files are read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowwarden.io.files import Inputs, is_frame
from flowwarden.sources.recognise import input_kind


def is_traffic(inputs: Any) -> bool:
    """Whether this is captures, flow logs or a frame of flows, and not some other table."""
    if is_frame(inputs):
        return all(name in inputs for name in ("start", "src_ip", "dst_ip", "src_packets"))
    return input_kind(inputs) != "table"


@contextmanager
def as_paths(inputs: Any) -> Iterator[Inputs]:
    """Inputs as they are, but for a frame, which is put in a scratch file."""
    if not is_frame(inputs):
        yield inputs
        return
    from flowwarden.tables.table_reading import as_frame

    with tempfile.TemporaryDirectory(prefix="flowwarden-") as folder:
        path = Path(folder, "frame.parquet")
        as_frame(inputs).write_parquet(path, compression="lz4")
        yield [path]
