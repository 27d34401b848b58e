"""Results' names and values as people read them, on a page or in a terminal."""

from collections.abc import Mapping
from typing import Any

HEADLINE = (
    "binary_accuracy",
    "always_normal_accuracy",
    "attack_recall",
    "false_alarm_rate",
    "macro_f1",
)
_PERCENTAGES = ("accuracy", "recall", "precision", "false_alarm_rate", "called_attack")
_HEADINGS = {
    "f1": "F1",
    "macro_f1": "Macro-F1",
    "g_mean": "G-mean",
    "mcc": "MCC",
    "roc_auc": "ROC area",
    "pr_auc": "PR area",
    "false_alarm_rate": "False alarms",
    "matched_recall": "At equal false alarms",
    "nearest_recall": "Nearest normal row",
    "always_normal_accuracy": "Always saying normal",
}


def heading_text(name: str) -> str:
    if name in _HEADINGS:
        return _HEADINGS[name]
    return name.replace("_", " ").capitalize() if name.islower() else name


def cell_text(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) <= 1 else f"{value:,.2f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value))
    return str(value)


def metric_text(name: str, value: object) -> str:
    is_share = isinstance(value, float) and name.endswith(_PERCENTAGES)
    return f"{value:.2%}" if is_share else cell_text(value)


def metric_rows(result: Mapping[str, Any]) -> list[dict[str, str]]:
    """A result's single values, one to a row."""
    intervals = result.get("intervals", {})
    return [
        {"figure": heading_text(name), "value": _text(name, value, *intervals.get(name, ()))}
        for name, value in result.items()
        if not isinstance(value, list | dict)
    ]


def with_intervals(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of `compare`, with each NAME_low and NAME_high put into NAME's cell."""
    return {
        name: _text(name, value, row.get(f"{name}_low"), row.get(f"{name}_high"))
        for name, value in row.items()
        if not name.endswith(("_low", "_high"))
    }


def _text(name: str, value: object, low: object = None, high: object = None) -> str:
    span = "" if low is None else f" ({metric_text(name, low)} to {metric_text(name, high)})"
    return metric_text(name, value) + span
