"""Load balancers: whose PROXY headers are believed, and what their clients do all at once.

Anyone can send such a header. So it counts only from a device that the site file calls a proxy, or
that sent one in the input of `learn`; a judge that learns by itself never comes to believe one.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import accumulate

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents import window_features
from flowwarden.incidents.window_features import CLIENT, FEATURES, OPEN_CONNECTIONS, SCALES
from flowwarden.network.detection import Policy
from flowwarden.network.detections.mqtt_habits import NEW_NAME
from flowwarden.network.detections.novel_minutes import NOVEL_MINUTE
from flowwarden.network.detections.presence import NEW_ADDRESS
from flowwarden.network.detections.stolen_names import STOLEN_CLIENT_ID, STOLEN_TOPIC
from flowwarden.network.finding import Finding, Measure
from flowwarden.network.habit_table import SITE, Sort, Standing
from flowwarden.network.ranges.attribution import RECONNECTING
from flowwarden.records import ANSWERED, CLOSED, MIDSTREAM, Batch, address_halves, address_text
from flowwarden.sources.proxied_clients import ProxiedClients
from flowwarden.text import SECOND, all_of

PROXY = Sort("proxy")  # of the site; the key is the proxy's address
ROLE = "proxy"
MAX_PAIRS, MAX_TICKS, MAX_NAMED = 10_000, 2_000, 5
# A server has dropped its clients if so many connections of one address end within a second. They
# may then take so many seconds to come back.
FEWEST_DROPPED, COMEBACK = 4, 600
SHORTEST_SESSION, LONGEST_DROP = 10 * SECOND, 5  # the second in ticks
_JOINED = MIDSTREAM | ANSWERED
_SLACK = 1.05  # for a few that connect twice
_THEFTS = {STOLEN_TOPIC.name, STOLEN_CLIENT_ID.name}  # Their first target is the name's owner.
_ABOUT_IDENTITY = {*_THEFTS, NEW_NAME.name, NEW_ADDRESS.name, NOVEL_MINUTE.name}
_OF_OPEN_SESSIONS = ("publishes", "published_bytes", "topics", "upload", "download")
# By client and server: ticks, each with a number of connections
Counts = dict[tuple[str, str], list[tuple[int, int]]]


@dataclass(frozen=True)
class BatchOfClients(Batch):
    """One in which the clients have taken their proxies' places."""


@dataclass
class ProxyState:
    clients: ProxiedClients = field(default_factory=ProxiedClients)
    first_headers: dict[str, int] = field(default_factory=dict)  # the tick, by believed sender
    unnamed: Counts = field(default_factory=dict)  # a proxy's, from before the input began
    dropped: Counts = field(default_factory=dict)  # of an address that always has many open
    dropped_sessions: Counts = field(default_factory=dict)  # of any address, if they had lasted


