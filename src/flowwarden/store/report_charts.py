"""The charts of a printed report."""

from datetime import UTC, timedelta
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from flowwarden.incidents.incident import SEVERITIES, Incident, Reason
from flowwarden.reports.html_page import BLUE, GREY, ORANGE, new_figure
from flowwarden.store.incident_pictures import Picture
from flowwarden.store.plot_units import plot_unit
from flowwarden.store.traffic_history import TrafficHistory
from flowwarden.text import moment, printable

_COLOURS = {"low": BLUE, "medium": ORANGE, "high": "#c62a35"}


def reason_chart(reason: Reason, severity: str) -> Figure:
    figure = new_figure(9, 2.4)
    axes = figure.subplots()
    nanoseconds, seen, low, high = zip(*reason.series, strict=True)
    times: Any = [moment(time) for time in nanoseconds]
    axes.fill_between(times, low, high, color=GREY, alpha=0.35, label="Usual range")
    axes.plot(times, seen, color=_COLOURS[severity], label="Seen")
    axes.set_ylabel(printable(plot_unit(reason.feature, reason.unit)))
    axes.legend(frameon=False)
    _time_axis(axes)
    return figure


def picture_chart(picture: Picture, incident: Incident) -> Figure:
    figure = new_figure(9, 2.4 if picture.traffic else 0.9 + 0.28 * len(picture.lanes))
    axes, colour = figure.subplots(), _COLOURS[incident.severity]
    span: Any = [moment(incident.start), moment(incident.end)]
    if picture.traffic:
        times: Any = [moment(time) for time, _ in picture.traffic]
        rates = np.array([rate for _, rate in picture.traffic], float)
        axes.plot(times, rates, color=GREY, drawstyle="steps-post")
        axes.set_ylim(0)
        axes.axvspan(*span, color=colour, alpha=0.3)
    for row, lane in enumerate(picture.lanes):
        if lane.first and lane.last:
            times = [moment(lane.first), moment(lane.last)]
            axes.plot(times, [row, row], "o-", linewidth=4, color=colour if lane.is_new else GREY)
    if picture.lanes:
        texts = [f"{'NEW: ' * lane.is_new}{printable(lane.text)[:60]}" for lane in picture.lanes]
        axes.set_yticks(range(len(texts)), texts)
        axes.set_ylim(len(texts) - 0.5, -0.5)
        axes.plot([span[0] - timedelta(minutes=1), span[1] + timedelta(minutes=1)], [0, 0], alpha=0)
    _time_axis(axes)
    return figure


def timeline_chart(timeline: TrafficHistory) -> Figure:
    figure = new_figure(9, 3.4 if timeline.unit else 1.8)
    heights = [2, 1] if timeline.unit else [1]
    *traffic, incidents = figure.subplots(
        len(heights), sharex=True, height_ratios=heights, squeeze=False
    )[:, 0]
    times = [bucket.time for bucket in timeline.buckets]
    bars = {"width": timedelta(seconds=0.9 * timeline.seconds), "align": "edge"}
    for axes in traffic:
        axes.bar(times, [bucket.rate or 0 for bucket in timeline.buckets], color=GREY, **bars)
        axes.set_ylabel(f"{timeline.unit} a minute")
        axes.yaxis.set_major_formatter(EngFormatter())
    below = np.zeros(len(times))
    for severity in reversed(SEVERITIES):
        counts = [getattr(bucket, severity) for bucket in timeline.buckets]
        incidents.bar(times, counts, bottom=below, color=_COLOURS[severity], label=severity, **bars)
        below += counts
    incidents.set(ylabel="incidents", ylim=(0, max(below.max(), 1)))
    incidents.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    figure.legend(frameon=False, ncols=len(SEVERITIES), loc="outside upper right")
    _time_axis(incidents)
    return figure


def _time_axis(axes: Axes) -> None:
    locator = AutoDateLocator(tz=UTC, minticks=3)
    axes.xaxis.set_major_locator(locator)
    # By the step between ticks: years, months, days, hours, minutes, seconds.
    ticks = ["%Y", "%b", "%d", "%H:%M", "%H:%M", "%H:%M:%S"]
    corner = ["", "%Y", "%b %Y", *["%d %b %Y"] * 3]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC, ticks, offset_formats=corner))
