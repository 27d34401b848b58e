"""Reading capture files and pipes, plain or compressed, a buffer of frames at a time."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from flowwarden.errors import InputError, noting
from flowwarden.io.streams import DAMAGE, check_expansion, is_pipe, name_of, open_input
from flowwarden.sources.pcap.frame_parser import BUFFER_BYTES, Chunk, Parser
from flowwarden.sources.pcap.merging import merged
from flowwarden.sources.pcap.wild_timestamps import Steady

_GLIMPSE_BYTES = 4096


class CaptureFile:
    """One input, to be read once. Given `faults`, damage ends it and is added to them."""

    def __init__(
        self, path: Path, buffer_bytes: int = BUFFER_BYTES, faults: list[str] | None = None
    ) -> None:
        self.faults = faults
        self.path, self.name, self.piped = path, name_of(path), is_pipe(path)
        self.size = 0 if self.piped else path.stat().st_size
        self.bytes_read = 0  # as stored
        self.cut = False  # it ends inside a record
        self.steady = Steady(self.piped)
        self._buffer_bytes = buffer_bytes

    def chunks(self) -> Iterator[Chunk]:
        with noting(self.faults):
            yield from self._chunks()

    def _chunks(self) -> Iterator[Chunk]:
        # Thousands of small files may be in hand at once: each gets little memory, and is closed
        # as soon as it has been read.
        enough = self._buffer_bytes if self.piped else 8 * self.size
        parser = Parser(self.name, min(self._buffer_bytes, enough))
        with ExitStack() as stack:
            raw = None if self.piped else stack.enter_context(self.path.open("rb"))
            stream, ended = stack.enter_context(open_input(self.path, raw)), False
            while not ended:
                count, ended = self._fill(stream, parser.room())
                if raw:
                    self.bytes_read = raw.tell()
                    check_expansion(self.name, parser.passed, self.bytes_read)
                if ended:
                    stack.close()
                for chunk in parser.added(count):
                    yield from self.steady.push(*chunk)
        if self.cut and not self.piped:
            for chunk in parser.push(self._before_the_cut(parser.passed + parser.filled)):
                yield from self.steady.push(*chunk)
        self.cut = self.cut or parser.end()
        yield from self.steady.end()

    def _fill(self, stream: io.BufferedReader, room: memoryview) -> tuple[int, bool]:
        """How many bytes came, and whether they were the last. A pipe must not wait for more."""
        filled = 0
        try:
            while filled < len(room) and not (filled and self.piped):
                if not (count := stream.readinto1(room[filled:])):
                    return filled, True
                filled += count
        except EOFError:
            self.cut = True
        except DAMAGE as error:
            raise InputError(f"{self.name}: is damaged ({error})") from error
        return filled, self.cut

    def _before_the_cut(self, offset: int) -> bytes:
        """A decompressor drops all of the read that meets the cut, so go there again by bytes."""
        found = bytearray()
        with open_input(self.path) as stream, suppress(EOFError):
            stream.seek(offset)
            while value := stream.read1(1):
                found += value
        return bytes(found)


def in_time_order(files: list[CaptureFile]) -> Iterator[Chunk]:
    if len(files) == 1:
        return files[0].chunks()
    starts = [start for file in files if (start := start_of(file))]
    return merged(sorted(starts, key=lambda start: start[0]))


def start_of(file: CaptureFile) -> tuple[int, Iterator[Chunk]] | None:
    """A file's first time, and its chunks. Only a pipe stays open until its turn."""
    glimpse = file if file.piped else CaptureFile(file.path, _GLIMPSE_BYTES, file.faults)
    chunks = glimpse.chunks()
    if (first := next(chunks, None)) is None:
        file.cut = glimpse.cut
        return None
    return int(first.frames["time"][0]), chain([first], chunks) if file.piped else file.chunks()


class CapturePipe:
    """For a caller that reads a growing capture itself. Each method is a generator of chunks."""

    def __init__(self, name: str) -> None:
        self._parser, self._steady = Parser(name), Steady(piped=True)
        self.cut = False

    def push(self, data: bytes) -> Iterator[Chunk]:
        for chunk in self._parser.push(data):
            yield from self._steady.push(*chunk)

    def end(self) -> Iterator[Chunk]:
        self.cut = self._parser.end()
        return self._steady.end()
