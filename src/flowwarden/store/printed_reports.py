"""A report on an incident or a period, for someone who does not use the console."""

import sqlite3
import time
from collections.abc import Iterator
from itertools import pairwise

from flowwarden.errors import InputError
from flowwarden.incidents.incident import SEVERITIES, Incident
from flowwarden.incidents.lessons import NORMAL
from flowwarden.network.detections.catalogue import kind_named
from flowwarden.reports.html_page import Report
from flowwarden.store import stored_blocks
from flowwarden.store.attack_stories import AttackStory, stories_among, stories_of
from flowwarden.store.connection import Store
from flowwarden.store.incident_pictures import picture_of
from flowwarden.store.inventory import inventory_entry
from flowwarden.store.notes import read_notes
from flowwarden.store.report_charts import picture_chart, reason_chart, timeline_chart
from flowwarden.store.scope import EARLIEST, LATEST, Scope
from flowwarden.store.search import KIND, WAITING, count_incidents, count_waiting, incident_rows
from flowwarden.store.sites import site_names, used_sites
from flowwarden.store.stored_devices import holder_at, leases
from flowwarden.store.stored_health import outages
from flowwarden.store.stored_incidents import read_incident
from flowwarden.store.stored_labels import standing_label
from flowwarden.store.traffic_history import read_timeline, recorded_stretches, traffic_span
from flowwarden.store.triage import waiting_groups
from flowwarden.text import SECOND, counted, duration, first_lines, moment, nanoseconds

MAX_LISTED = 50  # incidents, in a period's report
_GAP = 10 * 60 * SECOND  # with no traffic, from which it is listed
_STORIES_AMONG = 500  # the most serious incidents
_CHARTS = 2
_PARTIES = 10  # of each side
_SEVERITY_MEANS = "Low is worth knowing; medium and high are worth waking someone."
_WORST_FIRST = "label IS 'normal', severity != 'high', severity != 'medium', NOT critical, start"


def incident_report(store: Store, id: str) -> Report:
    incident = read_incident(store, id)
    if incident is None:
        raise InputError(f"{store.folder}: holds no incident {id}")
    row = store.execute("SELECT rowid, * FROM incidents WHERE id = ?", (id,)).fetchone()
    title = _phrase(incident.kind if row["label"] in (None, NORMAL) else row["label"])
    report = Report(f"Incident report: {title}", _subtitle(f"Incident {id}", incident.site))
    report.paragraph(incident.summary)
    lasted = duration((incident.end - incident.start) / SECOND)
    report.tiles(
        {
            "Severity": incident.severity,
            f"Began at {moment(incident.start):%H:%M} UTC on": f"{moment(incident.start):%d %b %Y}",
            "So far" if incident.status == "open" else "Lasted": lasted,
            "State": _state(row),
        }
    )
    report.heading("Who was involved")
    report.table(list(_parties(store, incident, row["site"])))
    report.heading("Why it was reported")
    report.notes(reason.text for reason in incident.reasons)
    for reason in [each for each in incident.reasons if len(each.series) > 1][:_CHARTS]:
        report.figure(reason_chart(reason, incident.severity), reason.text)
    if picture := picture_of(store, incident, row["site"]):
        cut = f" Not shown: {picture.left_out:,} more." if picture.left_out else ""
        report.figure(picture_chart(picture, incident), f"{picture.title}.{cut}")
    record = next(incident_rows(store, [row["rowid"]]))
    _add_stories(report, stories_of(store, record, row["site"]))
    report.heading("What has been done")
    report.notes(list(_work(store, row)) or ["Nobody has acknowledged, labelled or noted it yet."])
    report.heading("What to check next")
    report.notes(kind_named(row["label"], incident.kind, incident.detector_kind).advice)
    if incident.filter:
        report.paragraph(f"This Wireshark filter finds its packets: {incident.filter}")
    return report


