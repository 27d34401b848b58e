"""Finding a table's labels, and which of them mean normal."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from flowwarden.errors import InputError
from flowwarden.tables.column_wording import column_key, listed
from flowwarden.tables.feature_columns import as_text, find_column
from flowwarden.tables.published import published_classes

# In order of preference.
_PLAIN = ("labels?", "target", "class", "attacklabel", "attflag", "(?:is)?attack", "groundtruth")
_LAST_RESORT = ("(?:is)?anomal(?:y|ous)", "normal/?attack")
_DETAILED = ("attack(?:cat|category|type|name|class)", "detailedlabel", "attack")
_VAGUE = ("type", "category", "class", "target")  # These may as well be features.
_UNLABELLED = [
    "-999",
    "-",
    "?",
    "nan",
    "na",
    "n/a",
    "#n/a",
    "null",
    "(empty)",
    "unknown",
    "unlabelled",
    "unlabeled",
]
_NORMAL = re.compile(
    r"0|false|no|ok|good|clean|none|natural|(?:.*[^a-z])?(?<!not.)(?<!non.)"
    r"(?:normal|benign|legit|legitimate)(?:traffic)?(?:[^a-z].*)?|no[nt]?.?attack"
)
_ATTACK = re.compile(
    r"(?<![a-z])(?<!no.)(?<!not.)(?<!non.)"
    r"(?:attack|anomal|abnormal|malicious|intrusion|spoof|tamper|(?:d?dos|mitm)(?![a-z]))"
)
_MAX_VERDICTS = 40
# CICIDS2017's dash: as published, and after each way of decoding it wrongly.
_DASH = "\\s*(?:[\x96\u2013\u2014\ufffd]+|\xef\xbf\xbd|\xc2[\x96\u2013]|\xe2\u20ac\u201c)\\s*"


@dataclass(frozen=True)
class LabelColumns:
    """The column of classes, and perhaps a coarser one that stands in where it is empty."""

    main: str
    coarse: str | None = None

    def read(self, frame: pl.DataFrame) -> pl.Series:
        """Each row's class, or null."""
        labels = clean_labels(frame[self.main])
        if self.coarse and self.coarse in frame:
            labels = labels.fill_null(
                clean_labels(frame[self.coarse]).replace({"0": "normal", "1": "attack"})
            )
        return published_classes(labels, frame.columns).alias("label")


def clean_labels(column: pl.Series) -> pl.Series:
    text = as_text(column)
    distinct = text.drop_nulls().unique()
    clean = distinct.str.replace_all(_DASH, " - ").str.replace_all(r"\s+", " ").str.strip_chars()
    clean = clean.set(clean.str.to_lowercase().is_in(_UNLABELLED), None)
    return text.replace_strict(distinct, clean, default=None, return_dtype=pl.String)


def find_labels(frame: pl.DataFrame, wanted: str | None = None) -> LabelColumns | None:
    """The column that the user named, or else the most detailed one with a usual name.

    Failing that, one whose values say `normal` and `attack`, whatever it is called.
    """
    if wanted is not None:
        named = find_column(frame.columns, re.escape(column_key(wanted)))
        if named is None:
            raise InputError(
                f"there is no column {wanted!r}; there are {listed(frame.columns, 12)}"
            )
        return LabelColumns(wanted if wanted in frame.columns else named)
    plain = _named(frame, _PLAIN)
    if not plain:
        other = _named(frame, _DETAILED) or [
            name for name in _named(frame, _VAGUE) if names_normal(frame[name])
        ]
        flags = _named(frame, _LAST_RESORT)  # unless they hold a score
        other = other or [name for name in flags if frame[name].drop_nulls().n_unique() <= 2]
        other = other or [column.name for column in frame if _holds_verdicts(column)]
        return LabelColumns(other[0]) if other else None
    coarse = clean_labels(frame[plain[0]])
    for name in _named(frame, _DETAILED + _VAGUE):
        details = clean_labels(frame[name])
        fits = name not in _named(frame, _VAGUE) or names_normal(details)
        says_more = coarse.drop_nulls().n_unique() <= 2 and name != plain[0]
        if says_more and fits and settles(details, coarse):
            return LabelColumns(name, plain[0])
    return LabelColumns(plain[0])


def vaguely_named(frame: pl.DataFrame) -> list[str]:
    return _named(frame, _VAGUE)


def _named(frame: pl.DataFrame, patterns: Iterable[str]) -> list[str]:
    return [name for pattern in patterns if (name := find_column(frame.columns, pattern))]


def names_normal(column: pl.Series) -> bool:
    return any(means_normal(n) and n != "0" for n in clean_labels(column).drop_nulls().unique())


def names_attack(name: str) -> bool:
    return bool(_ATTACK.search(class_key(name))) and not means_normal(name)


def _holds_verdicts(column: pl.Series) -> bool:
    """`Normal` alone proves nothing: a pump's mode may be `Normal` or `Eco`."""
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not is_text or any(part.n_unique() > _MAX_VERDICTS for part in (column.head(1000), column)):
        return False
    attacks = [names_attack(name) for name in clean_labels(column).drop_nulls().unique()]
    return any(attacks) and (all(attacks) or names_normal(column))


def settles(details: pl.Series, labels: pl.Series) -> bool:
    """Whether rows with the same detail nearly always have the same label."""
    pairs = pl.DataFrame({"detail": details, "label": labels}).drop_nulls()
    counts = pairs.group_by("detail", "label").len()
    return counts.group_by("detail").agg(pl.max("len"))["len"].sum() >= 0.999 * pairs.height


def means_normal(name: str) -> bool:
    return bool(_NORMAL.fullmatch(class_key(name)))


def class_key(name: str) -> str:
    """What is left of a class's name without letter case, letter width and a closing period."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def with_one_spelling(labels: pl.Series, known: Sequence[str] = ()) -> pl.Series:
    """Classes with the same key take a known spelling, or else the commonest."""
    counts = labels.drop_nulls().alias("name").value_counts().sort("count", "name")
    spelling = {class_key(name): name for name in [*counts["name"], *known]}
    return labels.replace({name: spelling[class_key(name)] for name in counts["name"]})


def normal_classes(classes: Sequence[str], wanted: Sequence[str] = ()) -> list[str]:
    """The classes that the user called normal, and those whose names say so.

    Beside the user's, 0, false and no are not taken for normal: the labels may be the other way.
    """
    if not wanted:
        return [name for name in classes if means_normal(name)]
    cleaned = clean_labels(pl.Series([str(name) for name in wanted])).fill_null("")
    keys = [class_key(name) for name in cleaned]
    for name, key in zip(wanted, keys, strict=True):
        if key not in map(class_key, classes):
            raise InputError(f"no row is labelled {name!r}; the labels are {listed(classes, 12)}")
    worded = [n for n in classes if means_normal(n) and class_key(n) not in ("0", "false", "no")]
    return [name for name in classes if class_key(name) in keys or name in worded]
