"""A stream as blocks of whole lines, within limits."""

from collections.abc import Iterator
from io import BufferedReader

import numpy as np

from flowwarden.errors import InputError
from flowwarden.io.streams import check_expansion, read_some
from flowwarden.tables.delimited import MAX_LINE_BYTES

BLOCK_BYTES = 8 << 20
MAX_BLOCK_LINES = 1 << 17


def blocks(
    stream: BufferedReader, name: str, stored_bytes: int | None, end: bytes
) -> Iterator[bytes]:
    """Each block but the last stops at a record's `end`."""
    rest, total = b"", 0
    while data := read_some(stream, BLOCK_BYTES):
        if end not in data:  # Excel's "CSV (Macintosh)"
            data = data.replace(b"\r", b"\n")
        total += len(data)
        check_expansion(name, total, stored_bytes or total)
        first, cut = data.find(end), whole_records(data, end)
        if len(rest) + (first if cut else len(data)) > MAX_LINE_BYTES:
            raise InputError(f"{name}: has a line of over {MAX_LINE_BYTES >> 20} MiB")
        if cut:
            yield rest + memoryview(data)[:cut]
        rest = data[cut:] if cut else rest + data
    if rest:
        yield rest


def whole_records(data: bytes, end: bytes) -> int:
    """How many of the bytes they take."""
    last = data.rfind(end)
    return last + len(end) if last >= 0 else 0


def in_few_lines(block: bytes) -> Iterator[tuple[bytes, int]]:
    """Parts of a block and their line counts. Memory goes by the lines, however short they are."""
    pieces = np.array_split(np.frombuffer(block, np.uint8), 1 + (len(block) >> 18))
    count = sum(int(np.count_nonzero(piece == 10)) for piece in pieces)  # 5 times bytes.count
    count += not block.endswith(b"\n")
    if count <= MAX_BLOCK_LINES or block.isspace():
        yield block, count
        return
    middle = block.rfind(b"\n", 0, len(block) // 2) + 1 or block.find(b"\n") + 1
    yield from in_few_lines(block[:middle])
    yield from in_few_lines(block[middle:])
