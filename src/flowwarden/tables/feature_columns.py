"""Which columns are features. The rest tell who and when, or repeat the label."""

import re
from collections.abc import Iterable

import polars as pl

from flowwarden.tables.column_wording import column_key
from flowwarden.tables.numbers import is_missing

SECRETS = "message bodies and secrets"
_SOURCE, _TARGET = "(?:src|source|s|orig|client)", "(?:dst|dest|destination|d|ds|resp|server)"
_ADDRESS = "(?:ip|ipv4|ipv6|ipaddr|ipaddress|addr|address|host|mac)"
_LAYER = "(?:ip|ipv4|ipv6|eth|tcp|udp|l4)?"
SOURCE_ADDRESS = rf"{_LAYER}{_SOURCE}{_ADDRESS}|(?:ip|eth)?src|source|sa|idorigh"
TARGET_ADDRESS = rf"{_LAYER}{_TARGET}{_ADDRESS}|(?:ip|eth)?dst|destination|da|idresph"
SOURCE_PORT = rf"{_LAYER}{_SOURCE}(?:port|pt)|prtsrc|idorigp"
TARGET_PORT = rf"{_LAYER}{_TARGET}(?:port|pt)|prtdst|idrespp"
CONNECTION = "flowid|uid|communityid|tcpstream|connectionid|sessionid"
START = (
    "(?:flow)?start(?:time|milliseconds)?|timestamp|ts|stime|datetime|frametime(?:epoch)?|date|time"
)
# Each pattern is matched against the whole of a column's key.
NOT_FEATURES = {
    "labels": r".*labels?\d*|attack(?:type|cat|category|name|class|flag)?|isattack|attflag|"
    "attemptedcategory|subcategory|difficulty(?:level|score)?|prediction|groundtruth",
    "identifiers": rf"{CONNECTION}|(?:row|record|device|sensor|client|mqttclient|trans)?id|no|seq|"
    r"index|row(?:number)?|unnamed:?\d*|pkseqid|framenumber|udpstream|vlan|file(?:name)?|[sd]tcpb|"
    "tcp(?:seq|ack)(?:raw)?|icmpseq(?:le)?|.*checksum|mbtcptransid|interfaceid|accountid|"
    "dns(?:query|trans(?:action)?)?id|ipid|"
    "dnsname|tls(?:servername|ja4)|http(?:host|useragent)",
    "addresses": rf"{SOURCE_ADDRESS}|{TARGET_ADDRESS}|{_ADDRESS}|arp.*protoipv4|dnsaddresses",
    "client ports": SOURCE_PORT,
    "times": rf"{START}|(?:flow)?end(?:time|milliseconds)?|ltime|lasttime|.*timestamp|"
    "(?:first|last)seen(?:ms)?|frametimerelative",
    SECRETS: "mqtt(?:will)?msg|(?:tcp|udp)?payload|(?:http)?filedata|body|(?:mqtt)?passw(?:or)?d",
}
_CONTENTS = {
    "addresses": r"^(?:\d{1,3}(?:\.\d{1,3}){3}|(?:[0-9a-fA-F]{0,4}:){3,7}[0-9a-fA-F.]*)(?:$|[-:/])",
    "times": r"\d\d?:\d\d:\d\d|^\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}",
}
_ROWS_LOOKED_AT = 2000


def find_column(names: Iterable[str], pattern: str) -> str | None:
    return next((name for name in names if re.fullmatch(pattern, column_key(name))), None)


def not_features(frame: pl.DataFrame) -> dict[str, str]:
    """The columns that a model must not see, each with what it holds."""
    reasons = {column.name: _by_name(column) or _by_content(column) for column in frame}
    return {name: reason for name, reason in reasons.items() if reason}


def _by_name(column: pl.Series) -> str | None:
    """No identifier or address has a fraction: `NO` may be a gas, and `Source` a voltage."""
    key = column_key(column.name)
    why = next((why for why, names in NOT_FEATURES.items() if re.fullmatch(names, key)), None)
    return None if why in ("identifiers", "addresses") and has_fractions(column) else why


def has_fractions(column: pl.Series) -> bool:
    return column.dtype.is_float() and bool((column.filter(column.is_finite()) % 1 != 0).any())


def _by_content(column: pl.Series) -> str | None:
    column = numbers_if_quoted(column)
    kind = column.dtype
    if column.null_count() == len(column):
        return "empty"
    if kind.is_nested() or kind in (pl.Binary, pl.Object):
        return "neither numbers nor text"
    if kind.is_temporal() and kind != pl.Duration:
        return "times"
    if kind.is_numeric():
        return _kind_of_numbers(column.drop_nulls().cast(pl.Float64))
    if kind in (pl.Boolean, pl.Duration):
        return None
    text = column.drop_nulls().cast(pl.String)
    text = text.gather_every(len(text) // _ROWS_LOOKED_AT + 1)
    for reason, pattern in _CONTENTS.items():
        if 2 * text.str.contains(pattern).sum() > len(text):
            return reason
    words = text.filter(as_numbers(text).is_null())
    return "identifiers" if words.n_unique() > max(20, len(text) / 2) else None


def _kind_of_numbers(numbers: pl.Series) -> str | None:
    if len(numbers) < 20:
        return None
    if numbers.name == "column_1" and numbers.is_unique().all() and (numbers % 1 == 0).all():
        return "identifiers"  # the index that pandas writes
    if (
        10 * (numbers.diff() == 1).sum() > 9 * len(numbers)
        and numbers.n_unique() > len(numbers) / 4
    ):
        return "identifiers"
    low, high = numbers.to_numpy().min(), numbers.to_numpy().max()
    since_1970 = any(1e9 * unit < low < high < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return "times" if since_1970 else None


def numbers_if_quoted(column: pl.Series) -> pl.Series:
    """Many programs write numbers as strings in JSON. Any other column stays as it is."""
    if column.dtype != pl.String or column.head(100).cast(pl.Float64, strict=False).count() == 0:
        return column
    numbers = column.cast(pl.Float64, strict=False)
    return numbers if is_missing(column.filter(numbers.is_null())).all() else column


def as_numbers(column: pl.Series) -> pl.Series:
    """Floats, from numbers, truth values, durations and hexadecimal flags; else null."""
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    cell = pl.first().cast(pl.String).str.strip_chars().str.to_lowercase()
    return (
        column.to_frame()
        .select(
            pl.coalesce(
                cell.cast(pl.Float64, strict=False),
                cell.str.extract("^0x(.+)").str.to_integer(base=16, strict=False),
                cell.replace_strict({"true": 1.0, "false": 0.0}, default=None),
            )
        )
        .to_series()
    )


def as_text(column: pl.Series) -> pl.Series:
    """Trimmed text, in which 1 and 1.0 are the same; null for an empty cell."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    text = column.cast(pl.String).str.normalize("NFC").str.strip_chars()
    text = text.str.replace(r"^(-?\d+)\.0+$", "$1")
    return text.replace("", None)
