"""The page of the evidence table, from its rows."""

from math import isinf

from flowwarden.incidents.evidence_table import OFF, Evidence, Level
from flowwarden.incidents.incident import SEVERITIES
from flowwarden.incidents.window_features import Feature, Levels
from flowwarden.network.detections.catalogue import evidence_table
from flowwarden.text import duration

PAGE = """\
# The evidence table

Each row is one thing that flowwarden can observe. `[[tune]]` in
[the site file](site-file.md#tuning) overrides a row by its name.

## Counts

A client's count is what it did, and a server's what was done to it. A reason names a count as
`role.name.window`, such as `client.publishes.60s`. Levels are for 5 s / 1 min / 10 min / 1 h, and
a dash means no limit.

- **`low`** is the floor: up to here a count is never reported.
- **`medium`** is the level that is suspect on any site. A server may have any number of clients, so
  for a server this holds only for failures (†).
  Until a site is learned, those are also `low` from the floor up.
- **Alarm** is the multiple of a learned limit at which a count is `medium`. With a number in
  brackets, it must also be that many times the device's usual peak.
- **Points to** lists the kinds of attack that the count suggests.
- **Also explains** lists the counts that rise with it, and so are no separate evidence.
- **Unless** names its [exceptions](#exceptions).

| Name | Counts | `low` | `medium` | Alarm | Points to | Also explains | Unless |
|---|---|---|---|--:|---|---|---|
{counts}
## Facts and broken habits

Three severities are for a [young, a steady and an established](detection.md#maturity) habit. An
incident closes when its *hold* passes without more evidence. Findings of one kind join by the key
in *Joins by*.

| Name | Meaning | Kind | Severity | Thresholds | Hold | Joins by | Unless |
|---|---|---|---|---|---|---|---|
{facts}
## Exceptions

| Name | What is not reported |
|---|---|
{exceptions}"""


def page() -> str:
    rows = list(evidence_table())
    exceptions = dict.fromkeys(each for row in rows for each in row.unless)
    return PAGE.format(
        counts="".join(_line(*_count(row)) for row in rows if isinstance(row, Feature)),
        facts="".join(_line(*_fact(row)) for row in rows if not isinstance(row, Feature)),
        exceptions="".join(_line(f"`{each.name}`", each.doc) for each in exceptions),
    )


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |\n"


def _count(row: Feature) -> tuple[str, ...]:
    doc = row.doc
    if row.per_service:
        doc += " For a client, of its busiest service."
    if not row.roles:
        doc += " It only supports other evidence."
    if row.has_one_severity:
        doc += f" It is always `{_severity(row.level())}`."
    name = f"`{row.name}` †" if row.is_failure else f"`{row.name}`"
    alarm = f"{row.alarm:g}".replace("inf", "never") + (f" ({row.spread:g})" if row.spread else "")
    levels = _levels(row.floor), _levels(row.anywhere)
    return name, doc, *levels, alarm, ", ".join(row.kinds), ", ".join(row.explains), _unless(row)


def _fact(row: Evidence) -> tuple[str, ...]:
    levels = row.severity if isinstance(row.severity, tuple) else [row.severity]
    severity = " / ".join(map(_severity, levels))
    thresholds = ", ".join(f"`{name}` {value:,g}" for name, value in row.thresholds.items())
    about = f"`{row.name}`", row.doc, row.kind.name
    return *about, severity, thresholds, duration(row.hold), row.join.value, _unless(row)


def _severity(level: Level) -> str:
    return OFF if level is None else SEVERITIES[level]


def _unless(row: Evidence) -> str:
    return ", ".join(f"`{each.name}`" for each in row.unless)


def _levels(levels: Levels) -> str:
    def short(level: float) -> str:
        return "-" if isinf(level) else f"{level / 1e6:g}M" if level >= 1e6 else f"{int(level):,}"

    return "-" if all(map(isinf, levels)) else " / ".join(map(short, levels))
