"""Looking addresses and names up in all the lists at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flowwarden.network.addresses import network_text
from flowwarden.network.indicators.indicator_lists import JA4_SIZE, IndicatorList

_ALL_ONES = (1 << 64) - 1


class Listing(NamedTuple):
    entry: str
    list: IndicatorList
    host_bits: int = 0


class IndicatorIndex:
    def __init__(self, lists: Sequence[IndicatorList] = ()) -> None:
        self.lists = lists
        self.has_domains = any(each.domains for each in lists)
        listed = [fingerprint for each in lists for fingerprint in each.fingerprints]
        self.fingerprints = np.unique(np.array(listed, f"S{JA4_SIZE}"))
        spans = [np.empty((2, 0), np.uint64)]
        spans += [_spans(bits, some) for each in lists for bits, some in each.prefixes.items()]
        firsts, lasts = np.concatenate(spans, axis=1)
        order = np.argsort(firsts)
        self._firsts, self._reach = firsts[order], np.maximum.accumulate(lasts[order])
        self.has_addresses = bool(len(order))

    def may_hold(self, high: np.ndarray, low: np.ndarray) -> np.ndarray:
        """For a column of addresses. Exact for IPv4; of IPv6 it looks at the first 64 bits."""
        keys = np.where(high == 0, low, high)
        before = np.searchsorted(self._firsts, keys, "right") - 1
        return (before >= 0) & (self._reach[before] >= keys)

    def of_address(self, number: int) -> Iterator[Listing]:
        for each in self.lists:
            for bits in sorted(each.prefixes):
                if number >> bits in each.prefixes[bits]:
                    yield Listing(network_text(bits, number >> bits), each, bits)

    def of_domain(self, name: str) -> Listing | None:
        """A listed domain includes every name under it."""
        while "." in name:
            for each in self.lists:
                if name in each.domains:
                    return Listing(name, each)
            name = name.partition(".")[2]
        return None

    def of_fingerprint(self, ja4: str) -> Listing:
        return next(Listing(ja4, each) for each in self.lists if ja4 in each.fingerprints)


def _spans(bits: int, prefixes: set[int]) -> np.ndarray:
    """(2, networks): the first and the last key of each, as `may_hold` makes them."""
    firsts = [prefix << bits for prefix in prefixes] if bits else prefixes
    short = np.array([first for first in firsts if first <= _ALL_ONES], np.uint64)
    long = np.array([first >> 64 for first in firsts if first > _ALL_ONES], np.uint64)
    short_hosts, long_hosts = ((1 << min(n, 64)) - 1 for n in (bits, max(bits - 64, 0)))
    lasts = short | np.uint64(short_hosts), long | np.uint64(long_hosts)
    return np.stack([np.concatenate([short, long]), np.concatenate(lasts)])
