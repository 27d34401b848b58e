"""A growing capture file, or a folder of rotating ones, as a source."""

import time
from collections.abc import Iterator, Set
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from flowwarden.errors import InputError, noting
from flowwarden.io.streams import heads
from flowwarden.packets.packet_limits import LATE_SECONDS
from flowwarden.records import NO_ROWS, Batch, RowKind, Summary
from flowwarden.sources.following.frontier import FIRST_PATIENCE, Frontier
from flowwarden.sources.following.tails import POLL_SECONDS, Tail, Tails
from flowwarden.sources.pcap.capture_file import CapturePipe
from flowwarden.sources.pcap.capture_notes import describe
from flowwarden.sources.pcap.evidence_files import is_evidence
from flowwarden.sources.pcap.frame_parser import BUFFER_BYTES, Chunk, Parser
from flowwarden.sources.pcap.merging import NEVER, Pool, merged
from flowwarden.sources.pcap.row_engine import detecting_engine
from flowwarden.sources.pcap.wild_timestamps import own_copy
from flowwarden.sources.recognise import is_capture_file, logs_among
from flowwarden.text import SECOND

CLOSE_TICK_SECONDS = 2  # of silence, after which the last packet's own second is judged
REPLAY_BYTES = 256 << 20  # of finished files, decoded again to find the connections that are open


class CaptureTail(Tail):
    """Its position counts the frames that have been judged. Those read since then wait here."""

    def __init__(self, path: Path, beginning: bytes, first: int) -> None:
        super().__init__(path, beginning, first)
        self.waiting: list[Chunk] = []
        self._pipe: CapturePipe | None = None
        self._bytes = self._frames = 0
        self._is_damaged = False

    def holds_more(self) -> bool:
        return bool(self.waiting)

    def judged_chunks(self) -> Iterator[Chunk]:
        """The frames before its position, of a file that has been opened again."""
        while (count := self.position.offset - self._frames) > 0 and not self.is_idle:
            for data, frames in self._next_chunks():
                if count > 0:
                    yield Chunk(data, frames[:count])
                if count < len(frames):
                    self._hold(Chunk(data, frames[max(count, 0) :]))
                count -= len(frames)

    def read(self) -> None:
        for _ in self.judged_chunks():
            pass
        for chunk in self._next_chunks():
            self._hold(chunk)

    def take(self, until: int) -> Iterator[Chunk]:
        while self.waiting:
            data, frames = self.waiting[0]
            count = len(frames)
            if self.position.reached > until:  # Else a wild time in between holds nothing up.
                count = int(np.maximum.accumulate(frames["time"]).searchsorted(until, "right"))
            if not count:
                return
            self.waiting[:1] = [Chunk(data, frames[count:])] if count < len(frames) else []
            self.position.offset += count
            yield Chunk(data, frames[:count])

    def _hold(self, chunk: Chunk) -> None:
        self.waiting.append(own_copy(*chunk))
        self.position.reached = int(chunk.frames["time"][-1])

    def _next_chunks(self) -> Iterator[Chunk]:
        self._pipe, self.is_idle = self._pipe or CapturePipe(str(self.path)), True
        if self._is_damaged:
            return
        self._is_damaged = True  # unless all of this block is read
        data = self.content.read(self._bytes, BUFFER_BYTES)
        self._bytes += len(data)
        for chunk in self._pipe.push(data):
            self._frames += len(chunk.frames)
            yield chunk
        self.is_idle, self._is_damaged = len(data) < BUFFER_BYTES, False


