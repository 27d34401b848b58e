"""How far followed files may be judged: never past what one of their writers may still bring."""

import time
from collections.abc import Collection

from flowwarden.sources.following.tails import SETTLE_SECONDS, Position, Tail, Tails
from flowwarden.text import SECOND

FIRST_PATIENCE, LONGEST_PATIENCE = 30, 600  # seconds that traffic is held for a silent writer
LONGEST_GAP = 60 * SECOND  # between a file and the next one of its writer
# So many late records or packets are a delivery of old traffic, and the clock goes back to them.
BACKLOG = 50
_SLACK = 2 * SECOND


class Frontier:
    """The wall clock only ends a wait. It never moves the frontier past what has been read."""

    def __init__(self, patience: float = FIRST_PATIENCE) -> None:
        self.patience = patience
        self.newest = 0  # that any file has reached
        self.newest_at = time.monotonic()  # when that was written
        self.is_at_newest = False
        self._arrivals: list[tuple[float, int]] = []  # when a file had reached what
        self._overdue = 0
        self._stragglers = 0

    def note(self, tail: Tail, before: int) -> None:
        """A tail has been read on from the time `before`."""
        if tail.position.reached < before - LONGEST_GAP:
            self.go_back()
        if tail.position.reached > self.newest:
            self.newest, self.newest_at = tail.position.reached, tail.changed_at
        self._arrivals.append((tail.changed_at, tail.position.reached))

    def go_back(self, held: Collection[int] = ()) -> None:
        """The clock has gone back. `held` are the times of traffic that is still to be judged."""
        self._arrivals = [(time.monotonic(), reached) for reached in held]
        self.newest, self._overdue, self._stragglers = max(held, default=0), 0, 0
        self.newest_at = time.monotonic()

    def is_backlog(self, count: int, lateness: int) -> bool:
        """Whether the late ones are too many, or too late, to be judged in the present."""
        self._stragglers = self._stragglers + count if count else 0
        if self._stragglers >= BACKLOG and lateness <= LONGEST_PATIENCE * SECOND:
            self.patience = min(self.patience + lateness / SECOND, LONGEST_PATIENCE)
        return self._stragglers >= BACKLOG or lateness > LONGEST_PATIENCE * SECOND

    def time(self, tails: Tails, judged: int) -> int:
        """All traffic before this has been read, or has been waited for long enough."""
        now = time.monotonic()
        overdue = (reached for at, reached in self._arrivals if now - at > self.patience)
        self._overdue = max([self._overdue, *overdue])
        self._arrivals = [mark for mark in self._arrivals if mark[1] > max(self._overdue, judged)]
        unread = {
            id(tail.position): tail.position for tail in tails.open.values() if not tail.is_idle
        }
        positions = tails.positions.values()
        idle = [p for p in positions if p.reached >= judged - _SLACK and id(p) not in unread]
        waited = min(
            (position.reached for position in _writers(idle, positions)), default=self.newest
        )
        if now - tails.newest_arrival < SETTLE_SECONDS:
            waited = min(waited, judged)  # Files often come several at a time.
        limits = (position.reached for position in unread.values())
        frontier = min([max(waited, self._overdue), self.newest, *limits])
        self.is_at_newest = frontier >= self.newest and not unread
        return frontier


def _writers(idle: list[Position], positions: Collection[Position]) -> list[Position]:
    """Those that no file has taken over from. Each file takes over from at most one."""
    writers, successors = [], set()
    for position in sorted(idle, key=lambda position: -position.reached):
        following = (
            other
            for other in positions
            if other.series == position.series
            and position.first < other.first
            and -_SLACK <= other.first - position.reached <= LONGEST_GAP
            and id(other) not in successors
        )
        if successor := min(following, key=lambda other: other.first, default=None):
            successors.add(id(successor))
        elif position.is_waited_for:
            writers.append(position)
    return writers
