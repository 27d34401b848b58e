"""What closed one-minute windows show: novelty, new devices and silence."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import ip_address
from itertools import pairwise

import numpy as np

from flowwarden.features.windows import declared
from flowwarden.features.windows.declared import CLIENT, MINUTE, ROLES, cell_name
from flowwarden.incidents.incident import Reason
from flowwarden.judging import wording
from flowwarden.judging.facts import fact
from flowwarden.judging.finding import LOW, UNUSUAL, Finding, Parties
from flowwarden.judging.knowledge import Knowledge
from flowwarden.records import address_text
from flowwarden.text import SECOND, duration

MAX_MET = 100_000
SIGNS_OF_USE = [declared.CONNECTIONS, declared.PUBLISHES, declared.MQTT_CONNECTS]


@dataclass
class Minutes:
    # Silence is counted in minutes in which the site was heard, so a gap in the capture is none.
    heard: int = 0
    latest: int = 0  # the start of the last of them
    last_heard: dict[str, tuple[int, int]] = field(default_factory=dict)  # (that count, its start)
    met: set[int] = field(default_factory=set)  # keys of the addresses that are not new any more

    def findings(self, knowledge: Knowledge, closed: np.ndarray) -> list[Finding]:
        """`closed` holds all the windows of each of its minutes."""
        minutes = closed[closed["scale"] == MINUTE]
        minutes = minutes[np.lexsort((minutes["role"], minutes["key"], minutes["start"]))]
        found = [*self._novel(knowledge, minutes), *self._new_devices(knowledge, minutes)]
        return found + (list(self._silent(knowledge, minutes)) if knowledge.patience else [])

    def _novel(self, knowledge: Knowledge, minutes: np.ndarray) -> Iterator[Finding]:
        explained: list[int] = []  # A server's minute is new whenever one of its clients' is.
        for role, role_name in enumerate(ROLES):
            rows = minutes[(minutes["role"] == role) & (minutes["baseline"] > 0)]
            rows = rows[~np.isin(rows["start"], explained)] if explained else rows
            if (novelty := knowledge.novelty.get(role_name)) is None or not len(rows):
                continue
            for row in rows[novelty.is_new(rows["counts"].astype(np.float64))]:
                explained.append(int(row["start"]))
                address, counts = address_text(row["high"], row["low"]), row["counts"]
                reason = wording.novelty_reason(address, role, counts.astype(np.float64), novelty)
                finding = _of_minute(row, UNUSUAL, reason)
                used = np.flatnonzero(counts).tolist()
                finding.features = {cell_name(role, f, MINUTE): float(counts[f]) for f in used}
                if role != CLIENT:
                    finding.sources, finding.targets = Parties(), finding.sources
                if reason.observed > knowledge.allowance(address, reason.feature, finding.tick):
                    yield finding

    def _new_devices(self, knowledge: Knowledge, minutes: np.ndarray) -> Iterator[Finding]:
        """Only of the site's own networks: a cloud service's addresses change all the time."""
        is_stranger = (minutes["role"] == CLIENT) & (minutes["baseline"] == 0)
        for row in minutes[is_stranger & minutes["counts"][:, SIGNS_OF_USE].any(axis=1)]:
            if (key := int(row["key"])) in self.met or len(self.met) >= MAX_MET:
                continue
            self.met.add(key)
            address = address_text(row["high"], row["low"])
            parsed = ip_address(address)
            is_inside = parsed.is_private or knowledge.network(address) in knowledge.networks
            if is_inside and not (parsed.is_link_local or parsed.is_unspecified):
                text = f"{address} is new here: it was not among the devices that were learned."
                yield _of_minute(
                    row, "new-device", Reason("new_device", 1, 0, text, "fact", address)
                )

    def _silent(self, knowledge: Knowledge, minutes: np.ndarray) -> Iterator[Finding]:
        starts, edges = np.unique(minutes["start"], return_index=True)
        for start, (first, last) in zip(starts.tolist(), pairwise([*edges, None]), strict=True):
            self.heard, self.latest = self.heard + 1, start
            rows = minutes[first:last]
            # Others may still be calling a device that is dead.
            is_alive = (rows["role"] == CLIENT) | (rows["counts"][:, declared.DOWNLOAD] > 0)
            for baseline in rows["baseline"][is_alive].tolist():
                if baseline in knowledge.patience:
                    address = knowledge.model.profiles[baseline - 1].address
                    self.last_heard[address] = self.heard, start
            yield from self._overdue(knowledge)

    def _overdue(self, knowledge: Knowledge) -> Iterator[Finding]:
        for address, (heard, start) in self.last_heard.items():
            if self.heard - heard == knowledge.patience.get(knowledge.baselines.get(address, 0)):
                seconds, usual = self.latest - start, 20 * (self.heard - heard)
                text = (
                    f"{address} has been silent for {duration(seconds)} while others were heard; "
                    f"it usually pauses for under {duration(usual)}."
                )
                reason = Reason("silence", seconds, usual, text, "fact", address, "seconds")
                span = (start + 60) * SECOND, (self.latest + 60) * SECOND
                yield fact(self.latest + 59, "silence", LOW, reason, span)


def _of_minute(row: np.void, kind: str, reason: Reason) -> Finding:
    start = int(row["start"])
    return fact(start + 59, kind, LOW, reason, (start * SECOND, (start + 60) * SECOND))
