"""The pages that `evaluate` and `compare` write."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import precision_recall_curve, roc_curve

from flowwarden.classify.evaluation.curves import add_feature_curves, add_training_curves
from flowwarden.classify.evaluation.outcome import Outcome, features_that_matter
from flowwarden.reports.html_page import BLUE, GREY, Report, new_figure
from flowwarden.reports.result_wording import (
    HEADLINE,
    heading_text,
    metric_rows,
    metric_text,
    with_intervals,
)
from flowwarden.text import printable

MAX_CLASSES_DRAWN = 30
FEATURES_DRAWN = 15
CURVE_POINTS = 600


def evaluation_report(outcome: Outcome, result: dict[str, Any], subject: str) -> Report:
    report = Report(f"Evaluation of {result['detector']}", subject)
    report.tiles({heading_text(name): metric_text(name, result[name]) for name in HEADLINE})
    report.notes(result["notes"])
    report.heading("Classes")
    report.table(result["classes"])
    report.figure(
        _confusion(result["confusion"]),
        "What each class's rows were called. The shade is the share of the true class.",
    )
    _add_curves(report, [outcome])
    add_training_curves(report, outcome, "Training and validation")
    add_feature_curves(report, {result["detector"]: result.get("feature_curve", ())})
    report.heading("The features that matter")
    report.figure(
        _features(features_that_matter(outcome)),
        "How far the test rows' odds of attack move when one column is shuffled.",
    )
    report.heading("All figures")
    report.table(metric_rows(result))
    if trials := outcome.model.facts.get("trials"):
        report.heading("How the classifiers were picked")
        report.paragraph("On validation rows. A slower classifier must be clearly better to win.")
        report.table([{k: v for k, v in trial.items() if v is not None} for trial in trials])
    return report


def comparison_report(
    outcomes: Sequence[Outcome], table: list[dict[str, Any]], notes: list[str], subject: str
) -> Report:
    report = Report("Detectors compared", subject)
    report.table([with_intervals(row) for row in table])
    report.notes(notes)
    _add_curves(report, outcomes)
    add_feature_curves(report, {_name(o): o.metrics.get("feature_curve", ()) for o in outcomes})
    report.heading("F1 of each class")
    rows = [{"class": c["class"], "rows": c["rows"]} for c in outcomes[0].metrics["classes"]]
    for outcome in outcomes:
        f1 = {entry["class"]: entry["f1"] for entry in outcome.metrics["classes"]}
        rows = [row | {_name(outcome): f1[row["class"]]} for row in rows]
    report.table(rows)
    for outcome in outcomes:
        report.heading(_name(outcome))
        report.figure(
            _confusion(outcome.metrics["confusion"]), "What each class's rows were called."
        )
        report.figure(_features(features_that_matter(outcome)), "The features that matter.")
        add_training_curves(report, outcome)
    return report


def leave_out_report(table: list[dict[str, Any]], notes: list[str], subject: str) -> Report:
    report = Report("Attacks left out of training", subject)
    report.table([with_intervals(row) for row in table])
    report.notes(notes)
    report.figure(_recalls(table), "Recall on each family, at the same false alarms.")
    return report


def _recalls(table: list[dict[str, Any]]) -> Figure:
    bars: dict[str, list[float]] = {}
    for row in table:
        bars.setdefault(row["detector"], []).append(row["matched_recall"] or 0)
    first = [row for row in table if row["detector"] == table[0]["detector"]]
    nearest = [row["nearest_recall"] or 0 for row in first]
    figure = new_figure(9, 1.2 + len(first) * (0.25 + 0.14 * len(bars)))
    axes, height = figure.subplots(), 0.8 / (len(bars) + 1)
    middles = np.arange(len(first))
    for index, (name, recalls) in enumerate(bars.items()):
        axes.barh(middles + index * height, recalls, height, label=_short(name))
    axes.barh(middles + len(bars) * height, nearest, height, color="#c3c9d1", label="nearest row")
    axes.set_yticks(middles + len(bars) * height / 2, [_short(row["left_out"]) for row in first])
    axes.set(xlabel="Attacks caught", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()
    figure.legend(frameon=False, fontsize=9, loc="outside right upper")
    return figure


def _name(outcome: Outcome) -> str:
    return outcome.model.facts["detector"]


def _short(name: str) -> str:
    return printable(name if len(name) <= 32 else f"{name[:31]}\u2026")


def _confusion(confusion: dict[str, Any]) -> Figure:
    counts = np.array(confusion["counts"])
    largest = np.argsort(-counts.sum(axis=0) - counts.sum(axis=1))[:MAX_CLASSES_DRAWN]
    columns = np.sort(largest)
    rows = columns[counts[columns].any(axis=1)]
    shares = (counts[rows] / counts[rows].sum(axis=1, keepdims=True))[:, columns]
    figure = new_figure(min(10, 3.5 + 0.7 * len(columns)), min(10, 1.8 + 0.36 * len(rows)))
    axes = figure.subplots()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white")
    for (y, x), count in np.ndenumerate(counts[np.ix_(rows, columns)]):
        if count:
            colour = "white" if shares[y, x] > 0.55 else "black"
            size = 9 if len(columns) < 10 else 7
            axes.text(
                x + 0.5, y + 0.5, f"{count:,.0f}", ha="center", va="center", c=colour, size=size
            )
    names = np.array([_short(name) for name in confusion["classes"]])
    axes.set_xticks(np.arange(len(columns)) + 0.5, names[columns], rotation=35, ha="right")
    axes.set_yticks(np.arange(len(rows)) + 0.5, names[rows])
    axes.set(xlabel="Predicted", ylabel="True", ylim=(len(rows), 0))
    axes.tick_params(length=0, labelsize=9)
    return figure


def _add_curves(report: Report, outcomes: Sequence[Outcome]) -> None:
    if outcomes[0].metrics["roc_auc"] is None:
        return
    roc, precision = new_figure(4.7, 3.8), new_figure(4.7, 3.8)
    left, right = roc.subplots(), precision.subplots()
    for outcome in outcomes:
        scored, metrics = (outcome.is_attack, outcome.scores), outcome.metrics
        false_alarms, recall, _ = roc_curve(*scored, sample_weight=outcome.weights)
        (line,) = left.plot(*_thinned(false_alarms, recall), label=_name(outcome))
        precisions, recall, _ = precision_recall_curve(*scored, sample_weight=outcome.weights)
        right.plot(*_thinned(recall, precisions))
        dot: dict[str, Any] = {"marker": "o", "color": line.get_color(), "clip_on": False}
        left.plot(metrics["false_alarm_rate"], metrics["attack_recall"], **dot)
        right.plot(metrics["attack_recall"], metrics["attack_precision"] or 0, **dot)
    left.set_xscale("symlog", linthresh=0.001, linscale=0.4)
    left.set_xticks([0, 0.001, 0.01, 0.1, 1], ["0", "0.1%", "1%", "10%", "100%"])
    left.set(xlabel="False alarms", ylabel="Attacks caught", xlim=(0, 1))
    right.set(xlabel="Attacks caught", ylabel="Alarms that are attacks", xlim=(0, 1.01))
    right.xaxis.set_major_formatter(PercentFormatter(1))
    for axes in (left, right):
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(color=GREY, alpha=0.2)
    left.legend(frameon=False, fontsize=9, loc="lower right")
    report.heading("Attack against normal")
    report.figure(roc, "ROC curve. The dot is the threshold, set before the test.")
    report.figure(precision, "Precision against recall.")


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fewer points; closer together at the start, which a logarithmic axis stretches."""
    steps = np.append(np.geomspace(1, len(x), CURVE_POINTS), np.linspace(1, len(x), CURVE_POINTS))
    kept = np.unique(steps.round().astype(int)) - 1
    return x[kept], y[kept]


def _features(ranked: list[dict[str, Any]]) -> Figure:
    top = ranked[:FEATURES_DRAWN][::-1]
    figure = new_figure(8, 0.8 + 0.24 * len(top))
    axes = figure.subplots()
    axes.barh(range(len(top)), [entry["share"] for entry in top], color=BLUE)
    axes.set_yticks(range(len(top)), [_short(entry["feature"]) for entry in top], size=9)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("Share of all movement")
    return figure