def period_report(store: Store, scope: Scope) -> Report:
    span, timeline = traffic_span(store, scope), read_timeline(store, scope)
    if span is None or timeline is None:  # "No incidents" would pass for an all-clear.
        raise InputError(f"{store.folder}: holds no traffic and no incident for that time")
    first = span[0] if scope.since == EARLIEST else scope.since
    last = span[1] if scope.until == LATEST else scope.until
    site = site_names(store)[scope.site] if scope.site else ""
    report = Report("Security report", _subtitle(f"{_time(first)} to {_time(last)}", site))
    total, waiting = count_incidents(store, scope), count_waiting(store, scope)
    devices = f"SELECT count(*) FROM devices WHERE {scope.devices}"
    report.paragraph(
        f"{counted(total, 'incident')}, of which {sum(waiting.values()):,} still "
        f"{'needs' if sum(waiting.values()) == 1 else 'need'} someone's attention. "
        f"{_SEVERITY_MEANS}"
    )
    sites = {scope.site: site} if scope.site else used_sites(store)
    prefixes = {n: f"{name or 'Unnamed site'}: " * (len(sites) > 1) for n, name in sites.items()}
    stretches = {number: recorded_stretches(store, scope, number) for number in sites}
    for number, prefix in prefixes.items():
        report.paragraph(prefix + _coverage(stretches[number], first, last))
    severities = {
        severity.capitalize(): count_incidents(store, scope, f"severity = '{severity}'")
        for severity in reversed(SEVERITIES)
    }
    report.tiles(severities | {"Waiting": sum(waiting.values()), "Devices": store.value(devices)})
    each = duration(timeline.seconds)
    peaks = " Traffic is that of its busiest minute." if timeline.unit else ""
    report.figure(timeline_chart(timeline), f"Each bar is {each}.{peaks} Times are UTC.")
    blind = [
        prefix + line
        for number, prefix in prefixes.items()
        for line in first_lines(
            _blind_times(store, number, stretches[number], (first, last), scope), MAX_LISTED
        )
    ]
    if blind:
        report.heading("When the sensor could not see")
        report.notes(blind)
    query = f"SELECT rowid FROM incidents WHERE {scope.incidents} ORDER BY {_WORST_FIRST} LIMIT ?"
    worst = [number for (number,) in store.execute(query, (_STORIES_AMONG,))]
    _add_stories(report, stories_among(store, worst))
    if total:
        _list_incidents(report, store, scope, total)
    return report


def _list_incidents(report: Report, store: Store, scope: Scope, total: int) -> None:
    report.heading("By kind")
    kinds = store.execute(
        f"SELECT {KIND}, count(*), count(*) FILTER (WHERE {WAITING}) FROM incidents "
        f"WHERE {scope.incidents} GROUP BY 1 ORDER BY 2 DESC"
    )
    report.table([{"what": _phrase(k), "incidents": n, "waiting": left} for k, n, left in kinds])
    if total > MAX_LISTED and (groups := waiting_groups(store, scope)):
        report.heading("What still waits, in groups of alike incidents, the rarest first")
        shown = groups[:MAX_LISTED]
        examples = incident_rows(store, [group.newest for group in shown])
        report.table(
            [
                {"incidents": group.count, "severity": group.severity, "such as": each["summary"]}
                for group, each in zip(shown, examples, strict=True)
            ]
        )
        if len(groups) > len(shown):
            report.paragraph(f"{counted(len(groups) - len(shown), 'more group')} not shown.")
    report.heading(f"The {MAX_LISTED} most serious" if total > MAX_LISTED else "The incidents")
    rows = store.execute(
        f"SELECT * FROM incidents WHERE {scope.incidents} ORDER BY {_WORST_FIRST} LIMIT ?",
        (MAX_LISTED,),
    )
    lines, work = [], []
    for number, row in enumerate(rows, 1):
        if incident := read_incident(store, row["id"]):
            line = {"no.": number, "began": _time(incident.start), "severity": incident.severity}
            of_site = {"site": incident.site} if incident.site and not scope.site else {}
            lines.append(line | of_site | {"what happened": incident.summary, "state": _state(row)})
            work += [f"No. {number}: {step}" for step in _work(store, row)]
    report.table(lines)
    if work:
        report.heading("What has been done")
        report.notes(work)


def _add_stories(report: Report, stories: list[AttackStory]) -> None:
    for story in stories:
        report.heading(f"The story of {story.address}")
        cut = f" At least {counted(story.left_out, 'more incident')} of it are not shown."
        report.paragraph(story.text + cut * bool(story.left_out))
        report.table(
            [
                {"began": _time(nanoseconds(step["start"])), "severity": step["severity"]}
                | {"what happened": step["summary"]}
                for step in story.steps
            ]
        )


