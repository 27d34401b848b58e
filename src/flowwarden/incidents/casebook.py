"""The open cases, indexed by their tags and by when they are next due.

Finding a finding's case, and the next one to close, costs the same however many are open.
"""

from collections.abc import Hashable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count, islice
from typing import Generic, TypeVar

AnyCase = TypeVar("AnyCase")
MAX_CANDIDATES = 16  # for each tag: the cases that were given it last


class Casebook(Generic[AnyCase]):
    def __init__(self) -> None:
        self.open: dict[str, AnyCase] = {}  # by id
        self._numbers: dict[str, int] = {}  # in order of opening
        self._opened = count()
        self._by_tag: dict[Hashable, dict[str, None]] = {}
        self._tags: dict[str, set[Hashable]] = {}
        self._timers: list[tuple[int, int, str]] = []  # a heap: time, number, id
        self._due: dict[str, int] = {}  # the time of each case's one valid timer

    def add(self, name: str, case: AnyCase) -> None:
        self.open[name], self._numbers[name], self._tags[name] = case, next(self._opened), set()

    def tag(self, name: str, tags: Iterable[Hashable]) -> None:
        known = self._tags[name]
        for tag in tags:
            if tag not in known:
                known.add(tag)
                self._by_tag.setdefault(tag, {})[name] = None

    def tagged(self, tags: Iterable[Hashable]) -> list[AnyCase]:
        """Oldest first."""
        names: set[str] = set()
        for tag in tags:
            if some := self._by_tag.get(tag):
                names.update(islice(reversed(some), MAX_CANDIDATES))
        return list(map(self.open.__getitem__, sorted(names, key=self._numbers.__getitem__)))

    def set_timer(self, name: str, due: int) -> None:
        if due != self._due.get(name):
            self._due[name] = due
            heappush(self._timers, (due, self._numbers[name], name))

    def next_due(self) -> int | None:
        timers = self._timers
        while timers and self._due.get(timers[0][2]) != timers[0][0]:
            heappop(timers)
        return timers[0][0] if timers else None

    def take_due(self, now: int) -> Iterator[AnyCase]:
        """The caller sets a new timer for each, or closes it."""
        while (due := self.next_due()) is not None and due <= now:
            name = heappop(self._timers)[2]
            del self._due[name]
            yield self.open[name]

    def close(self, name: str) -> None:
        for tag in self._tags.pop(name):
            del self._by_tag[tag][name]
            if not self._by_tag[tag]:
                del self._by_tag[tag]
        del self.open[name], self._numbers[name]
        self._due.pop(name, None)
