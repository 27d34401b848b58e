"""The names in a log's events, as columns of the flows that they belong to."""

import io
import tempfile
from collections.abc import Iterator

import polars as pl

from flowwarden.records import EventKind
from flowwarden.sources.logs.address_columns import HALVES, address_spelling
from flowwarden.text import SECOND

MAX_ADDRESSES, MAX_AGENT_CHARACTERS = 16, 256
_ENDS = [*HALVES, "src_port", "dst_port", "protocol"]
_NAMING = (
    EventKind.DNS_QUESTION,
    EventKind.DNS_ANSWER,
    EventKind.TLS_HELLO,
    EventKind.HTTP_REQUEST,
)
_LOGGED_LATE = 600 * SECOND  # Suricata may log a request only when its flow times out.
c = pl.col
_ASKS, _ANSWERS, _GREETS, _REQUESTS = (c("kind") == kind.value for kind in _NAMING)


class JoinedNames:
    """Events wait in a nameless temporary file, since a day of them may not fit in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._pieces: list[tuple[int, int, int, int]] = []  # first and last time, offset, size

    def close(self) -> None:
        self._file.close()

    def add(self, events: pl.DataFrame) -> None:
        events = events.filter(c("kind").is_in([kind.value for kind in _NAMING]))
        if events.height:
            kept = events.select(*_ENDS, "kind", "code", "text", "detail", at="start")
            data, times = kept.write_ipc_stream(None).getvalue(), kept["at"].to_numpy()
            self._pieces.append((times.min(), times.max(), self._file.seek(0, 2), len(data)))
            self._file.write(data)

    def named(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not (flows.height and (found := list(self._events_of(flows)))):
            return flows
        text, detail = c("text").cast(pl.String), c("detail")
        answers = _ANSWERS & (c("text") == c("text").first())
        names = (
            pl.concat(found)
            .sort("at", maintain_order=True)
            .group_by("row")
            .agg(
                dns_name=text.filter(_ASKS | _ANSWERS).first(),
                dns_type=c("code").filter(_ASKS).first(),
                dns_rcode=c("code").filter(answers).first(),
                dns_addresses=detail.filter(answers & (detail != b"")).unique(maintain_order=True),
                dns_questions=_ASKS.sum().replace(0, None),
                tls_server_name=text.filter(_GREETS).first(),
                tls_ja4=detail.filter(_GREETS).first(),
                http_host=text.filter(_REQUESTS).first(),
                http_user_agent=detail.filter(_REQUESTS).first(),
            )
        )
        packed = names["dns_addresses"].explode(empty_as_null=True).drop_nulls().unique()
        spelled = pl.Series([address_spelling(address) for address in packed], dtype=pl.String)
        addresses = c("dns_addresses").list.head(MAX_ADDRESSES)
        names = names.with_columns(
            addresses.list.eval(
                pl.element().replace_strict(packed, spelled, return_dtype=pl.String)
            ).list.join(" "),
            c("tls_ja4", "http_user_agent")
            .cast(pl.String, strict=False)
            .str.head(MAX_AGENT_CHARACTERS),
        ).with_columns(c(pl.String).replace("", None))
        return (
            flows.with_row_index("row")
            .join(names, "row", "left", maintain_order="left")
            .drop("row")
        )

    def _events_of(self, flows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        spans = flows.select(*_ENDS, "start", "end").with_row_index("row")
        earliest, latest = spans["start"].to_numpy().min(), spans["end"].to_numpy().max()
        last = c("end") + pl.when(_ASKS | _ANSWERS).then(SECOND).otherwise(_LOGGED_LATE)
        for first_time, last_time, offset, size in self._pieces:
            if first_time <= latest + _LOGGED_LATE and last_time >= earliest - SECOND:
                self._file.seek(offset)
                events = pl.read_ipc_stream(io.BytesIO(self._file.read(size)))
                joined = events.join(spans, _ENDS, maintain_order="left")
                yield joined.filter(c("at").is_between(c("start") - SECOND, last))
