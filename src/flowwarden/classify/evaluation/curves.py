"""A report's curves of how a detector learned: step by step, and from more and more features."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from flowwarden.classify.evaluation.outcome import Outcome
from flowwarden.classify.training.deciders import Auto
from flowwarden.detectors.plain.layers import Stages
from flowwarden.reports.html_page import BLUE, GREY, ORANGE, Report, new_figure
from flowwarden.reports.result_wording import heading_text

FEATURE_FIGURES = ("macro_f1", "attack_recall", "false_alarm_rate")
LEAST_CHANCE = 1e-7  # as in Keras, or one confident mistake would be the whole loss


def stage_scores(stages: Stages, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(stages, 2): the accuracy and the cross-entropy of each."""
    scores = []
    for classifier in stages.classifiers:
        chances = classifier.probabilities(rows)
        right = chances[np.arange(len(rows)), classes].clip(LEAST_CHANCE)
        scores.append(((chances.argmax(axis=1) == classes).mean(), -np.log(right).mean()))
    return np.array(scores)


def training_figure(stages: Stages, training: np.ndarray, validation: np.ndarray) -> Figure:
    figure = new_figure(9.4, 3.2)
    accuracy, loss = figure.subplots(1, 2)
    for column, axes in enumerate((accuracy, loss)):
        axes.plot(stages.steps, training[:, column], color=BLUE, label="Training")
        axes.plot(stages.steps, validation[:, column], color=ORANGE, label="Validation")
        axes.set(xlabel=f"{stages.unit.capitalize()}s", ylabel=("Accuracy", "Loss")[column])
        axes.grid(color=GREY, alpha=0.2)
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy.legend(frameon=False, fontsize=9)
    loss.set_ylim(bottom=0)
    return figure


def add_training_curves(report: Report, outcome: Outcome, heading: str = "") -> None:
    model, history = outcome.model, outcome.model.history
    if history is None or not history.stages:
        return
    rows, classes = outcome.spread
    sides = [(history.rows, history.classes), (model.encoder.transform(rows), classes)]
    sides = [(rows[classes >= 0], classes[classes >= 0]) for rows, classes in sides]
    if not all(len(classes) for _, classes in sides):
        return
    if heading:
        report.heading(heading)
    for name, stages in history.stages.items():
        scored = sides
        if isinstance(
            model.decider, Auto
        ):  # Its trees know one normal class, and maybe one attack.
            first, last = len(model.normal) - 1, stages.classifiers[0].n_outputs - 1
            scored = [(rows, (classes - first).clip(0, last)) for rows, classes in sides]
        report.figure(
            training_figure(stages, *(stage_scores(stages, *side) for side in scored)),
            f"How {name} learned, by the likeliest class. The validation rows are a sample of the "
            "test rows; nothing was chosen on them.",
        )


def add_feature_curves(report: Report, curves: Mapping[str, Sequence[dict[str, Any]]]) -> None:
    """`curves` holds each detector's figures for some numbers of features."""
    if not any(curves.values()):
        return
    figure = new_figure(9.4, 3.2)
    for axes, name in zip(figure.subplots(1, 3), FEATURE_FIGURES, strict=True):
        for detector, curve in curves.items():
            counts = [point["features"] for point in curve]
            values = np.array([point[name] for point in curve], float)
            axes.plot(counts, values, marker="o", markersize=4, label=detector, clip_on=False)
        axes.set(xscale="log", xlabel="Features", ylabel=heading_text(name))
        axes.set_ylim(0, None if name == "false_alarm_rate" else 1.02)
        ticks = 2 ** np.arange(counts[-1].bit_length())
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(color=GREY, alpha=0.2)
        if name != "macro_f1":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[0].legend(frameon=False, fontsize=9)
    report.heading("Score against the number of features")
    report.figure(
        figure,
        "Each point is a fit on the best features, ranked on training rows. Its scores are of the "
        "test rows, so a number chosen here needs a fresh test.",
    )
