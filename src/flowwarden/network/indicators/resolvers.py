"""Which of the site's addresses look names up for others.

A resolver repeats its clients' questions upstream, follows CNAMEs, and refreshes its cache. None of
that shows that it has been taken over.
"""

from collections.abc import Callable

import numpy as np

from flowwarden.bounded import drop_oldest
from flowwarden.records import EVENT, Batch, EventKind, address_halves, address_text, end_to_end
from flowwarden.text import SECOND

MAX_RESOLVERS = 10_000
RELAYS_WITHIN = 5 * SECOND
_ENDS = ("src_high", "src_low", "dst_high", "dst_low")


class Resolvers:
    def __init__(self) -> None:
        self._questions = np.empty(0, EVENT)  # of this batch, and of the seconds before it
        self._times: dict[str, np.ndarray] = {}  # of those that were put to an address
        self._is_ours: Callable[[str], bool] = bool

    def note(self, batch: Batch, answered: dict[str, int], is_ours: Callable[[str], bool]) -> None:
        """`answered` gains each of the site's addresses, with when it first answered another."""
        events, self._is_ours, self._times = batch.events, is_ours, {}
        if not len(events):
            return
        since = events["tick"][0] * SECOND - RELAYS_WITHIN
        earlier = self._questions[self._questions["time"] >= since]
        self._questions = end_to_end(earlier, events[events["kind"] == EventKind.DNS_QUESTION])
        answers = np.flatnonzero(events["kind"] == EventKind.DNS_ANSWER)
        ends = np.column_stack([events[name][answers] for name in _ENDS])
        firsts = np.sort(np.unique(ends[:, 1] * np.uint64(1 << 32 | 1) ^ ends[:, 3], True)[1])
        times = events["time"][answers[firsts]].tolist()
        for halves, time in zip(ends[firsts].tolist(), times, strict=True):
            client, server = address_text(*halves[:2]), address_text(*halves[2:])
            if server not in answered and client != server and is_ours(server) and is_ours(client):
                answered[server] = time
        drop_oldest(answered, MAX_RESOLVERS)

    def was_just_asked(self, address: str, time: int) -> bool:
        """Whether another of the site's addresses had just put a question to it."""
        if (times := self._times.get(address)) is None:
            rows, (high, low) = self._questions, address_halves(address)
            rows = rows[(rows["dst_high"] == high) & (rows["dst_low"] == low)]
            askers = map(address_text, rows["src_high"].tolist(), rows["src_low"].tolist())
            is_other = np.array([each != address and self._is_ours(each) for each in askers], bool)
            times = self._times[address] = np.sort(rows["time"][is_other])
        return bool(times.searchsorted(time - RELAYS_WITHIN) < times.searchsorted(time, "right"))
