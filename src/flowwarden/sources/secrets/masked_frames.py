"""Masking the exports as `masking` does the batches. Their `user_name` stays as it is."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import polars as pl

from flowwarden.sources.secrets.key_shapes import KEY_RUN, SHORTEST_TOKEN, without_keys
from flowwarden.sources.secrets.logins import Logins, Secret, secrets_of

LOGIN_COLUMNS = ("password", "user_hash")  # A capture's messages have them, until they are masked.
_TEXTS = ("client_id", "topic", "will_topic", "filters")
_MAX_WATCHED = 2000  # secrets that Polars searches for; with more, each distinct text gets a look


def keyless(texts: pl.Series, with_hex: bool = True) -> pl.Series:
    """Of text, or of lists of text."""
    distinct = _distinct(texts)
    changes = {
        text: new
        for text in distinct.filter(distinct.str.contains(KEY_RUN))
        if (new := without_keys(text.encode(), with_hex).decode()) != text
    }
    if not changes:
        return texts
    is_list = texts.dtype == pl.List
    return texts.list.eval(pl.element().replace(changes)) if is_list else texts.replace(changes)


def masked_messages(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Frames of MQTT messages, in the order of the traffic."""
    logins, watched = Logins(), set[str]()
    for frame in frames:
        frame = frame.with_columns(keyless(frame[name]) for name in _TEXTS[1:])
        if "password" not in frame.columns:
            frame = frame.with_columns(
                keyless(frame["client_id"], False), password=None, user_hash=0
            )
        secrets = _secrets_by_row(frame)
        if len(watched) <= _MAX_WATCHED:
            watched |= {_text(each.lowered) for some in secrets.values() for each in some}
        if watched:
            frame = _without_secrets(frame, logins, secrets, watched)
        yield frame.drop(LOGIN_COLUMNS)


def _secrets_by_row(frame: pl.DataFrame) -> dict[int, tuple[Secret, ...]]:
    rows = frame.select("user_name", *LOGIN_COLUMNS).with_row_index()
    is_long = pl.col("user_name").str.len_bytes() >= SHORTEST_TOKEN
    found = {
        index: secrets_of((user or "").encode(), (password or "").encode(), user_hash)
        for index, user, password, user_hash in rows.filter(
            is_long | pl.col("password").is_not_null()
        ).iter_rows()
    }
    return {index: secrets for index, secrets in found.items() if secrets}


def _without_secrets(
    frame: pl.DataFrame, logins: Logins, secrets: dict[int, tuple[Secret, ...]], watched: set[str]
) -> pl.DataFrame:
    suspects = pl.concat(_distinct(frame[name]) for name in _TEXTS)
    if len(watched) <= _MAX_WATCHED:
        is_suspect = suspects.str.contains_any(list(watched), ascii_case_insensitive=True)
        suspects = suspects.filter(is_suspect)
    listed = suspects.implode()
    needs_look = pl.any_horizontal(
        pl.col("type").is_in(["CONNECT", "CONNACK"]),
        pl.col(_TEXTS[:3]).is_in(listed),
        pl.col("filters").list.eval(pl.element().is_in(listed)).list.any(),
    )
    names = "type", "code", "src_ip", "src_port", "from_client", *_TEXTS
    rows = frame.select(names).with_row_index().filter(needs_look)
    changes: dict[str, dict[int, object]] = {name: {} for name in _TEXTS}
    for index, kind, code, client, port, is_client, *texts in rows.iter_rows():
        if kind == "CONNECT":
            logins.begin((client, port), secrets.get(index, ()))
        for name, text in zip(_TEXTS, texts, strict=True):
            is_own = is_client or name == "client_id"
            new = _each(
                text, partial(logins.masked, connection=(client, port), is_from_client=is_own)
            )
            if new != text:
                changes[name][index] = new
        if kind == "CONNACK":
            logins.answer((client, port), code == 0)
    index = pl.int_range(pl.len())
    return frame.with_columns(
        index.replace_strict(changed, default=pl.col(name), return_dtype=frame[name].dtype).alias(
            name
        )
        for name, changed in changes.items()
        if changed
    )


def _each(text: str | list[str] | None, change: Callable[[bytes], bytes]) -> object:
    if isinstance(text, list):
        return [_each(member, change) for member in text]
    return text and _text(change(text.encode()))


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _distinct(texts: pl.Series) -> pl.Series:
    texts = texts.drop_nulls()
    flat = texts.explode(empty_as_null=True) if texts.dtype == pl.List else texts
    return flat.unique().drop_nulls()
