"""Other people's recordings, each with the verdict that it should get.

python -m benchmarks.bench_scorecard [TOPIC...]

docs/public-data.md describes the folder and its table of cases.
"""

import csv
import sys
from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import flowwarden
from benchmarks.measure import DATA, print_table
from flowwarden.api.scan import find_incidents
from flowwarden.incidents.incident import Incident
from flowwarden.text import SECOND

FOLDER = DATA / "scorecard"


@dataclass(frozen=True)
class Case:
    name: str
    topic: str
    expect: str
    scan: str
    learn: str
    who: str
    kinds: str
    when: str
    innocent: str
    most: str
    hours: str

    @property
    def incidents(self) -> list[Incident]:
        return _incidents(self.scan, self.learn)

    @property
    def accusations(self) -> list[Incident]:
        """An outage blames no device."""
        return [i for i in self.incidents if i.severity != "low" and i.kind != "outage"]

    @property
    def passes(self) -> bool:
        if self.expect == "quiet":
            return not self.accusations
        if self.most and len(self.accusations) > int(self.most):
            return False
        candidates = self.incidents if self.expect == "notice" else self.accusations
        return any(map(self._is_the_attack, candidates)) and not self._blames_a_bystander()

    def _is_the_attack(self, incident: Incident) -> bool:
        if self.kinds and incident.kind not in self.kinds.split():
            return False
        if self.when:
            since, until = (int(each) * SECOND for each in self.when.split("-"))
            if incident.end < since or incident.start > until:
                return False
        return not self.who or any(
            party[1:] in incident.targets if party[0] == ">" else party in incident.sources
            for party in self.who.split()
        )

    def _blames_a_bystander(self) -> bool:
        return any(
            name in (incident.summary if name[0].isalpha() else incident.sources)
            for name in self.innocent.split()
            for incident in self.accusations
        )


def _paths(patterns: str) -> list[Path]:
    return [FOLDER / name for name in patterns.split("|")]


@cache
def _incidents(scanned: str, learned: str) -> list[Incident]:
    return find_incidents(_paths(scanned), flowwarden.learn(_paths(learned)) if learned else None)


def main(*topics: str) -> None:
    with (FOLDER / "cases.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    cases = [Case(*(row[column.name] for column in fields(Case))) for row in rows]
    cases = [case for case in cases if not topics or case.topic in topics]
    attacks, quiet = defaultdict(list), [case for case in cases if case.expect == "quiet"]
    for case in cases:
        if case.expect != "quiet":
            attacks[case.topic].append(case)
    attacks["all"] = [case for some in list(attacks.values()) for case in some]
    print_table(
        ("Topic", "Attacks", "Found", "Missed"),
        (
            (topic, len(some), sum(case.passes for case in some), _failed(some))
            for topic, some in attacks.items()
        ),
    )
    days = sum(float(case.hours) for case in quiet) / 24
    false = sum(len(case.accusations) for case in quiet)
    lows = sum(incident.severity == "low" for case in quiet for incident in case.incidents)
    print_table(
        ("Quiet cases", "Device-days", "False incidents", "Low", "In"),
        [(len(quiet), f"{days:.1f}", false, lows, _failed(quiet))],
    )


def _failed(cases: list[Case]) -> str:
    return ", ".join(case.name for case in cases if not case.passes)


if __name__ == "__main__":
    main(*sys.argv[1:])
