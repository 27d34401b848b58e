"""Generators that run on workers, a bounded way ahead of the process that takes their items."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock, get_ident
from typing import Any

from distributed import Client, Future

from flowwarden.cluster.worker_pool import WorkerLost, WorkerPool, WorkerReply, despite_losses
from flowwarden.errors import InputError
from flowwarden.io.progress import log
from flowwarden.io.streams import is_pipe, name_of

Stream = Callable[[], Iterable[Any]]  # gives the same items each time, and never None
RUN_BYTES = 1 << 23  # as stored; smaller files are read together
DEPTH = 8  # items that a stream is ahead at most
STREAMS_AHEAD = 2  # for each worker


def runs(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Neighbouring files that are worth a task together, named so that a worker finds them."""
    run, size = list[Path](), 0
    for path in paths:
        if is_pipe(path):
            raise InputError(f"{name_of(path)}: workers cannot read a pipe; name the files instead")
        if run and size + path.stat().st_size > RUN_BYTES:
            yield run
            run, size = [], 0
        run.append(path.absolute())
        size += path.stat().st_size
    if run:
        yield run


class _Notices(logging.Handler):
    """What one thread of a worker would tell the user."""

    def __init__(self) -> None:
        super().__init__()
        self.said: list[tuple[int, str]] = []
        self._thread = get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.said.append((record.levelno, record.getMessage()))


@contextmanager
def _noticing() -> Iterator[list[tuple[int, str]]]:
    log.addHandler(handler := _Notices())
    log.setLevel(logging.INFO)
    try:
        yield handler.said
    finally:
        log.removeHandler(handler)


class Cursor:
    """How far a stream has come on its worker. Tasks that ask for items may run in any order."""

    def __init__(self, stream: Stream) -> None:
        self.source = stream()
        self._items, self._lock = iter(self.source), Lock()
        self._ready: dict[int, tuple[Any, list[tuple[int, str]]]] = {}
        self._made = 0
        self._failure: Exception | None = None

    def take(self, index: int) -> tuple[Any, list[tuple[int, str]]]:
        """The item, or None past the end; and the notices that came with it."""
        with self._lock:
            if index >= self._made + DEPTH:
                raise WorkerLost  # It was restarted under its old address.
            while self._made <= index and not self._failure:
                try:
                    with _noticing() as said:
                        self._ready[self._made] = next(self._items, None), said
                    self._made += 1
                except Exception as error:  # noqa: BLE001 (raised below, for this and later items)
                    self._failure = error
            if index not in self._ready:
                raise self._failure or WorkerLost
            return self._ready.pop(index)


@dataclass
class _Open:
    cursor: Future
    asked: int = 0
    answers: deque[WorkerReply] = field(default_factory=deque)

    @property
    def taken(self) -> int:
        return self.asked - len(self.answers)


class Streams:
    """Stream n runs on worker n. They are to be begun in order, and may then be taken in any."""

    def __init__(self, crew: WorkerPool, streams: Sequence[Stream]) -> None:
        self._crew, self._streams = crew, streams
        self._open: dict[int, _Open] = {}
        self._begun = 0
        self._usual = DEPTH  # items in a stream; to ask past its end is a task wasted

    def cursor(self, number: int) -> Future:
        return self._open[number].cursor

    def next(self, number: int) -> Any:
        """None once the stream has ended; then `close` it."""
        ahead = STREAMS_AHEAD * len(self._crew)
        while self._begun < min(number + ahead, len(self._streams)):
            begin = partial(Cursor, self._streams[self._begun])
            self._open[self._begun] = _Open(self._crew.call(self._begun, begin))
            self._ask(self._begun)
            self._begun += 1
        self._ask(number)
        item, notices = self._crew.result(self._open[number].answers.popleft())
        for level, text in notices:
            log.log(level, "%s", text)
        return item

    def close(self, number: int) -> None:
        self._usual = self._open.pop(number).taken

    def _ask(self, number: int) -> None:
        """The more streams overlap in time, the less far each is ahead."""
        stream, crew = self._open[number], self._crew
        depth = min(DEPTH, max(1, DEPTH * STREAMS_AHEAD * len(crew) // len(self._open)))
        likely = self._usual if stream.taken < self._usual else 2 * stream.taken
        while len(stream.answers) < depth and stream.asked < likely:
            task = crew.call(number, Cursor.take, stream.cursor, stream.asked, priority=-1 - number)
            stream.answers.append(crew.fetch(task))
            stream.asked += 1


def in_turn(client: Client, streams: Sequence[Stream]) -> Iterator[Any]:
    """The items of one stream after another. A loss costs only the streams that were open."""
    ended = given = 0

    def work(crew: WorkerPool) -> Iterator[Any]:
        nonlocal ended, given
        rest = Streams(crew, streams[ended:])
        for number in range(len(streams) - ended):
            for item in islice(_items(rest, number), given, None):
                given += 1
                yield item
            ended, given = ended + 1, 0

    return despite_losses(client, work)


def _items(streams: Streams, number: int) -> Iterator[Any]:
    while (item := streams.next(number)) is not None:
        yield item
    streams.close(number)
