"""Who is behind a side's count."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.incidents.sample_flows import MAX_SAMPLES, sample_flow
from flowwarden.incidents.window_features import CLIENT, HOUR, MINUTE, PEERS, PROBED_HOSTS, SCALES
from flowwarden.network.finding import Parties
from flowwarden.network.windows.windows import Links, Side, Windows
from flowwarden.records import ARP
from flowwarden.text import SECOND

MAIN_SHARE = 0.9
MAX_SERVICES = 8


@dataclass
class Blame:
    others: Parties
    devices: np.ndarray  # those that are listed
    start: int
    end: int
    services: set[tuple[int, int]]
    flows: list[dict[str, Any]]


def blame(
    windows: Windows, side: Side, links: Links, shares: np.ndarray, cell: tuple[int, int]
) -> Blame | None:
    """The peers that have the larger `shares` of a (feature, scale), leaving out bystanders."""
    feature, scale = cell
    places = shares.nonzero()[0]
    if not len(places):
        return None
    if len(places) > 1:
        groups = _services(links.rows) if feature == PROBED_HOSTS else links.peers
        places = places[_is_main(groups[places], shares[places])]
        places = places[np.lexsort((links.rows["first"][places], -shares[places]))]
    rows, peers = links.rows.take(places), links.peers[places]
    listed = _first_distinct(peers, MAX_LISTED)
    others = Parties(
        set(windows.state.devices["key"][peers].tolist()),
        list(map(windows.address, listed.tolist())),
        int(side.counts[PEERS, HOUR]) if side.is_crowded and len(peers) > MAX_LISTED else 0,
    )
    services = _first_distinct(np.sort(_services(rows)), MAX_SERVICES).tolist()
    samples = zip(peers[:MAX_SAMPLES].tolist(), rows[:MAX_SAMPLES], strict=True)
    return Blame(
        others,
        listed,
        *_span(windows, side, rows, scale),
        {divmod(service, 1 << 16) for service in services},
        [_flow(side, windows.address(p), row) for p, row in samples if row["protocol"] != ARP],
    )


def main_peers(peers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    peers = peers[shares > 0]
    return peers[_is_main(peers, shares[shares > 0])] if len(peers) > 1 else peers


def _first_distinct(values: np.ndarray, most: int) -> np.ndarray:
    firsts = dict.fromkeys(values[:most].tolist())
    if len(firsts) < most < len(values) and (values != values[0]).any():
        firsts = dict.fromkeys(values.tolist())
    return np.array(list(islice(firsts, most)))


def _services(rows: np.ndarray) -> np.ndarray:
    return rows["protocol"].astype(np.int64) << 16 | rows["dst_port"]


def _is_main(groups: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The groups that make up most of the total, and all that are of their order of size."""
    if (groups == groups[0]).all():
        return np.ones(len(groups), bool)
    _, group = np.unique(groups, return_inverse=True)
    totals = np.bincount(group, shares)
    ranked = np.sort(totals)[::-1]
    smallest = ranked[np.searchsorted(np.cumsum(ranked), MAIN_SHARE * ranked.sum())]
    return totals[group] >= smallest / 4


def _span(windows: Windows, side: Side, rows: np.ndarray, scale: int) -> tuple[int, int]:
    # A link with an ordinary past says nothing about when this began.
    opened, firsts, is_usual = windows.starts[scale] * SECOND, rows["first"], rows["is_usual_port"]
    has_past = is_usual | (firsts < opened - SCALES[scale] * SECOND)
    start = int(np.maximum(firsts, opened * has_past).min())
    end = int(rows["last"].max())
    # Nor does its last packet say when a burst ended.
    burst = int(windows.state.sides["last_burst"][side.row]) + 1
    if burst > windows.starts[MINUTE] and is_usual.all():
        end = min(end, burst * SECOND)
    return min(start, end), end


def _flow(side: Side, peer: str, link: Any) -> dict[str, Any]:
    client, server = (side.address, peer) if side.role == CLIENT else (peer, side.address)
    time = int(link["opened"] or link["first"])
    ports = int(link["src_port"]), int(link["dst_port"])
    return sample_flow(time, (client, server), ports, int(link["protocol"]))
