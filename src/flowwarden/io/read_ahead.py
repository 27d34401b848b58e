"""Reading ahead on a second thread, so that decoding and judging each have a core."""

from collections import deque
from collections.abc import Callable, Iterator
from threading import Condition, Thread
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")


def read_ahead(
    items: Iterator[Item], limit: int = 3, size_of: Callable[[Item], int] = lambda _: 1
) -> Iterator[Item]:
    with ReadAhead(items, limit, size_of) as ahead:
        yield from ahead


class ReadAhead(Generic[Item]):
    """The same items, or their error. The thread pauses while those that wait exceed `limit`."""

    def __init__(self, items: Iterator[Item], limit: int, size_of: Callable[[Item], int]) -> None:
        self._waiting, self._room = deque[tuple[Item, int]](), limit
        self._changed = Condition()
        self._ending: BaseException | type[StopIteration] | None = None
        self._is_closed = False
        # A daemon, since a pipe that stays open must not keep an interrupted run alive.
        self._thread = Thread(target=self._read, args=(items, size_of), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def wait(self, seconds: float | None = 0) -> bool:
        """Whether the next item, or the end, has come within that time."""
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._waiting or self._ending, seconds))

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        self.wait(None)
        with self._changed:
            if not self._waiting and self._ending:
                raise self._ending
            item, size = self._waiting.popleft()
            self._room += size
            self._changed.notify()
            return item

    def _read(self, items: Iterator[Item], size_of: Callable[[Item], int]) -> None:
        try:
            while not self._is_closed:
                self._add(item := next(items), size_of(item))
        except BaseException as ending:  # noqa: BLE001 (raised again in the caller's thread)
            with self._changed:
                # A traceback would keep this thread's last item alive, in a cycle.
                self._ending = StopIteration if isinstance(ending, StopIteration) else ending
                self._changed.notify()

    def _add(self, item: Item, size: int) -> None:
        with self._changed:
            self._waiting.append((item, size))
            self._room -= size
            self._changed.notify()
            self._changed.wait_for(lambda: self._room >= 0 or self._is_closed)
