"""What `watch` can watch, behind one face."""

import socket
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from flowwarden.errors import InputError
from flowwarden.io.files import STDIN
from flowwarden.io.read_ahead import read_ahead
from flowwarden.io.streams import is_pipe, name_of
from flowwarden.live.blindness import Vitals
from flowwarden.records import NO_ROWS, Batch, RowKind
from flowwarden.sources.source import Source, memory_of

if TYPE_CHECKING:
    from flowwarden.packets.engine import Engine

# Of an interface's batches, while the judge is busy. Then the kernel's ring fills, and it drops.
MAX_WAITING_BYTES = 1 << 25


@dataclass(frozen=True)
class Request:
    source: str
    stop: Event
    capture_filter: str | None = None
    bodies: bool = False
    bookmark: dict[str, Any] | None = None  # of the last run
    timezone: str | None = None  # for a log's times that name none
    rows: frozenset[RowKind] = NO_ROWS  # for trained detectors
    is_alone: bool = True  # so that it may wait for its input

    def bookmarks(self) -> list[dict[str, Any]]:
        """One for each input of the last run."""
        return self.bookmark["position"].get("bookmarks", [self.bookmark]) if self.bookmark else []


@dataclass(frozen=True)
class Input:
    name: str
    source: Source
    batches: Iterator[Batch]  # at least one a second; they end once the run is asked to stop
    position: Callable[[], Any] | None = None  # if it can be read again from there
    is_resumed: bool = False
    is_at_rest: Callable[[], bool] = lambda: True  # so that the position can be taken
    is_catching_up: Callable[[], bool] = lambda: False  # with what a log already held

    @property
    def can_go_on(self) -> bool:
        """Whether the next run takes up where this one stops, and so keeps its incidents open."""
        return self.position is not None

    def bookmark(self) -> dict[str, Any] | None:
        return {"name": self.name, "position": self.position()} if self.position else None

    @property
    def engine(self) -> "Engine | None":
        """Only packets go through one."""
        return getattr(self.source, "engine", None)

    def vitals(self) -> Vitals:
        engine = self.engine
        return Vitals(
            read=self.source.summary.read,
            unread=self.source.summary.unread,
            dropped=getattr(self.source, "dropped", 0),
            evicted=engine.counters["evicted_flows"] if engine else 0,
            trouble=getattr(self.source, "trouble", None),
        )


def opener_of(source: str, capture_filter: str | None) -> Callable[[Request], Input]:
    """Refuses a mistyped source before anything is made. An interface comes before a file."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if source in interfaces:
        return _interface
    if capture_filter:
        raise InputError("--filter works on an interface; for a pipe, give the filter to tcpdump")
    if "://" in source:
        return _broker
    if (path := Path(source).expanduser()) == STDIN and sys.stdin.isatty():
        raise InputError("standard input is a terminal; pipe to it: tcpdump -U -w - | flowwarden")
    if not source or not (path == STDIN or path.exists()):
        raise InputError(
            f"{source}: no such interface, file or folder; the interfaces are "
            + ", ".join(interfaces)
        )
    return _pipe if is_pipe(path) else _followed


def _interface(request: Request) -> Input:
    if sys.platform != "linux":
        raise InputError(
            f"only on Linux is an interface read directly; pipe it: tcpdump -i {request.source} "
            "-U -w - | flowwarden watch - --state DIR"
        )
    from flowwarden.sources.interface.ring import Ring

    ring = Ring(request.source, request.capture_filter)  # It fills while the rest is loaded.
    from flowwarden.sources.interface.interface_source import InterfaceSource

    source = InterfaceSource(ring, request.stop, request.bodies, request.rows)
    return Input(request.source, source, read_ahead(source.batches(), MAX_WAITING_BYTES, memory_of))


def _pipe(request: Request) -> Input:
    from flowwarden.sources.pcap.pipe_source import PipeSource
    from flowwarden.sources.recognise import is_capture_file

    path = Path(request.source).expanduser()
    if not is_capture_file(path):
        return _followed(request)
    source = PipeSource(path, request.stop, request.bodies, request.rows)
    return Input(name_of(path), source, source.batches())


def _followed(request: Request) -> Input:
    from flowwarden.sources.following.follow import Follow

    path = Path(request.source).expanduser()
    name = name_of(path) if is_pipe(path) else str(path.absolute())
    position = next(
        (mark["position"] for mark in request.bookmarks() if mark["name"] == name), None
    )
    source = Follow(path, position, request.bodies, request.stop, request.timezone, request.rows)
    followed = Input(name, source, source.batches())
    if not request.is_alone:
        followed = replace(followed, is_catching_up=source.take_turns())
    if is_pipe(path):
        return followed
    return replace(
        followed,
        position=source.position,
        is_resumed=source.is_resumed,
        is_at_rest=source.is_at_rest,
    )


def _broker(request: Request) -> Input:
    from flowwarden.sources.broker import BrokerSource

    source = BrokerSource(request.source)  # which refuses a URL with a password
    return Input(request.source, source, read_ahead(_until(request.stop, source.batches())))


def _until(stop: Event, batches: Iterator[Batch]) -> Iterator[Batch]:
    for batch in batches:
        yield batch
        if stop.is_set():
            return