def _coverage(stretches: list[tuple[int, int]], first: int, last: int) -> str:
    if not stretches:
        return "No network traffic is on record for this period."
    whole = (max(last, stretches[-1][1]) - min(first, stretches[0][0])) / SECOND
    recorded = sum(end - start for start, end in stretches) / SECOND
    if recorded == whole:
        return f"Traffic is on record for the whole period, of {duration(whole)}."
    share = min(int(1000 * recorded / whole), 999) / 10
    return f"Traffic is on record for {duration(recorded)} of these {duration(whole)} ({share:g}%)."


def _blind_times(
    store: Store, site: int, stretches: list[tuple[int, int]], period: tuple[int, int], scope: Scope
) -> list[str]:
    """Outages are by the wall clock, which for live traffic is the traffic's own."""
    first, last = period
    with store.at_site(site):
        found = outages(store, first, min(last + _GAP, scope.until))
    edges = [(first, first), *stretches, (last, last)] if stretches else []
    found += [
        (end, start, "no traffic is on record.")
        for (_, end), (start, _) in pairwise(edges)
        if start - end >= _GAP
    ]
    return [
        f"From {_time(since)} {f'to {_time(until)}' if until else 'on'}: {why.replace('`', '')}"
        for since, until, why in sorted(found, key=lambda each: each[0])
    ]


def _parties(store: Store, incident: Incident, site: int) -> Iterator[dict[str, str]]:
    held = leases(store, site, incident.sources + incident.targets)
    sides = [("source", incident.sources, incident.source_count)]
    if incident.targets != incident.sources:  # which sensors in a table are
        sides.append(("target", incident.targets, incident.target_count))
    for side, addresses, count in sides:
        for address in addresses[:_PARTIES]:
            about = {"name": incident.names.get(address, ""), "likely role": "", "vendor": ""}
            if address in held:
                device = inventory_entry(store, holder_at(held[address], incident.start))
                about = {"name": device.name, "likely role": device.role, "vendor": device.vendor}
            yield {"as": side, "address": address} | {k: v for k, v in about.items() if v}
        if (rest := count - len(addresses[:_PARTIES])) > 0:
            yield {"as": side, "address": f"and {rest:,} more"}


def _work(store: Store, row: sqlite3.Row) -> Iterator[str]:
    if row["acknowledged_at"]:
        yield f"{row['acknowledged_by']} acknowledged it on {_time(row['acknowledged_at'])}."
    if row["label"] and (label := standing_label(store, row["id"])):
        yield f"{label['author']} labelled it {label['kind']} on {_time(label['created'])}."
    blocks = stored_blocks.blocks_of_incident(store, row["id"])
    for block, enforcement in zip(blocks, stored_blocks.enforcements(store, blocks), strict=True):
        yield _block_step(block, enforcement)
    for note in read_notes(store, row["id"]):
        text = " ".join(note["text"].split())
        yield f"{note['author']} wrote on {_time(note['created'])}: {text}"


def _block_step(block: stored_blocks.Block, enforcement: stored_blocks.Enforcement) -> str:
    remarks = [block.why, enforcement.problem.replace("`", "")]
    if block.approved:
        remarks.append(f"{block.approved_by} approved it on {_time(block.approved)}")
    if block.decided and block.state == stored_blocks.BlockState.LIFTED:
        verb = "declined" if block.declined else "lifted"
        remarks.append(f"{block.decided_by} {verb} it on {_time(block.decided)}")
    status = stored_blocks.block_status(block, enforcement)
    return "; ".join([f"Block of {block.address}: {status}", *filter(None, remarks)]) + "."


def _state(row: sqlite3.Row) -> str:
    if row["label"] == NORMAL:
        return "judged normal"
    return "acknowledged" if row["acknowledged_at"] else "waiting"


def _phrase(kind: str) -> str:
    return kind_named(kind).phrase


def _subtitle(what: str, site: str) -> str:
    at = f", at {site}" if site else ""
    return f"{what}{at}. Written by flowwarden on {_time(time.time_ns())}."


def _time(nanoseconds: int) -> str:
    return f"{moment(nanoseconds):%d %b %Y, %H:%M} UTC"
