"""A table made ready for learning: features, labels, and what a split must keep together."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from flowwarden.classify.rows.clocks import clocks_and_ids
from flowwarden.errors import InputError
from flowwarden.tables import feature_columns
from flowwarden.tables.column_wording import listed
from flowwarden.tables.label_columns import (
    LabelColumns,
    find_labels,
    names_normal,
    normal_classes,
    settles,
    vaguely_named,
    with_one_spelling,
)
from flowwarden.tables.stated_columns import columns_called
from flowwarden.tables.table_reading import Table, as_frame
from flowwarden.tables.time_columns import read_times, start_column

MAX_VALUES = 200
MIN_ROWS = 10  # of a value; fewer agree by luck
EXCEPTIONS = 0.001
_ROWS_LOOKED_AT = 4000
# By values alone, an honest `service` or `port` could not be told from these.
_LABEL_NAME = re.compile(
    r"label|(?<![a-z])(?:attack|malware|tool|family|scenario|technique|tactic|sub.?category)(?![a-z])"
)


def label_copies(frame: pl.DataFrame, labels: pl.Series, normal: list[str]) -> list[str]:
    """Those that the label fixes, and finer labels: they fix it, and are named like labels."""
    vague = vaguely_named(frame)
    frame, labels = frame.filter(labels.is_not_null()), labels.drop_nulls()
    is_normal = labels.is_in(normal)
    some = frame.gather_every(frame.height // _ROWS_LOOKED_AT + 1)
    few = [c.name for c in some if not c.dtype.is_nested() and c.n_unique() <= MAX_VALUES]
    worded = [name for name in few if frame[name].dtype == pl.String and names_normal(some[name])]
    worded += [name for name in few if _LABEL_NAME.search(name.lower())]
    finer = [n for n in vague + worded if frame[n].n_unique() > 1 and settles(frame[n], is_normal)]
    return finer + [name for name in few if _follows_from(frame[name], labels)]


def _follows_from(column: pl.Series, labels: pl.Series) -> bool:
    """Whether each class has one value, and not all the same."""
    counts = pl.DataFrame({"value": column, "label": labels}).group_by("label", "value").len()
    usual = counts.sort("len").unique("label", keep="last")
    rows = usual.group_by("value").agg(pl.sum("len"))["len"].sort().to_numpy()
    exceptions = len(labels) - rows.sum()
    # Against the rarer values only, or any flag that is nearly always off would pass.
    return len(rows) > 1 and rows[-2] >= MIN_ROWS and exceptions <= EXCEPTIONS * rows[:-1].sum()


MAX_CLASSES = 200
log = logging.getLogger("flowwarden")


@dataclass(frozen=True)
class Rows:
    features: pl.DataFrame
    labels: pl.Series  # text; null where unlabelled
    normal: list[str]  # the classes that are not attacks
    groups: np.ndarray  # equal for copies of a row, and for the rows of a connection
    times: np.ndarray | None = None
    by_connection: bool = False
    left_out: dict[str, str] = field(default_factory=dict)  # column: what it holds

    @property
    def classes(self) -> list[str]:
        """The normal ones first."""
        names = self.labels.drop_nulls().unique()
        return sorted(names, key=lambda name: (name not in self.normal, name))

    def class_numbers(self) -> np.ndarray:
        """Places in `classes`; -1 where unlabelled."""
        indexes = self.labels.cast(pl.Enum(self.classes)).to_physical()
        return indexes.cast(pl.Int64).fill_null(-1).to_numpy()

    def where(self, kept: np.ndarray) -> Self:
        return replace(
            self,
            features=self.features.filter(kept),
            labels=self.labels.filter(kept),
            groups=self.groups[kept],
            times=None if self.times is None else self.times[kept],
        )


def labelled_rows(table: Table, label: str | None = None, normal: Sequence[str] = ()) -> Rows:
    """All of a table that has a label column."""
    frame = as_frame(table)
    found = require_labels(frame, label)
    return make_rows(frame, found.read(frame), normal, found)


def require_labels(frame: pl.DataFrame, label: str | None) -> LabelColumns:
    found = find_labels(frame, label)
    if found is None:
        raise InputError(
            f"no column looks like a label; name it with --label (the last ones are "
            f"{listed(frame.columns[-4:])}), or use `flowwarden learn` if all rows are normal"
        )
    return found


def make_rows(
    frame: pl.DataFrame,
    labels: pl.Series,
    normal: Sequence[str],
    source: LabelColumns | None,
    keep: Sequence[str] = (),
    are_measured: bool = False,
) -> Rows:
    """`source` is where in the frame the labels stand, and `keep` names sure features.

    Columns that `are_measured` by us, as a capture's flows are, are neither clocks nor labels.
    """
    if frame.is_empty():
        raise InputError("the input holds no rows")
    check_class_count(labels)
    labels = with_one_spelling(labels)
    classes = labels.drop_nulls().unique().sort().to_list()
    normal_names = normal_classes(classes, normal)
    frame = frame.drop(source.main) if source else frame
    left_out = feature_columns.not_features(frame)
    times = _times(frame)
    if not are_measured:
        is_normal = labels.is_in(normal_names).fill_null(False).to_numpy()
        clocks = clocks_and_ids(frame.drop(list(left_out)), times, is_normal)
        if len(clocks) + len(left_out) < frame.width:
            left_out |= clocks
    if len(classes) > 1 and not are_measured:
        copies = label_copies(frame.drop(list(left_out)), labels, normal_names)
        if len({*copies, *left_out}) < frame.width:  # If it is all there is, it is meant.
            left_out |= dict.fromkeys(copies, "labels")
    if source and source.coarse:
        left_out[source.coarse] = "labels"
    for name in columns_called(frame, keep):
        left_out.pop(name, None)
    features = frame.drop(list(left_out))
    if not features.width:
        reasons = listed([f"{name} ({why})" for name, why in left_out.items()])
        raise InputError(f"no column can be a feature: {reasons}; name any that is with --keep")
    groups, by_connection = _groups(frame, features)
    return Rows(features, labels, normal_names, groups, times, by_connection, left_out)


def check_class_count(labels: pl.Series) -> None:
    if (count := labels.drop_nulls().n_unique()) > MAX_CLASSES:
        raise InputError(
            f"the labels have {count:,} different values, and the limit is {MAX_CLASSES}; "
            "name the column of classes with --label"
        )


def fingerprints(features: pl.DataFrame) -> np.ndarray:
    """Equal for rows that a model cannot tell apart, within one run."""
    numbers = pl.selectors.numeric()
    alike = features.select(numbers.cast(pl.Float32), (~numbers).cast(pl.String))
    return alike.select(sorted(alike.columns)).hash_rows().to_numpy()


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Each key as the index where it first stands, so that no split depends on a hash."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _groups(frame: pl.DataFrame, features: pl.DataFrame) -> tuple[np.ndarray, bool]:
    copies = _numbered(fingerprints(features))
    connections = _connections(frame)
    if connections is None:
        return copies, False
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    size = len(copies)
    links = coo_array((np.ones(size, bool), (copies, size + connections)), (2 * size, 2 * size))
    joined = csgraph.connected_components(links, directed=False)[1][copies]
    # Among packets, copies can chain nearly all the connections into one group.
    if np.bincount(joined).max() > max(size / 2, np.bincount(copies).max()):
        return copies, False
    return joined, True


def _connections(frame: pl.DataFrame) -> np.ndarray | None:
    patterns = (
        feature_columns.SOURCE_ADDRESS,
        feature_columns.SOURCE_PORT,
        feature_columns.TARGET_ADDRESS,
        feature_columns.TARGET_PORT,
    )
    ends = [
        name
        for pattern in patterns
        if (name := feature_columns.find_column(frame.columns, pattern))
    ]
    if len(ends) == len(patterns):
        one, other = (pl.concat_str(pair, separator=" ") for pair in (ends[:2], ends[2:]))
        key = pl.concat_str(pl.min_horizontal(one, other), pl.max_horizontal(one, other))
    elif name := feature_columns.find_column(frame.columns, feature_columns.CONNECTION):
        key = pl.col(name).cast(pl.String)
    else:
        return None
    alone = pl.format("row {}", pl.int_range(pl.len()))
    return _numbered(frame.select(key.fill_null(alone).hash()).to_series().to_numpy())


def _times(frame: pl.DataFrame) -> np.ndarray | None:
    name = start_column(frame)
    if name is None or frame[name].null_count() == frame.height:
        return None
    try:
        times = read_times(frame, [name])
    except InputError as error:
        log.warning("Rows are split without regard to time: %s.", error)
        return None
    return times.fill_null(strategy="min").to_numpy()
