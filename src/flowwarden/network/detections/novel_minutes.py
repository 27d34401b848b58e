"""Minutes whose combination of counts is unlike any that was learned."""

from collections.abc import Iterator

import numpy as np

from flowwarden.incidents.evidence_table import Evidence, Join
from flowwarden.incidents.window_features import CLIENT, MINUTE, ROLES, SERVER, cell_name
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import of_minute
from flowwarden.network.detections.presence import A_PERSONS
from flowwarden.network.finding import Finding, Parties
from flowwarden.network.ranges import range_wording
from flowwarden.records import address_text

NOVEL_MINUTE = Evidence(
    "novel_minute",
    "A minute is unlike every learned one, though no count is over its limit. The count that "
    "stands out must be at least `count`.",
    join=Join.DEVICE,
    thresholds={"count": 3},  # One dead peer or one failed login is no pattern.
    unless=(A_PERSONS,),
)


class NovelMinutes(Detection):
    name = "novelty"
    evidence = (NOVEL_MINUTE,)

    def on_minutes(self, minutes: np.ndarray) -> Iterator[Finding]:
        explained: list[int] = []  # A server's minute is new whenever one of its clients' is.
        for role, role_name in enumerate(ROLES):
            rows = minutes[(minutes["role"] == role) & (minutes["baseline"] > 0)]
            rows = rows[~np.isin(rows["start"], explained)] if explained else rows
            if (novelty := self.knowledge.novelty.get(role_name)) is None or not len(rows):
                continue
            for row in rows[novelty.is_new(rows["counts"].astype(np.float64))]:
                explained.append(int(row["start"]))
                address, counts = address_text(row["high"], row["low"]), row["counts"]
                reason = range_wording.novelty_reason(
                    address, role, counts.astype(np.float64), novelty
                )
                if reason.observed < self.knowledge.rows[NOVEL_MINUTE]["count"]:
                    continue
                finding = of_minute(NOVEL_MINUTE, row, reason)
                used = np.flatnonzero(counts).tolist()
                finding.features = {cell_name(role, f, MINUTE): float(counts[f]) for f in used}
                if self.judge.habits.is_a_persons(address):
                    finding.circumstances.add(A_PERSONS.name)
                if role != CLIENT:
                    finding.sources, finding.targets = Parties(), finding.sources
                if role == CLIENT or not self._is_under_suspicion(int(row["key"])):
                    yield finding

    def _is_under_suspicion(self, server: int) -> bool:
        """Its counts, reported or excused, already say who made its minute new."""
        windows = self.judge.windows
        return bool(windows.state.sides["followed"][2 * windows.find(server) + SERVER])
