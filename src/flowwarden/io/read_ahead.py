"""Reading ahead on a second thread, so that decoding and judging each have a core."""

from collections.abc import Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(batches: Iterator[Item], depth: int = 3) -> Iterator[Item]:
    ready: SimpleQueue[Item | None] = SimpleQueue()
    room, outcome = Semaphore(depth), Future[None]()

    def read() -> None:
        try:
            for batch in batches:
                ready.put(batch)
                room.acquire()
                if outcome.cancelled():
                    return
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(None)
        except BaseException as error:  # noqa: BLE001 (raised again in the caller's thread)
            if outcome.set_running_or_notify_cancel():
                outcome.set_exception(error)
        ready.put(None)

    # A daemon, since a pipe that stays open must not keep an interrupted run alive.
    Thread(target=read, daemon=True).start()
    try:
        while (batch := ready.get()) is not None:
            room.release()
            yield batch
        outcome.result()
    finally:
        outcome.cancel()
        room.release()
