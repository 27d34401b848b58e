"""What a user should know about a table model, in sentences."""

from collections.abc import Sequence
from typing import Any

from flowwarden.classify.table_model import TableModel
from flowwarden.detectors.detector_names import PAPERS
from flowwarden.tables.column_wording import listed
from flowwarden.text import counted

WEAK = 0.8
FAR_ABOVE = 1.5  # times the setting, on top of it
LEVEL = 0.005


def model_remarks(model: TableModel) -> list[str]:
    return [*data_remarks(model), *_picks(model), *_reserved(model), *threshold_remarks(model)]


def threshold_remarks(model: TableModel) -> list[str]:
    return [*_known_only(model), *_set_aside(model), *_low_recall(model)]


def data_remarks(model: TableModel) -> list[str]:
    """Those that hold for any detector trained on the same rows."""
    columns = [*_left_out(model), *_selected(model), *_giveaways(model)]
    return [_learned(model), *columns, *_too_few(model)]


def false_alarm_remarks(results: Sequence[tuple[str, dict[str, Any]]], setting: float) -> list[str]:
    """Names the results whose false alarms are far above the setting, and not by chance."""
    high = []
    for name, metrics in results:
        rate, normal = metrics["false_alarm_rate"], metrics["always_normal_accuracy"]
        count = normal * metrics["rows"]
        if rate and rate > setting + max(FAR_ABOVE * setting, 3 * (setting / count) ** 0.5):
            high.append(f"{name} {rate:.1%}")
    if not high:
        return []
    return [
        f"False alarms are far above the {100 * setting:g}% that was set: {listed(high, 12)}. "
        "The normal test rows differ from those that set the threshold, or some are mislabelled, "
        "so recall is flattered; compare the ROC areas."
    ]


def ensemble_remarks(results: Sequence[tuple[str, dict[str, Any]]]) -> list[str]:
    """How the ensemble stands against the best of its members, and against `auto`."""
    figures, remarks = dict(results), []
    for name, title in (("roc_auc", "ROC area"), ("macro_f1", "macro-F1")):
        scores = {detector: m[name] for detector, m in figures.items() if m[name] is not None}
        best = sorted(set(PAPERS) & set(scores), key=lambda member: (-scores[member], member))[:1]
        rivals = [rival for rival in (*best, "auto") if {rival, "ensemble"} <= set(scores)]
        verdicts = [
            f"{_verdict(scores['ensemble'] - scores[rival])} "
            f"{'' if rival == 'auto' else 'its best member here, '}{rival} ({scores[rival]:.3f})"
            for rival in rivals
        ]
        if verdicts:
            own = f"By {title}, ensemble ({scores['ensemble']:.3f})"
            remarks.append(f"{own} {', and '.join(verdicts)}.")
    return remarks


def _verdict(lead: float) -> str:
    return "is level with" if abs(lead) < LEVEL else "beats" if lead > 0 else "trails"


def _learned(model: TableModel) -> str:
    facts = model.facts
    classes = listed([f"{c['class'][:45]} ({c['rows']:,})" for c in facts["classes"]], 8)
    unlabelled = f"; {facts['unlabelled_rows']:,} unlabelled" if facts["unlabelled_rows"] else ""
    columns = facts.get("label_columns")
    return (
        f"Learned from {counted(facts['rows'], 'row')} of "
        f"{counted(len(model.encoder.columns), 'feature')}: {classes}{unlabelled}. "
        + (f"Labels: column {columns[0]}. " if columns else "")
        + f"Normal: {listed(model.normal)}."
    )


def _left_out(model: TableModel) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for entry in model.facts["left_out"]:
        by_reason.setdefault(entry["holds"], []).append(entry["column"])
    return [f"Left out ({why}): {listed(names, 20)}." for why, names in by_reason.items()]


def _selected(model: TableModel) -> list[str]:
    if not (ranked := model.facts.get("ranked_features")):
        return []
    kept = ranked[: len(model.encoder.columns)]
    return [f"Selected {len(kept)} of {len(ranked)} features, best first: {listed(kept, 30)}."]


def _known_only(model: TableModel) -> list[str]:
    if not model.facts.get("known_attacks_only"):
        return []
    return [
        "Normal rows here are often of a kind that training lacks, so only rows like the known "
        "attacks are flagged. `--detector auto` looks for new attacks too."
    ]


def _set_aside(model: TableModel) -> list[str]:
    if not (count := model.facts.get("normal_rows_set_aside")):
        return []
    return [
        f"The threshold passes over {count} held-out normal rows, which score as attacks do. "
        "If their labels are right, such rows add to the false alarms."
    ]


def _giveaways(model: TableModel) -> list[str]:
    found = sorted(model.facts["giveaways"], key=lambda entry: -entry["balanced_accuracy"])
    named = [f"{entry['column']} ({entry['balanced_accuracy']:.1%})" for entry in found]
    if not named:
        return []
    return [
        f"One column alone gives the label away: {listed(named)}. If that comes from how the data "
        "was made, --drop the column: results will not carry over to other traffic."
    ]


def _too_few(model: TableModel) -> list[str]:
    normal = sum(entry["rows"] for entry in model.facts["classes"] if entry["normal"])
    rate = model.facts["false_alarms"]
    if normal * rate >= 1:
        return []
    return [
        f"With {counted(normal, 'normal row')}, the threshold for {100 * rate:g}% false alarms is "
        f"an estimate; {1 / rate:,.0f} or more would measure it."
    ]


def _picks(model: TableModel) -> list[str]:
    picks = [
        f"{t['classifier']} for {t['task']}" for t in model.facts.get("trials", ()) if t["picked"]
    ]
    return [f"Picked {' and '.join(picks)}, on validation rows."] if picks else []


def _reserved(model: TableModel) -> list[str]:
    if not (share := model.facts.get("kept_for_known_attacks")):
        return []
    return [
        f"Some known attacks are hard to tell from normal rows, so {share:.0%} of the false alarms "
        "are kept for them, and fewer are left for new attacks."
    ]


def _low_recall(model: TableModel) -> list[str]:
    caught = model.facts["training_attacks_caught"]
    if caught is None or caught >= WEAK:
        return []
    return [
        f"This model catches only {caught:.0%} of the attacks it was trained on: it cannot tell "
        "the rest from some normal rows. Check those rows' labels, or raise --false-alarms."
    ]
