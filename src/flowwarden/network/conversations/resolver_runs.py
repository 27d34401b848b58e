"""Runs of lookups that a resolver fails, or answers with one and the same address."""

from typing import Any

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.addresses import is_listed
from flowwarden.packets.wire import be64
from flowwarden.records import EventKind

MAX_RESOLVERS, MAX_CLIENTS = 1 << 8, 1 << 12  # Those with the same hash share a row.
FEWEST_DOMAINS = 3
REPORTED_EVERY = 30  # seconds, for each client
_SERVER_FAILURE, _REFUSED = 2, 5

RUN = np.dtype(
    [
        ("key", "i8"),  # of the resolver and its answer
        ("first", "i8"),  # ticks
        ("tick", "i8"),
        ("before", "i8"),  # of the last different answer
        ("answer_high", "u8"),  # Both are 0 for a failure.
        ("answer_low", "u8"),
        ("src_high", "u8"),  # the latest client
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("count", "i8"),  # of `domains`
        ("domains", "i8", FEWEST_DOMAINS),
    ]
)


@entry
def follow_answers(
    tables: tuple[np.ndarray, np.ndarray],
    batch: tuple[np.ndarray, np.ndarray, np.ndarray],
    networks: np.ndarray,
    reports: np.ndarray,
) -> int:
    """Copies a run to `reports` if it has an inside address or many domains, or ends one that had.

    Returns how many. `tables` are the runs and when each client was last reported, and `batch` is
    events, text and domains.
    """
    (runs, reported), (events, text, domains), count = tables, batch, 0
    for index in range(len(events)):
        event, domain = events[index], domains[index]
        if event["kind"] != EventKind.DNS_ANSWER or not domain["is_listed"]:
            continue
        high: Any = np.uint64(0)
        low: Any = np.uint64(0)
        if event["detail_size"] == 16:
            start: Any = np.int64(event["detail_start"])
            high, low = np.uint64(be64(text, start)), np.uint64(be64(text, start + 8))
        elif event["code"] != _SERVER_FAILURE and event["code"] != _REFUSED:
            continue
        resolver = mix(event["dst_high"], event["dst_low"])
        run = runs[resolver & (len(runs) - 1)]
        was_general = run["count"] == FEWEST_DOMAINS
        has_grown = _extend(run, mix(mix(resolver, high), low), event["tick"], domain["key"])
        if not (was_general or run["count"] == FEWEST_DOMAINS or is_listed(networks, high, low)):
            continue
        client = mix(event["src_high"], event["src_low"]) & (len(reported) - 1)
        if has_grown or abs(event["tick"] - reported[client]) >= REPORTED_EVERY:
            reported[client], run["answer_high"], run["answer_low"] = event["tick"], high, low
            run["src_high"], run["src_low"] = event["src_high"], event["src_low"]
            run["dst_high"], run["dst_low"] = event["dst_high"], event["dst_low"]
            reports[count] = run
            count += 1
    return count


@kernel
def _extend(run: np.void, key: int, tick: int, domain: int) -> bool:
    """Whether the run has gained a domain."""
    if run["key"] != key or tick < run["tick"]:
        run["key"], run["first"], run["before"], run["count"] = key, tick, min(run["tick"], tick), 0
    run["tick"] = tick
    for index in range(run["count"]):
        if run["domains"][index] == domain:
            return False
    if run["count"] == FEWEST_DOMAINS:
        return False
    run["domains"][run["count"]] = domain
    run["count"] += 1
    return True
