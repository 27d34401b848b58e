"""Range and kind: a side that is over its limits becomes findings."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from flowwarden.incidents import window_features
from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.incidents.window_features import (
    CLIENT,
    FEATURES,
    FLOORS,
    MINUTE,
    NAMES,
    SCALES,
    SERVER,
)
from flowwarden.network.finding import MEDIUM, Finding, Measure, Parties
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.ranges import measuring
from flowwarden.network.ranges.attack_naming import name_attack, named_cells
from flowwarden.network.ranges.attribution import LinkShares, blame, main_peers
from flowwarden.network.windows.windows import Side, Windows

LONGEST_GAP = 16  # seconds; after that, only the ends of windows are reported
EXCUSED_GAP = 4  # The windows do not know where a label's allowance ends.
WINDOWS_BEFORE_LONGER = 4


@dataclass
class Trail:
    case: str = ""
    gap: int = 1  # seconds until the next report
    scale: int = MINUTE  # at whose ends it is reported
    found: int = 0  # the tick of its latest finding
    measures: dict[int, Measure] = field(default_factory=dict)
    unreported: set[int] = field(default_factory=set)  # features that have grown since then
    excused: set[int] = field(default_factory=set)  # features that a label covers
    of_a_crowd: set[int] = field(default_factory=set)  # features with too many sources to list
    culprits: dict[int, list[int]] = field(default_factory=dict)  # who began each of those counts

    def thin_out(self) -> None:
        longer = 2 * self.gap if self.gap < LONGEST_GAP else 2 * SCALES[-1]
        self.gap = EXCUSED_GAP if self.excused else longer

    def choose_scale(self, tick: int) -> None:
        measures = self.measures.values()
        age = 0 if self.excused else tick - max(measure.first_tick for measure in measures)
        self.scale = MINUTE
        for scale in range(MINUTE + 1, len(SCALES)):
            is_old_enough = age >= WINDOWS_BEFORE_LONGER * SCALES[scale]
            if is_old_enough and any(m.peak[scale] > m.limit[scale] for m in measures):
                self.scale = scale


SCAN_LINKS = 30  # fewer than make a flood of the quietest server
PROBES = [window_features.DEAD_PORTS, window_features.PROBED_HOSTS]
NOTICEABLE = FLOORS / 2


class Examination:
    """One look at one side."""

    def __init__(self, windows: Windows, knowledge: Knowledge, side: Side, trail: Trail) -> None:
        self.windows, self.knowledge, self.side, self.trail = windows, knowledge, side, trail
        self.tick = windows.tick
        self.over: dict[int, list[int]] = {}  # by feature, the scales that are over their limit
        is_over = side.counts > knowledge.limits.low[side.baseline, side.role]
        for cell in is_over.ravel().nonzero()[0].tolist():
            self.over.setdefault(cell // len(SCALES), []).append(cell % len(SCALES))
        self.going: list[int] = []  # the features that are out of range and still growing

    def has_news(self) -> bool:
        """Bring the measures up to date. Mere growth can wait for the end of the minute."""
        side, trail, limits = self.side, self.trail, self.knowledge.limits
        has_news = self.tick % SCALES[MINUTE] == SCALES[MINUTE] - 1 or bool(trail.excused)
        for feature, measure in trail.measures.items():
            level = measure.level
            if measuring.update(measure, self.windows, side, limits):
                trail.unreported.add(feature)
            has_news |= measure.level > level
        begun = self.over.keys() - trail.measures.keys()
        self.going = sorted(begun | trail.unreported)
        return bool(begun or (has_news and trail.unreported))

    def findings(self) -> list[Finding]:
        side, trail = self.side, self.trail
        shares = LinkShares(self.windows, self.knowledge, side)
        if not trail.measures and self._may_be_a_scan(shares):
            return []
        trail.unreported.clear()
        going = self.going
        if side.role == SERVER and (ordinary := [f for f in going if self._is_ordinary(shares, f)]):
            self.windows.mark_handled(side.row, ordinary)
            going = [feature for feature in going if feature not in ordinary]
        for feature in going if side.role == SERVER else ():
            self._follow_culprit(shares, feature)
        found = []
        excused = {feature for feature in going if self._is_excused(shares, feature)}
        for is_excused, features in ((False, set(going) - excused), (True, excused)):
            measures = [self._measure(feature, is_excused) for feature in sorted(features)]
            causes = self._by_time(measures)
            if side.role == SERVER:
                causes = (cause for some in causes for cause in self._by_clients(shares, some))
            found += [self._finding(shares, cause) for cause in causes]
        return [finding for finding in found if finding]

    def _may_be_a_scan(self, shares: LinkShares) -> bool:
        """A fast scan looks like a flood for the second that its probes have to be answered."""
        links, side = shares.links, self.side
        medium = self.knowledge.limits.medium[side.baseline, side.role]
        if len(links.peers) < SCAN_LINKS or (side.counts[PROBES] > medium[PROBES]).any():
            return False
        waiting = links.peers[links.rows["due"] > 0]
        most = len(waiting) if self.side.role == CLIENT else np.bincount(waiting).max(initial=0)
        return bool(most >= SCAN_LINKS) and self.side.counts[window_features.PROBED_HOSTS, 0] < 1

    def _follow_culprit(self, shares: LinkShares, feature: int) -> None:
        """Where one client takes over from another, the server's count begins again."""
        trail, first = self.trail, self.trail.culprits.get(feature)
        if feature in trail.measures and (first is None or len(first) > MAX_LISTED):
            return
        peers = main_peers(shares.links.peers, self._blamed(shares, feature))
        peers = peers[:1] if (peers == peers[:1]).all() else np.unique(peers)[: MAX_LISTED + 1]
        keys = self.windows.state.devices["key"][peers].tolist()
        if first is not None and len(keys) == 1 and keys[0] not in first:
            trail.measures.pop(feature, None)
        if feature not in trail.measures:
            trail.culprits[feature] = keys

    def _is_ordinary(self, shares: LinkShares, feature: int) -> bool:
        """Whether a server's count is only its own clients, each doing what it usually does."""
        scales = self.over.get(feature, [])
        return bool(scales) and shares.are_small(feature, scales, less_excused=False)

    def _is_excused(self, shares: LinkShares, feature: int) -> bool:
        if not self.knowledge.excused:
            return False
        if shares.is_allowed(feature):
            return True
        scales = self.over.get(feature) or [self.trail.scale]
        return shares.has_excused(feature) and shares.are_small(feature, scales, less_excused=True)

    def _measure(self, feature: int, is_excused: bool) -> Measure:
        """What was excused is no part of what is reported afterwards."""
        trail = self.trail
        if feature not in trail.measures or (feature in trail.excused and not is_excused):
            limits, scale = self.knowledge.limits, self._scale(feature)
            trail.measures[feature] = measuring.begin(self.side, limits, feature, scale, self.tick)
        (trail.excused.add if is_excused else trail.excused.discard)(feature)
        return trail.measures[feature]

    def _by_time(self, measures: list[Measure]) -> Iterator[list[Measure]]:
        """What has only now begun is another cause than what has just stopped."""
        has_begun = any(m.first_tick == self.tick and FEATURES[m.feature].kinds for m in measures)
        is_stopped = [has_begun and m.first_tick < self.tick and not m.latest[0] for m in measures]
        for wanted in (True, False):
            if some := [m for m, each in zip(measures, is_stopped, strict=True) if each == wanted]:
                yield some

    def _by_clients(self, shares: LinkShares, measures: list[Measure]) -> Iterator[list[Measure]]:
        """Two attacks on one server share its windows, but not their clients."""
        left = sorted(
            measures, key=lambda m: (not FEATURES[m.feature].kinds, -m.level, -m.strength)
        )
        peers = shares.links.peers
        while len(left) > 1 and (peers != peers[:1]).any():
            blamed = [self._blamed(shares, measure.feature) for measure in left]
            is_theirs = np.isin(peers, main_peers(peers, blamed[0]))
            is_same = [2 * (each @ is_theirs) >= each.sum() for each in blamed[1:]]
            yield [left[0], *compress(left[1:], is_same)]
            left = list(compress(left[1:], np.logical_not(is_same)))
        if left:
            yield left

    def _blamed(self, shares: LinkShares, feature: int) -> np.ndarray:
        scale = max(self._scale(feature), self.trail.scale)
        each = shares.of(feature, scale, less_excused=feature not in self.trail.excused)
        if self.side.role == CLIENT:
            return each
        # A server's window still holds the attacker before, who has been reported and has left.
        since = each * (shares.links.ticks > self.trail.found)
        return since if np.count_nonzero(since) else each

    def _scale(self, feature: int) -> int:
        """The shortest window that is over its limit."""
        return self.over.get(feature, [MINUTE])[0]

    def _finding(self, shares: LinkShares, measures: list[Measure]) -> Finding | None:
        side, knowledge, trail = self.side, self.knowledge, self.trail
        # The classifier should see this cause alone, and not what is left of an earlier one.
        counts = np.where(knowledge.limits.is_visible, side.counts, np.nan)
        for feature in trail.measures.keys() - {measure.feature for measure in measures}:
            counts[feature] *= 0
        naming = name_attack(knowledge, side, counts, measures)
        lead = naming.lead
        cell = lead.feature, self._scale(lead.feature)
        others = blame(self.windows, side, shares.links, self._blamed(shares, lead.feature), cell)
        if others is None:
            return None
        for measure in measures:
            measuring.fit_to_span(measure, others.start, others.end)
            counts[measure.feature] = np.maximum(counts[measure.feature], measure.peak)
        features = named_cells(side.role, counts)
        own = {side.address: np.fmax(counts, 0)} if side.role == CLIENT else {}  # without NaN
        if side.role == SERVER and len(others.others) <= MAX_LISTED:
            # A label covers what the sources did, so it needs their own counts.
            theirs = self.windows.counts_of(2 * others.devices)
            features |= named_cells(CLIENT, theirs.max(axis=0))
            own = dict(zip(others.others.listed, theirs, strict=True))
        elif side.role == SERVER and lead.feature not in trail.excused:
            trail.of_a_crowd.update(measure.feature for measure in measures)
        itself = Parties.of(side.key, side.address)
        level = max(measure.level for measure in measures)
        return Finding(
            self.tick,
            naming.kind,
            level if naming.is_attack else min(level, MEDIUM),
            NAMES[lead.feature],
            side.address,
            sources=itself if side.role == CLIENT else others.others,
            targets=others.others if side.role == CLIENT else itself,
            start=others.start,
            end=others.end,
            strength=lead.strength,
            hold=SCALES[cell[1]],
            footprint=set(compress(NAMES, (counts > NOTICEABLE).any(axis=1).tolist())),
            measures=[copy(m) for m in (lead, *(m for m in measures if m is not lead))],
            reasons=naming.reasons,
            services=others.services,
            flows=others.flows,
            features=features,
            own_counts={
                (source, measure.feature): window[measure.feature].tolist()
                for source, window in own.items()
                for measure in measures
            },
            evidence=NAMES[lead.feature],
            case=lead.case,
            is_attack=naming.is_attack,
            is_excused=lead.feature in trail.excused,
        )
