"""The names in any log as the events that packets give: DNS, TLS and HTTP."""

from collections.abc import Mapping

import polars as pl

from flowwarden.records import TCP, Application, EventKind
from flowwarden.sources.logs.address_columns import address_bytes
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import EVENTS, shaped

Ends = Mapping[str, pl.Series]  # `start`, and the client's and the server's address and port
ANSWER_FRAMING = 30  # bytes of a DNS message with one question and one record
_ADDRESS_TYPES = [1, 5, 28]  # A, CNAME and AAAA
_NAME = r"^[\w-]+(\.[\w-]+)+\.?$"
LOCAL_NAME_PORTS = [137, 5353, 5355]  # NetBIOS, mDNS and LLMNR, which logs count as DNS


def dns_events(
    cells: Cells, ends: Ends, name: pl.Series, transaction: pl.Series, **given: pl.Series
) -> pl.DataFrame:
    """A question where `record_type` is given, and an answer where `rcode` is.

    The answer comes `delay` later, with a list of `answers`, whose text stands for its size.
    """
    rows = shaped(
        EVENTS,
        cells,
        **ends,
        **given,
        protocol=cells.protocol("proto"),
        application=Application.DNS.value,
        transaction=transaction,
        text=_usual(name),
    ).filter(~pl.col("dst_port").is_in(LOCAL_NAME_PORTS).fill_null(False))
    questions = rows.drop_nulls("record_type").with_columns(
        kind=EventKind.DNS_QUESTION.value, from_client=True, code="record_type"
    )
    listed_bytes = pl.col("answers").list.eval(pl.element().str.len_bytes()).list.sum()
    answers = (
        rows.drop_nulls("rcode")
        .with_columns(value=pl.col("text").str.len_bytes() + listed_bytes + ANSWER_FRAMING)
        .explode("answers", empty_as_null=True)
    )
    has_address = pl.col("detail").is_not_null()
    answers = answers.with_columns(
        start=pl.col("start") + pl.col("delay").fill_null(0),
        kind=EventKind.DNS_ANSWER.value,
        from_client=False,
        code="rcode",
        detail=address_bytes(answers["answers"]),
    )
    # Logs give no type with an answer. Asked for an address, the names in it are CNAMEs.
    may_be_alias = pl.col("record_type").is_in(_ADDRESS_TYPES) | has_address.any().over("line")
    aliases = answers.filter(may_be_alias & ~has_address & pl.col("answers").str.contains(_NAME))
    aliases = aliases.with_columns(
        kind=EventKind.DNS_ALIAS.value,
        value=0,
        text=_usual(aliases["answers"]),
        detail=pl.col("text").cast(pl.Binary),
    )
    answers = answers.filter(
        has_address | (pl.col("line").is_first_distinct() & ~has_address.any().over("line"))
    )
    parts = questions, answers, aliases
    return pl.concat(part.select(*EVENTS, "line").cast(EVENTS) for part in parts)


def tls_events(cells: Cells, ends: Ends, server_name: pl.Series, ja4: pl.Series) -> pl.DataFrame:
    return _requests(cells, ends, Application.TLS, EventKind.TLS_HELLO, server_name, ja4)


def http_events(cells: Cells, ends: Ends, host: pl.Series, agent: pl.Series) -> pl.DataFrame:
    host = host.str.replace(r"^(?:\[(.*)\]|([^:]*))(?::\d*)?$", "$1$2")
    return _requests(cells, ends, Application.HTTP, EventKind.HTTP_REQUEST, host, agent)


def _requests(
    cells: Cells, ends: Ends, application: int, kind: int, name: pl.Series, detail: pl.Series
) -> pl.DataFrame:
    return shaped(
        EVENTS,
        cells,
        **ends,
        protocol=TCP,
        application=int(application),
        kind=int(kind),
        from_client=True,
        text=_usual(name),
        detail=detail,
    )


def _usual(name: pl.Series) -> pl.Series:
    return name.str.to_lowercase().str.strip_suffix(".")
