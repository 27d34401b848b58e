"""Masking the exports as `masking` does the batches. Their `user_name` stays as it is."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import polars as pl

from flowwarden.sources.secrets.key_shapes import KEY_RUN, without_keys
from flowwarden.sources.secrets.logins import Logins, Secret, secrets_of

LOGIN_COLUMNS = ("password", "user_hash")  # A capture's messages have them, until they are masked.
_TEXTS = ("client_id", "topic", "will_topic", "filters")
_LOOKED_AT = (
    "type",
    "code",
    "src_ip",
    "src_port",
    "from_client",
    *_TEXTS,
    "user_name",
    *LOGIN_COLUMNS,
)
_IS_LOGIN = pl.col("type").is_in(["CONNECT", "CONNACK"])
_MAX_BACKLOG = 500_000  # rows
_MAX_WATCHED = 20_000  # secrets that Polars searches for; with more, each distinct text gets a look


def keyless(texts: pl.Series, with_hex: bool = True) -> pl.Series:
    """Of text, or of lists of text."""
    return _keyless(texts, with_hex)[0]


def _keyless(texts: pl.Series, with_hex: bool) -> tuple[pl.Series, pl.Series]:
    """Also its distinct texts."""
    distinct = _distinct(texts)
    changes = {
        text: new
        for text in distinct.filter(distinct.str.contains(KEY_RUN))
        if (new := without_keys(text.encode(), with_hex).decode()) != text
    }
    if not changes:
        return texts, distinct
    is_list = texts.dtype == pl.List
    texts = texts.list.eval(pl.element().replace(changes)) if is_list else texts.replace(changes)
    return texts, distinct.replace(changes)


def masked_messages(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Frames of MQTT messages, in the order of the traffic."""
    logins, watched = Logins(), set[str]()
    backlog: list[pl.DataFrame] = []  # logins, which are gone through only once a text needs them
    for frame in frames:
        paths = [_keyless(frame[name], with_hex=True) for name in _TEXTS[1:]]
        frame = frame.with_columns(texts for texts, _ in paths)
        if "password" not in frame.columns:
            ids = keyless(frame["client_id"], with_hex=False)
            frame = frame.with_columns(ids, password=pl.lit(None, pl.String), user_hash=0)
        of_logins = frame.filter(_IS_LOGIN).select(_LOOKED_AT)
        if len(watched) <= _MAX_WATCHED:
            for login in of_logins.select("user_name", *LOGIN_COLUMNS).unique().iter_rows():
                watched.update(_text(secret.lowered) for secret in _secrets(*login))
        if watched:
            suspects = pl.concat([_distinct(frame["client_id"]), *(each for _, each in paths)])
            if len(watched) <= _MAX_WATCHED:
                holds = suspects.str.contains_any(list(watched), ascii_case_insensitive=True)
                suspects = suspects.filter(holds)
            if len(suspects) or sum(map(len, backlog)) > _MAX_BACKLOG:
                while backlog:
                    _without_secrets(backlog.pop(0), logins, suspects.clear())
                frame = _without_secrets(frame, logins, suspects)
            else:
                backlog.append(of_logins)
        yield frame.drop(LOGIN_COLUMNS)


def _secrets(user: str | None, password: str | None, user_hash: int) -> tuple[Secret, ...]:
    return secrets_of((user or "").encode(), (password or "").encode(), user_hash)


def _without_secrets(frame: pl.DataFrame, logins: Logins, suspects: pl.Series) -> pl.DataFrame:
    listed = suspects.implode()
    is_suspect = pl.any_horizontal(
        pl.col(_TEXTS[:3]).is_in(listed),
        pl.col("filters").list.eval(pl.element().is_in(listed)).list.any(),
    )
    rows = frame.select(*_LOOKED_AT, is_suspect=is_suspect.fill_null(False)).with_row_index()
    changes: dict[str, dict[int, object]] = {name: {} for name in _TEXTS}
    for row in rows.filter(_IS_LOGIN | pl.col("is_suspect")).iter_rows():
        index, kind, code, client, port, is_client, *texts, user, password, salt, needs_look = row
        if kind == "CONNECT":
            logins.begin((client, port), _secrets(user, password, salt))
        for name, text in zip(_TEXTS, texts, strict=True) if needs_look else ():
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
