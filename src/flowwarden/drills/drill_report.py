"""A drill as an HTML page."""

from matplotlib.figure import Figure

from flowwarden.drills.drill_result import Drill, Rows
from flowwarden.reports.html_page import BLUE, GREY, ORANGE, Report, new_figure

MAX_INCIDENTS = 100


def drill_report(drill: Drill, subtitle: str) -> Report:
    attacks, strengths, quiet = drill.by_attack(), drill.by_strength(), drill.untouched()
    always = sum(row["faintest_caught"] is not None for row in attacks)
    report = Report("Drill: what this model would catch here", subtitle)
    report.tiles(
        {
            "Attacks caught at full strength": f"{always} of {len(attacks)}",
            "Trials": len(drill.played),
            "False medium or high per device-day": f"{quiet['medium_or_high_per_device_day']:,.2f}",
            "False low per device-day": f"{quiet['low_per_device_day']:,.2f}",
        }
    )
    report.paragraph(
        "Recorded attacks were laid over this traffic offline, with its devices as attacker and as "
        "target. An attack is caught by a medium or high incident that names one of the two."
    )
    report.notes(drill.notes)
    report.figure(_grid(strengths), "Blue: caught in every trial. Orange: in some. Grey: in none.")
    report.heading("By attack")
    report.table(_whole_seconds(attacks))
    report.heading("By strength")
    report.table(_whole_seconds(strengths))
    report.heading("The untouched traffic")
    report.paragraph(drill.verdict()[1])
    if incidents := quiet["incidents"]:
        report.table(incidents[:MAX_INCIDENTS])
        if len(incidents) > MAX_INCIDENTS:
            report.notes([f"The first {MAX_INCIDENTS} are shown."])
    return report


def _whole_seconds(rows: Rows) -> Rows:
    return [{k: round(v) if isinstance(v, float) else v for k, v in row.items()} for row in rows]


def _grid(strengths: Rows) -> Figure:
    """A line for each attack, and a box for each strength, the faintest last."""
    names = list(dict.fromkeys(row["attack"] for row in strengths))
    figure = new_figure(10.5, 0.4 + 0.33 * len(names))
    axes = figure.subplots()
    for line, name in enumerate(names):
        for index, row in enumerate(row for row in strengths if row["attack"] == name):
            colour = BLUE if row["caught"] == row["trials"] else ORANGE if row["caught"] else GREY
            axes.barh(line, 0.98, 0.88, index, color=colour)
            text = f"{row['strength']}: {row['caught']}/{row['trials']}"
            axes.text(index + 0.49, line, text, color="white", size=7.5, ha="center", va="center")
    axes.set(xticks=[], yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel("from full strength to faint")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure
