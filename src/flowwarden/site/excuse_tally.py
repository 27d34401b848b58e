"""What the allow rules have kept from being reported."""

from collections import Counter

from flowwarden.bounded import drop_oldest
from flowwarden.incidents.evidence_table import HOLD
from flowwarden.store.stored_excuses import Excuse
from flowwarden.text import SECOND, counted, rfc3339

MAX_KEPT = 10_000  # the latest
MAX_LINES = 20


class ExcuseTally:
    """One `Excuse` for what would have been one incident."""

    def __init__(self) -> None:
        self.by_rule: Counter[str] = Counter()
        self._latest: dict[tuple[str, str, str], Excuse] = {}
        self._unsaved: dict[tuple[str, str, str, int], Excuse] = {}

    def add(self, excuse: Excuse, hold: int = HOLD) -> None:
        key = excuse.rule, excuse.kind, excuse.source
        before = self._latest.pop(key, None)
        if before and before.start - hold * SECOND <= excuse.end <= before.end + hold * SECOND:
            excuse = before._replace(end=max(before.end, excuse.end))
        else:
            self.by_rule[excuse.rule] += 1
        self._latest[key] = self._unsaved[*key, excuse.start] = excuse
        drop_oldest(self._latest, MAX_KEPT)
        drop_oldest(self._unsaved, MAX_KEPT)

    def take_unsaved(self) -> list[Excuse]:
        unsaved, self._unsaved = self._unsaved, {}
        return list(unsaved.values())

    def lines(self) -> list[str]:
        if not (total := self.by_rule.total()):
            return []
        shown = sorted(self._unsaved.values(), key=lambda each: each.start)[:MAX_LINES]
        lines = [f"The site file allowed {counted(total, 'incident')}{':' if shown else '.'}"]
        for each in shown:
            sides = " -> ".join(filter(None, (each.source, each.target)))
            lines.append(f"  {rfc3339(each.start)[:19]}Z  {each.kind}  {sides}  ({each.rule})")
        if total > len(shown) > 0:
            lines.append("  and more, which --state keeps for `flowwarden allowed`.")
        return lines
