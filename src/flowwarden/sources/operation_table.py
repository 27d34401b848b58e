"""Any source's requests as a table, each with its result."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from flowwarden.fields import OPERATION_FIELDS, conform
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.protocols.vocabulary import VARIANT, Subject
from flowwarden.records import Batch, Effect, EventKind, taken
from flowwarden.sources.pcap.record_columns import ends, named, texts
from flowwarden.text import SECOND

PATIENCE = 60 * SECOND  # A later reply is not taken as the result.
MAX_WAITING = 200_000  # requests and replies that are held back for that
_NUMBERS = (
    "time",
    "application",
    "code",
    "transaction",
    "unit",
    "area",
    "address",
    "value",
    "vlan",
    "is_further_item",
)
_EXCHANGE = ("src_ip", "src_port", "dst_ip", "dst_port", "vlan", "application", "transaction")
_EFFECTS: list[str | None] = [effect.name.lower() for effect in Effect]
_WEIGHTS = {"write": 1, "unknown": 2, "control": 3, "program": 4}


def operation_frames(batches: Iterable[Batch]) -> Iterator[pl.DataFrame]:
    """In the order of the input, and in bounded memory; at least one frame."""
    waiting, fresh = _rows(Batch(0)), []
    for batch in batches:
        fresh.append(_rows(batch))
        if sum(map(len, fresh)) > len(waiting):
            rows, fresh = _with_errors(pl.concat([waiting, *fresh])), []
            may_be_answered = (rows["time"] - rows["time"][-1]).abs() <= PATIENCE
            done = max(may_be_answered.arg_true()[0], len(rows) - MAX_WAITING)
            while (
                done
                and rows["is_further_item"][done]
                and rows["time"][done - 1] == rows["time"][done]
            ):
                done -= 1
            yield _in_words(rows[:done])
            waiting = rows[done:].drop("error")
    yield _in_words(_with_errors(pl.concat([waiting, *fresh])))


def _rows(batch: Batch) -> pl.DataFrame:
    is_wanted = np.isin(batch.events["kind"], (EventKind.OPERATION, EventKind.RESULT))
    events = taken(batch.events, np.flatnonzero(is_wanted))
    sizes = events["text_size"].astype(np.int64)
    return pl.DataFrame(
        {
            **{name: np.ascontiguousarray(events[name]) for name in _NUMBERS},
            **ends(events),
            "is_request": events["kind"] == EventKind.OPERATION,
            "effect": named(_EFFECTS, events["effect"]),
            "text": texts(batch.text, events["text_start"], np.where(sizes, sizes, -1)).fill_null(
                ""
            ),
        }
    )


def _with_errors(rows: pl.DataFrame) -> pl.DataFrame:
    """A request's result is the next message of its exchange, if that is a reply."""
    time, is_request, value = (pl.col(name).shift(-1) for name in ("time", "is_request", "value"))
    is_reply = ~is_request & ((time - pl.col("time")).abs() <= PATIENCE)
    # Nearly every request is an exchange of its own, and a window over each would be slow.
    is_same = pl.all_horizontal(
        pl.col(name).eq_missing(pl.col(name).shift(-1)) for name in _EXCHANGE
    )
    order = rows.select(pl.struct(_EXCHANGE).hash()).to_numpy().ravel().argsort(kind="stable")
    errors = rows[order].select(pl.when(is_same & is_reply).then(value)).to_series()
    return rows.with_columns(error=errors.gather(order.argsort()))


def _in_words(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter("is_request")
    subject = ("unit", "area", "address", "value", "text")
    for name, columns, word in (
        ("protocol", (), lambda words: words.name),
        ("operation", ("code",), lambda words, code: words.operation(code).name),
        ("object", subject, lambda words, *parts: words.spell(Subject(*parts)) or None),
        ("result", ("error",), lambda words, error: None if error is None else words.result(error)),
    ):
        rows = _with_words(rows, name, ["application", *columns], word)
    if rows["is_further_item"].any():
        rows = _with_items_joined(rows)
    vlan = pl.when(pl.col("vlan") > 0).then("vlan")
    return conform(rows, OPERATION_FIELDS, {"code": pl.col("code") % VARIANT, "vlan": vlan})


def _with_items_joined(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for a request, with all its objects, and named after the item that does most."""
    is_same_message = (
        pl.col(name).eq_missing(pl.col(name).shift()) for name in (*_EXCHANGE, "time")
    )
    is_first = ~pl.all_horizontal("is_further_item", *is_same_message)
    weight = pl.col("effect").cast(pl.String).replace_strict(_WEIGHTS, default=0)
    return rows.group_by(is_first.cum_sum().alias("request"), maintain_order=True).agg(
        pl.exclude("object", "result").get(weight.arg_max()),
        pl.col("object").drop_nulls().unique(maintain_order=True).str.join(", ").replace("", None),
        pl.col("result").last(),  # The reply follows the last item.
    )


def _with_words(
    rows: pl.DataFrame, name: str, columns: list[str], word: Callable[..., Any]
) -> pl.DataFrame:
    """Each distinct value is put into words once."""
    distinct = rows.select(columns).unique()
    words = [word(vocabulary_of(application), *rest) for application, *rest in distinct.rows()]
    distinct = distinct.with_columns(pl.Series(name, words, pl.String))
    return rows.join(distinct, columns, "left", nulls_equal=True, maintain_order="left")
