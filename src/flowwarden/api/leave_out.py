"""`--leave-out`: a contest for each family of attacks, which training does without."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flowwarden.api.contest import Contest
from flowwarden.classify.evaluation.intervals import figures_of
from flowwarden.classify.evaluation.remarks import false_alarm_remarks
from flowwarden.classify.evaluation.unseen_families import families
from flowwarden.classify.training.recipe import Recipe
from flowwarden.io.files import PathLike
from flowwarden.tables.column_wording import listed

FIGURES = ("attack_recall", "false_alarm_rate", "matched_recall", "nearest_recall", "roc_auc")
MEAN = "mean"
log = logging.getLogger("flowwarden")


@dataclass(frozen=True)
class LeftOut:
    rows: list[dict[str, Any]]  # one for each family and detector
    means: list[dict[str, Any]]  # one for each detector, if there are several families
    notes: list[str]
    metrics: dict[str, Any]  # all those of the last run


def leave_each_out(
    contest: Contest,
    wanted: str | Sequence[str],
    recipes: Sequence[Recipe],
    repeats: int,
    report: PathLike | None,
) -> LeftOut:
    found = families([wanted] if isinstance(wanted, str) else wanted, contest.loaded.rows)
    rows, results = [], []
    for family in found:
        for recipe in recipes:
            log.info("Training %s without %s.", recipe.name, family.name)
            outcome = replace(contest, family=family).run(recipe, repeats)
            names = {"left_out": family.name, "detector": recipe.name}
            attacks = {"attacks": int(outcome.is_attack.sum())}
            rows.append(names | attacks | figures_of(outcome.metrics, FIGURES))
            results.append((f"{recipe.name} without {family.name}", outcome.metrics))
    means = [_mean(rows, recipe.name) for recipe in recipes if len(found) > 1]
    setting = recipes[0].false_alarms
    notes = [
        replace(contest, family=found[0]).split(recipes[0].seed),
        *(f"{f.name} stands for {listed(f.classes, 12)}." for f in found if f.classes != (f.name,)),
        "Attack recall is at the threshold that training set. For recall at equal false alarms, it "
        f"is moved to {100 * setting:g}% of the normal test rows, as is that of the baseline: the "
        "distance to the nearest normal training row.",
        *([f"Figures are means of {repeats} seeds, with 95% intervals."] if repeats > 1 else []),
        *false_alarm_remarks(results, setting),
    ]
    if report is not None:
        from flowwarden.classify.evaluation.table_report import leave_out_report

        leave_out_report(rows + means, notes, listed(contest.source.source.names)).save(report)
        log.info("Wrote %s.", report)
    return LeftOut(rows, means, notes, outcome.metrics)


def _mean(rows: list[dict[str, Any]], detector: str) -> dict[str, Any]:
    """Each family counts once, whatever its size."""
    own = [row for row in rows if row["detector"] == detector]
    mean = {"left_out": MEAN, "detector": detector, "attacks": sum(row["attacks"] for row in own)}
    for name in FIGURES:
        values = [row[name] for row in own if row[name] is not None]
        mean[name] = float(np.mean(values)) if values else None
    return mean