class FollowedCaptures:
    def __init__(
        self,
        path: Path,
        summary: Summary,
        bodies: bool,
        saved: dict[str, Any],
        rows: Set[RowKind] = NO_ROWS,
    ) -> None:
        self.path, self.summary, self.engine = path, summary, detecting_engine(bodies, rows)
        self.tails = Tails(path, self._open_tail, summary.unread, saved)
        self.frontier = Frontier(saved.get("patience", FIRST_PATIENCE))
        self.judged: int = saved.get("judged", 0)  # the time of the last frame or heartbeat
        self.is_at_rest = True  # The batches given so far and the position agree.
        self._watermark, self._judged_at = self.judged // SECOND, time.monotonic()

    def position(self) -> dict[str, Any]:
        return self.tails.position() | {"judged": self.judged, "patience": self.frontier.patience}

    def batches(self, stop: Event) -> Iterator[Batch]:
        with closing(self.tails):
            yield from self._replay(stop)
            while not stop.is_set():
                self.tails.look()
                has_read = self._read()
                for batch in self._judge():
                    self.is_at_rest, self._watermark = False, batch.watermark
                    yield batch
                describe(self.engine, self.summary)
                self.is_at_rest = True
                yield Batch(self._watermark)
                if not has_read:
                    stop.wait(POLL_SECONDS)

    def _open_tail(self, path: Path) -> CaptureTail | None:
        if not is_capture_file(path):
            self.tails.refuse_if_member(path)
            if logs_among([path]):
                raise InputError(f"{path}: is a log among captures; name it as a source of its own")
            return None
        if path != self.path and is_evidence(path):
            return None
        head = next(heads(path))
        if not (chunk := next(Parser(str(path), len(head)).push(head), None)):
            return None
        frame = chunk.frames[0]
        first = int(chunk.frames["time"][:2].min())
        return CaptureTail(path, head[: frame["offset"] + frame["captured"]], first)

    def _replay(self, stop: Event) -> Iterator[Batch]:
        """Bring the engine to where it was. What it gives on the way was judged by the last run."""
        room = REPLAY_BYTES
        for position in sorted(
            self.tails.positions.values(), key=lambda position: -position.reached
        ):
            if position.first <= self.judged and (room := room - position.size) >= 0:
                position.size = -1
        self.tails.look()
        begun = [tail for tail in self.tails.open.values() if tail.position.offset]
        starts = [(tail.position.first, self._judged_chunks(tail)) for tail in begun]
        for data, frames in merged(sorted(starts, key=lambda start: start[0])):
            for _ in self.engine.feed(data, frames[frames["time"] <= self.judged]):
                pass
            yield Batch(self._watermark)
            if stop.is_set():
                return
        for tail in begun:
            self.frontier.note(tail, 0)
        for _ in self.engine.heartbeat(self.judged) if self.judged else ():
            pass

    def _judged_chunks(self, tail: CaptureTail) -> Iterator[Chunk]:
        with noting(self.summary.unread):
            yield from tail.judged_chunks()

    def _read(self) -> bool:
        if not (tail := self.tails.earliest()) or tail.waiting:
            return False
        before = tail.position.reached
        with noting(self.summary.unread):
            tail.read()
        if tail.waiting:
            self.frontier.note(tail, before)
            self._admit(tail)
        return True

    def _admit(self, tail: CaptureTail) -> None:
        """A few late packets join the present. For more, the clock goes back."""
        times = [chunk.frames["time"] for chunk in tail.waiting]
        late = sum(int((each < self.judged - LATE_SECONDS * SECOND).sum()) for each in times)
        earliest = min(int(each.min()) for each in times)
        if self.frontier.is_backlog(late, self.judged - earliest):
            holding = (other for other in self.tails.open.values() if other.waiting)
            self.frontier.go_back([other.position.reached for other in holding])
            self.judged = earliest
        elif late:
            for each in times:
                each.clip(self.judged - SECOND, out=each)

    def _judge(self) -> Iterator[Batch]:
        until, pool = self.frontier.time(self.tails, self.judged), Pool()
        tails = sorted(self.tails.open.values(), key=lambda tail: tail.position.first)
        taken = [(rank, chunk) for rank, tail in enumerate(tails) for chunk in tail.take(until)]
        chunks: Iterator[Chunk] = (chunk for _, chunk in taken)
        if len({rank for rank, _ in taken}) > 1:
            for rank, chunk in taken:
                pool.add(rank, 0, chunk)
            chunks = pool.release(NEVER)
        for chunk in chunks:
            self.summary.read += len(chunk.frames)
            last, self._judged_at = int(chunk.frames["time"][-1]), time.monotonic()
            if not 0 < self.judged - last <= LATE_SECONDS * SECOND:
                self.judged = last
            yield from self.engine.feed(*chunk)
        yield from self.engine.flush()
        is_silent = time.monotonic() - self._judged_at > CLOSE_TICK_SECONDS
        if is_silent and self.frontier.is_at_newest and 0 < self.judged <= self.frontier.newest:
            self.judged = (self.frontier.newest // SECOND + 1) * SECOND
            yield from self.engine.heartbeat(self.judged)
