"""The page for an evaluation of readings: scores, a timeline, and the sensors of each incident."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from flowwarden.incidents.incident import SEVERITIES, Incident, Reason
from flowwarden.io.files import PathLike
from flowwarden.reports.html_page import BLUE, GREY, ORANGE, Report, new_figure
from flowwarden.text import counted, moment, printable

MAX_PLOTTED, MAX_LISTED = 20, 200  # incidents; attacks
_SENSORS_PLOTTED = 3
_TIMELINE_POINTS = 2_000


@dataclass(frozen=True)
class AlarmTimeline:
    time: np.ndarray
    attacks: list[slice]
    scores: np.ndarray


def write_report(
    result: dict[str, Any], timeline: AlarmTimeline, incidents: list[Incident], path: PathLike
) -> None:
    report = Report(
        "Sensor readings", f"{_when(timeline.time[0])} to {_when(timeline.time[-1])} UTC"
    )
    rate = result["false_alarm_rate"]
    report.tiles(
        {
            "S": result["S"],
            "Attacks found": f"{result['events_found']} of {result['events']}",
            "Hours to detection": result["hours_to_detection"],
            "Normal time flagged": None if rate is None else f"{rate:.1%}",
            "Incidents": result["incidents"],
        }
    )
    report.table(result["detectors"])
    report.notes(result["notes"])
    report.heading("Attacks")
    report.figure(_timeline(timeline), "The score, whose limit is 1. Labelled attacks are shaded.")
    report.table(result["attacks"][:MAX_LISTED])
    _add_incidents(report, incidents)
    report.save(path)


def _add_incidents(report: Report, incidents: list[Incident]) -> None:
    gravest = sorted(incidents, key=lambda i: (-SEVERITIES.index(i.severity), i.start))
    for incident in gravest[:MAX_PLOTTED]:
        period = f"{_when(incident.start)} to {_when(incident.end)}"
        report.heading(f"{incident.severity.capitalize()} incident, {period}")
        report.notes(reason.text for reason in incident.reasons)
        report.figure(_sensors(incident), "Readings (orange) and what was expected (blue).")
    if len(incidents) > MAX_PLOTTED:
        rest = counted(len(incidents) - MAX_PLOTTED, "lesser incident")
        report.paragraph(f"Not shown: {rest}. `flowwarden scan` lists them all.")


def _timeline(timeline: AlarmTimeline) -> Figure:
    figure = new_figure(10, 2.6)
    axes, time = figure.subplots(), timeline.time.astype("datetime64[ns]")
    starts = np.arange(0, len(time), len(time) // _TIMELINE_POINTS + 1)
    peaks = np.maximum.reduceat(timeline.scores, starts)
    axes.semilogy(time[starts], np.clip(peaks, 0.1, 100), color=BLUE, linewidth=0.7)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.axhline(1, color=GREY, linestyle="--", linewidth=1)
    for event in timeline.attacks[:MAX_LISTED]:
        axes.axvspan(time[event.start], time[event][-1], color=ORANGE, alpha=0.25, linewidth=0)
    _date_axis(axes)
    return figure


def _sensors(incident: Incident) -> Figure:
    first: dict[str, Reason] = {}
    for reason in incident.reasons:
        first.setdefault(reason.subject, reason)
    figure = new_figure(10, 2.3)
    for index, reason in enumerate(list(first.values())[:_SENSORS_PLOTTED], 1):
        axes = figure.add_subplot(1, _SENSORS_PLOTTED, index)
        times, seen, low, high = zip(*reason.series, strict=True)
        time = np.array(times, "datetime64[ns]")
        axes.fill_between(time, low, high, color=BLUE, alpha=0.25, linewidth=0)
        if reason.evidence == "novelty":
            axes.plot(time, np.add(low, high) / 2, color=BLUE, linewidth=0.8)
        axes.plot(time, seen, ".-", color=ORANGE, linewidth=0.8, markersize=3)
        axes.axvline(np.datetime64(incident.start, "ns"), color=GREY, linewidth=0.8)  # type: ignore[arg-type]
        axes.set_title(printable(reason.subject)[-40:], fontsize=10)
        _date_axis(axes)
    return figure


def _date_axis(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=2, maxticks=6)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    axes.tick_params(labelsize=8)


def _when(time: int) -> str:
    return f"{moment(int(time)):%Y-%m-%d %H:%M}"