class Proxies(Policy):
    name = "proxies"

    def __init__(self, policies: Sequence[Policy], is_told_normal: bool) -> None:
        """`policies` are the site file's, which give devices their roles."""
        self.state: ProxyState = ProxyState()
        self._policies, self._is_told_normal = policies, is_told_normal
        self._to_learn: dict[str, int] = {}  # by address, the tick of its first header
        self._crowded = np.empty(0, np.uint64)  # the lower halves of addresses, as a sieve
        self._disbelieved: dict[str, None] = {}

    def on_model(self) -> None:
        usual = self.knowledge.limits.usual[1:, CLIENT, OPEN_CONNECTIONS, 0].tolist()
        counts = zip(self.knowledge.model.profiles, usual, strict=False)
        crowded = [address_halves(each.address)[1] for each, n in counts if n >= FEWEST_DROPPED]
        self._crowded = np.array(crowded, np.uint64)

    def is_proxy(self, address: str) -> bool:
        roles = (each.device_facts(address).get("role", "") for each in self._policies)
        return self._was_learned(address) or ROLE in map(str.casefold, roles)

    def _was_learned(self, address: str) -> bool:
        habit = self.judge.habits.get(SITE, PROXY, address)
        return habit is not None and habit.standing == Standing.VOUCHED

    def with_clients(self, batch: Batch) -> Batch:
        if isinstance(batch, BatchOfClients):
            return batch
        self._count_connections(batch.activity)
        batch = BatchOfClients(*(getattr(batch, each.name) for each in fields(batch)))
        return self.state.clients.rewrite(batch, self._is_believed)

    def _is_believed(self, address: str, tick: int) -> bool:
        if not self.is_proxy(address):
            if not self._is_told_normal:
                put_newest(self._disbelieved, address, None, MAX_NAMED)
                return False
            self._to_learn.setdefault(address, tick)
        if len(self.state.first_headers) < MAX_PAIRS:
            self.state.first_headers.setdefault(address, tick)
        return True

    def next_tick(self) -> int | None:
        return min(self._to_learn.values(), default=None)

    def on_tick(self, tick: int) -> tuple[()]:
        for address in [address for address, first in self._to_learn.items() if first <= tick]:
            self.judge.habits.note(SITE, PROXY, address, self._to_learn.pop(address))
        return ()

    def blind_spots(self) -> list[str]:
        if not self._disbelieved:
            return []
        senders = all_of(list(self._disbelieved))
        advice = f'If that is your load balancer, give it role = "{ROLE}" in the site file.'
        return [f"The PROXY headers of {senders} were not believed. {advice}"]

    def _count_connections(self, rows: np.ndarray) -> None:
        state, marks = self.state, np.ascontiguousarray(rows["marks"])
        ended = np.flatnonzero(marks & CLOSED)
        if self._policies or self.judge.habits.of(SITE, PROXY):  # Otherwise there is no proxy.
            found = _grouped(rows.compress(marks & _JOINED == _JOINED), 1)
            _add(state.unnamed, (each for each in found if self.is_proxy(each[0][0])))
        if len(ended) < FEWEST_DROPPED:
            return
        if len(self._crowded):
            of_crowds = ended[np.isin(rows["src_low"][ended], self._crowded)]
            _add(state.dropped, _grouped(rows.take(of_crowds), FEWEST_DROPPED))
        sessions = ended[rows["age"][ended] >= SHORTEST_SESSION]
        _add(state.dropped_sessions, _grouped(rows.take(sessions), FEWEST_DROPPED))

    def review(self, finding: Finding) -> Finding | None:
        if len(finding.sources) != 1 or not finding.sources.listed:
            return finding
        if finding.evidence in _ABOUT_IDENTITY:
            # A connection whose header was missed is some client's, and the names on it are too.
            parties = finding.sources.listed + finding.targets.listed[: finding.evidence in _THEFTS]
            return (
                None
                if any(self._sends_headers(each, finding.tick) for each in parties)
                else finding
            )
        if not finding.measures:
            return finding
        # What is excused is never learned, and `learn` must learn a gateway's many connections.
        returning = 0 if self._is_told_normal else self._returning(finding)
        unnamed = self._unnamed(finding)
        lead, *others = finding.measures
        judged = [lead, *(each for each in others if FEATURES[each.feature].kinds)]
        is_explained = (returning or unnamed) and all(
            (each.peak <= each.limit + self._allowance(each, returning, unnamed)).all()
            for each in judged
        )
        return None if is_explained else finding

    def _sends_headers(self, address: str, tick: int) -> bool:
        return self.state.first_headers.get(address, tick + 1) <= tick or self._was_learned(address)

    def _unnamed(self, finding: Finding) -> int:
        """The clients that count as the proxy itself, because their headers were not captured."""
        sends_headers = self._sends_headers(finding.sources.listed[0], finding.tick)
        return sum(count for _, count in _of(self.state.unnamed, finding)) if sends_headers else 0

    def _returning(self, finding: Finding) -> int:
        """The clients behind the source that have lately lost their server."""
        knowledge = self.knowledge
        baseline = knowledge.baselines.get(finding.sources.listed[0], 0)
        usual = knowledge.limits.usual[baseline, CLIENT, OPEN_CONNECTIONS, 0] * (baseline > 0)
        # Any more would let a flood's own connections excuse it.
        dropped = min(_largest_drop(self.state.dropped, finding), int(usual))
        return max(dropped, _largest_drop(self.state.dropped_sessions, finding))

    def _allowance(self, measure: Measure, returning: int, unnamed: int) -> np.ndarray:
        """For each scale. While the server is away, each of its clients may try once a second."""
        feature = measure.feature
        if feature == window_features.UNANSWERED:
            return np.multiply(SCALES, returning)
        if feature == OPEN_CONNECTIONS:
            # No more than were open before, or dropping them again and again would add up.
            return np.maximum(np.subtract(returning * _SLACK, measure.limit), 0) + unnamed
        each = self.knowledge.limits.usual[0, CLIENT, feature] * (
            FEATURES[feature].name in _OF_OPEN_SESSIONS
        )
        return np.nan_to_num(each) * unnamed + RECONNECTING.get(feature, 0) * returning


def _grouped(rows: np.ndarray, fewest: int) -> Iterator[tuple[tuple[str, str], int, int]]:
    """Each client and server with a tick, in order, and how many of the rows they have."""
    if len(rows) < fewest:
        return
    names = ("tick", "src_high", "src_low", "dst_high", "dst_low")
    keys = np.stack([rows[name].astype(np.uint64) for name in names], axis=1)
    keys = keys[np.lexsort(keys.T[::-1])]
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]).any(axis=1)))
    counts = np.diff(starts, append=len(keys))
    are_many = counts >= fewest
    for (tick, *ends), count in zip(
        keys[starts[are_many]].tolist(), counts[are_many].tolist(), strict=True
    ):
        yield (address_text(*ends[:2]), address_text(*ends[2:])), tick, count


def _add(counts: Counts, found: Iterable[tuple[tuple[str, str], int, int]]) -> None:
    for pair, tick, count in found:
        put_newest(counts, pair, [*counts.get(pair, ())[-MAX_TICKS:], (tick, count)], MAX_PAIRS)


def _of(counts: Counts, finding: Finding) -> list[tuple[int, int]]:
    pairs = ((finding.sources.listed[0], target) for target in finding.targets.listed)
    return [each for pair in pairs for each in counts.get(pair, ()) if each[0] <= finding.tick]


def _largest_drop(counts: Counts, finding: Finding) -> int:
    recent = sorted(each for each in _of(counts, finding) if each[0] >= finding.tick - COMEBACK)
    ticks, totals = [tick for tick, _ in recent], [0, *accumulate(count for _, count in recent)]
    ends = (bisect_right(ticks, tick + LONGEST_DROP) for tick in ticks)
    return max((totals[end] - totals[start] for start, end in enumerate(ends)), default=0)
