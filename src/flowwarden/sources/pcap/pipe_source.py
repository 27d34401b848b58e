"""A capture on a pipe as a live source: its clock goes on while the pipe is silent."""

import time
from collections.abc import Iterator, Set
from pathlib import Path
from threading import Event, Lock

from flowwarden.errors import InputError
from flowwarden.io.read_ahead import ReadAhead
from flowwarden.records import NO_ROWS, Batch, RowKind
from flowwarden.sources.pcap.capture_file import Chunk
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.sources.pcap.row_engine import detecting_engine
from flowwarden.sources.source import memory_of
from flowwarden.text import SECOND

NOTHING_YET = Batch(0)  # lets the reader's loop turn; it is not to be judged
FIRST_PATIENCE = 2 * SECOND  # Even `tcpdump -U` holds packets for a second.
LONGEST_PATIENCE = 300 * SECOND
MAX_WAITING_BYTES = 1 << 23  # of batches. The writer can wait, so two or three are enough.
_LOOK_EVERY = 0.25  # seconds


class PipeSource:
    """Ends with the pipe, or once `stop` is set.

    A second thread reads the pipe and feeds the engine. It pauses when the caller falls behind,
    which holds the writer back. While it waits for the pipe, the caller's thread keeps the clock.
    """

    info = CaptureSource.info

    def __init__(
        self, path: Path, stop: Event, bodies: bool = False, rows: Set[RowKind] = NO_ROWS
    ) -> None:
        self._capture, self._stop = CaptureSource([path]), stop
        self.summary = self._capture.summary
        self.engine = detecting_engine(bodies, rows)
        self._ahead = ReadAhead(self._read(), MAX_WAITING_BYTES, memory_of)
        self._engine_in_use, self._has_ended = Lock(), False
        self._latest: int | None = None  # the last packet's time
        self._clock, self._patience = 0, FIRST_PATIENCE
        self._fed_at = self._flushed_at = -SECOND  # by the monotonic clock

    def batches(self) -> Iterator[Batch]:
        with self._ahead:
            while not self._has_ended:
                if not self._ahead.wait(_LOOK_EVERY):
                    yield from self._in_silence()
                    yield NOTHING_YET
                elif (batch := next(self._ahead, None)) is not None:
                    yield batch
                else:
                    break
        yield from self.engine.finish()
        self._capture.conclude(self.engine)

    def _read(self) -> Iterator[Batch]:
        for chunk in self._chunks():
            with self._engine_in_use:
                if not self._has_ended:
                    yield from self._feed(chunk)
            if self._stop.is_set():
                return

    def _chunks(self) -> Iterator[Chunk]:
        """Damage ends the pipe, and what came before it is still judged."""
        try:
            yield from self._capture.chunks()
        except InputError as damage:
            if not self.summary.read:
                raise
            self.summary.unread.append(str(damage))

    def _feed(self, chunk: Chunk) -> Iterator[Batch]:
        times = chunk.frames["time"]
        if (lateness := self._clock - int(times[0])) > 0:
            # The writer buffers, or its line stalled. Wait longer, or its bursts look like floods.
            self._patience = min(self._patience + lateness + SECOND, LONGEST_PATIENCE)
        self._latest, self._clock = int(times[-1]), 0
        for batch in self.engine.feed(*chunk):
            yield batch
            self._flushed_at = time.monotonic_ns()
        self._fed_at = time.monotonic_ns()
        # The judge pays a price for each batch. Live traffic completes one tick a second, which
        # goes out at once; faster input, or any while the judge is behind, fills whole batches.
        if self._fed_at - self._flushed_at > _LOOK_EVERY * SECOND and not self._ahead.wait():
            for batch in self.engine.flush():
                yield batch
                self._flushed_at = self._fed_at

    def _in_silence(self) -> list[Batch]:
        """The ticks that are complete, unless the other thread has the engine or earlier ticks."""
        if not self._engine_in_use.acquire(blocking=False):
            return []
        try:
            if self._ahead.wait():
                return []
            self._has_ended = self._stop.is_set()
            silence = time.monotonic_ns() - self._fed_at
            if self._latest is None or silence <= self._patience or self._has_ended:
                return list(self.engine.flush())
            self._clock = self._latest + silence - self._patience
            return list(self.engine.heartbeat(self._clock))
        finally:
            self._engine_in_use.release()
