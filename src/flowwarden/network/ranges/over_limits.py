"""Counts that are over a device's limits, followed for as long as their incident is open."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from flowwarden.incidents.evidence_table import Evidence, Maturity
from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.incidents.window_features import (
    BREAK_INS,
    CLIENT,
    FEATURES,
    FLOORS,
    MINUTE,
    NAMES,
    PROBED_HOSTS,
    SCALES,
    SERVER,
    UNANSWERED,
    VIOLATIONS,
)
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import sighted
from flowwarden.network.finding import LOW, MEDIUM, Finding
from flowwarden.network.habit_table import CALLER
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.ranges.examination import Examination, Trail
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.network.windows.windows import JudgedTick, Side, Windows
from flowwarden.records import LOGIN_PORTS, EventKind
from flowwarden.text import DAY_SECONDS, SECOND

KINDS = ("scan", "brute-force")
STANDING = 6 * 3600  # seconds without evidence after which such an incident closes
# A flood also has many sources, but they come together.
FEWEST_STRANGERS, FEWEST_MINUTES = 10, 5


def mark_background(
    finding: Finding, windows: Windows, knowledge: Knowledge, exposed: dict[int, int]
) -> None:
    """`exposed` has, by key, the tick until which a server counts as exposed."""
    if finding.kind not in KINDS or any(m.feature == BREAK_INS for m in finding.measures):
        return
    if any(map(knowledge.is_inside, finding.sources.listed)):
        return
    key = key_of_address(finding.targets.listed[0])
    server = windows.side(2 * windows.find(key) + SERVER)
    if exposed.get(key, 0) <= finding.tick:
        if not _is_exposed(windows, server):
            return
        exposed[key] = finding.tick + DAY_SECONDS
    lead = finding.measures[0]
    cell = server.baseline, SERVER, lead.feature
    was_learned = server.baseline and (knowledge.limits.usual[cell] > FLOORS[lead.feature]).any()
    is_as_usual = was_learned and (np.array(lead.peak) <= knowledge.limits.medium[cell]).all()
    finding.level = LOW if is_as_usual else min(finding.level, MEDIUM)
    finding.is_background, finding.hold = True, STANDING


def _is_exposed(windows: Windows, server: Side) -> bool:
    links = windows.links(server, since=windows.tick - 3600)
    rows = links.rows
    is_tried = ~rows["is_answered"] | np.isin(rows["dst_port"], LOGIN_PORTS)
    is_stranger = is_tried & rows["is_from_remote"] & ~rows["is_usual_peer"]
    minutes = rows["first"][is_stranger] // (60 * SECOND)
    strangers = np.unique(links.peers[is_stranger])
    return len(strangers) >= FEWEST_STRANGERS and len(np.unique(minutes)) >= FEWEST_MINUTES


BROKEN_RULE = Evidence(
    "broken_rule", "Which rule of MQTT a malformed message broke. It only explains `violations`."
)
IDLE = 3 * SCALES[-1]  # longer than the hold of any incident but a standing one


@dataclass
class Trails:
    by_side: dict[tuple[int, int], Trail] = field(default_factory=dict)  # a device's key and role
    exposed: dict[int, int] = field(default_factory=dict)
    tidied: int = 0


class OverLimits(Detection):
    name = "ranges"
    evidence = (*FEATURES, BROKEN_RULE)

    def __init__(self) -> None:
        self.state: Trails = Trails()
        self._sides: dict[str, set[tuple[int, int]]] = {}  # by case

    def on_model(self) -> None:
        self._sides = {}
        for side, trail in self.state.by_side.items():
            self._sides.setdefault(trail.case, set()).add(side)

    def examine(self, judged: JudgedTick) -> Iterator[Finding]:
        """The judge calls this last in each tick that has sightings, or sides over a limit."""
        if judged.reports:
            self._drop_idle(judged.tick)
        # The strongest first, so that what merely echoes it finds it there.
        found = sorted(
            self._examine(judged.reports), key=lambda f: (-f[0].level, not f[0].is_attack)
        )
        for finding, side in found:
            trail = self.state.by_side[side]
            finding.hold = max(finding.hold, 2 * SCALES[trail.scale])
            yield finding
            trail.case = finding.case
            self._sides.setdefault(finding.case, set()).add(side)
            for measure in finding.measures if finding.is_attack else ():
                trail.measures[measure.feature].case = finding.case
        for seen in judged.sightings:
            # The count decides whether it matters. The broken rule only explains.
            if seen.kind == EventKind.VIOLATION and self.judge.involves(seen.key):
                deed = f"broke a rule of MQTT: {seen.text}"
                finding = sighted(BROKEN_RULE, judged.tick, seen, f"violation:{seen.text}", deed)
                own = self.state.by_side.get((seen.key, CLIENT), Trail())
                finding.is_excused = VIOLATIONS in own.excused
                yield finding

    def _examine(self, reports: list[int]) -> Iterator[tuple[Finding, tuple[int, int]]]:
        windows, trails = self.judge.windows, self.state.by_side
        for cell, row in enumerate(reports):
            side = windows.side(row)
            trail = trails.get((side.key, side.role)) or Trail()
            look = Examination(windows, self.knowledge, side, trail)
            if cell >= MAX_LISTED and not trail.measures and self._is_one_of_a_crowd(look):
                windows.report_again(row, SCALES[MINUTE])
                continue
            findings = look.findings() if look.has_news() else []
            if findings:
                trails[side.key, side.role], trail.found = trail, look.tick
                trail.choose_scale(look.tick)  # Only a finding can lengthen its incident's hold.
                windows.follow(row, trail.scale)
            if findings or trail.unreported:
                trail.thin_out()
            windows.report_again(row, trail.gap)
            for finding in findings:
                mark_background(finding, windows, self.knowledge, self.state.exposed)
                if finding.level > LOW and not finding.is_attack and self._is_a_persons(finding):
                    finding.level = LOW
                if finding.level > LOW and self._is_a_retry_loop(finding, side):
                    finding.level = LOW
                if finding.level == LOW and self._is_an_unusual_crowd(finding):
                    finding.level, finding.maturity = MEDIUM, Maturity.STEADY
                if finding.lead == NAMES[PROBED_HOSTS] and finding.is_attack:
                    # Many devices that sweep one port at once have caught the same worm.
                    finding.cause = f"sweep of {sorted(finding.services)}"
                yield finding, (side.key, side.role)

    def _is_a_persons(self, finding: Finding) -> bool:
        sources = finding.sources.listed
        return len(sources) == 1 and self.judge.habits.is_a_persons(sources[0])

    def _is_a_retry_loop(self, finding: Finding, side: Side) -> bool:
        """A quiet server's lower floors are not for its own clients, which retry when it fails."""
        row = self.knowledge.features[UNANSWERED]
        if finding.lead != row.name or side.role != SERVER:
            return False
        if any(m.level > LOW and m.feature != UNANSWERED for m in finding.measures):
            return False
        if (np.array(finding.measures[0].peak) > row.alarm * np.array(row.floor)).any():
            return False
        windows = self.judge.windows
        links = windows.links(side)
        rows = links.rows[windows.link_counts(links, UNANSWERED, MINUTE) > 0]
        return len(rows) > 0 and bool(rows["is_usual_port"].all())

    def _is_an_unusual_crowd(self, finding: Finding) -> bool:
        """A server's callers are known long before its ranges are."""
        row, habits, server = self.knowledge.features[UNANSWERED], self.judge.habits, finding.device
        if finding.lead != row.name or habits.is_a_persons(server):
            return False
        strangers = len(finding.sources) - len(
            self.judge.windows.real_devices(finding.sources.keys)
        )
        return strangers >= row["crowd"] and bool(habits.maturity(habits.device_of(server), CALLER))

    def _is_one_of_a_crowd(self, look: Examination) -> bool:
        """Whether a client does nothing but what its one server is reported to get from many."""
        windows = self.judge.windows
        servers = set(windows.links(look.side).peers.tolist())
        if look.side.role != CLIENT or len(servers) != 1:
            return False
        server = self.state.by_side.get((windows.devices["key"].item(servers.pop()), SERVER))
        return server is not None and look.over.keys() <= server.of_a_crowd

    def close(self, case_id: str) -> None:
        """The sides that were part of this case count from zero again."""
        trails, sides = self.state.by_side, sorted(self._sides.pop(case_id, ()))
        self._drop([side for side in sides if side in trails and trails[side].case == case_id])

    def rewind(self) -> None:
        self.state, self._sides = Trails(), {}

    def _drop_idle(self, tick: int) -> None:
        """A standing incident outlives the strangers that were part of it."""
        state = self.state
        if tick >= state.tidied + SCALES[-1]:
            self._drop([side for side, trail in state.by_side.items() if trail.found < tick - IDLE])
            state.exposed = {key: until for key, until in state.exposed.items() if until > tick}
            state.tidied = tick

    def _drop(self, sides: list[tuple[int, int]]) -> None:
        windows = self.judge.windows
        for key, role in sides:
            del self.state.by_side[key, role]
            if device := windows.find(key):
                windows.follow(2 * device + role, 0)
                windows.report_again(2 * device + role, 0)
                windows.mark_handled(2 * device + role)
                windows.state.sides["cleared"][2 * device + role] = windows.tick
