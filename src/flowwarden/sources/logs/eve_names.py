"""EVE's dns, tls and http events. URLs, cookies and bodies are never read."""

import polars as pl

from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.eve_ends import ends
from flowwarden.sources.logs.log_format import strings
from flowwarden.sources.logs.name_events import dns_events, http_events, tls_events
from flowwarden.sources.logs.operation_events import codes_of, numbered

_RECORD_TYPES = (
    numbered("A NS MD MF CNAME SOA MB MG MR NULL WKS PTR HINFO MINFO MX TXT RP AFSDB")
    | numbered("SIG KEY PX GPOS AAAA LOC NXT - - SRV ATMA NAPTR KX CERT A6 DNAME - OPT", 24)
    | numbered("DS SSHFP IPSECKEY RRSIG NSEC DNSKEY DHCID NSEC3 NSEC3PARAM TLSA", 43)
    | {"SVCB": 64, "HTTPS": 65, "SPF": 99, "TKEY": 249, "TSIG": 250, "ANY": 255, "URI": 256}
)
_RCODES = numbered(
    "NOERROR FORMERR SERVFAIL NXDOMAIN NOTIMP REFUSED YXDOMAIN YXRRSET NXRRSET NOTAUTH NOTZONE", 0
)
_TEXTS = pl.List(pl.String)


def _lookups(cells: Cells) -> pl.DataFrame:
    """Version 1 has an event for each answer, 2 lists them, and 3 lists the questions too."""
    first = cells.changed("dns.queries", lambda asked: asked.list.first())
    cells = first.opened("dns.queries").opened("dns.grouped")
    asks = cells.raw("dns.type").is_in(["query", "request"]).fill_null(False)
    name, kind = (
        cells.raw(f"dns.{field}").fill_null(cells.raw(f"dns.queries.{field}"))
        for field in ("rrname", "rrtype")
    )
    none = pl.lit([], _TEXTS)
    answers = pl.select(
        pl.coalesce(
            cells.raw("dns.answers").list.eval(pl.element().struct.field("rdata")),
            pl.concat_list(
                pl.lit(cells.raw("dns.grouped.CNAME")).fill_null(none),
                pl.lit(cells.raw("dns.grouped.A")).fill_null(none),
                pl.lit(cells.raw("dns.grouped.AAAA")).fill_null(none),
                cells.raw("dns.rdata"),
            ),
        )
    )
    return dns_events(
        cells,
        ends(cells, 53),
        name,
        cells.whole("dns.id"),
        record_type=codes_of(kind, _RECORD_TYPES).fill_null(0).set(~asks, None),
        rcode=codes_of(cells.raw("dns.rcode"), _RCODES).fill_null(0).set(asks, None),
        delay=asks.cast(pl.Int64) * 0,
        answers=answers.to_series(),
    )


def _hellos(cells: Cells) -> pl.DataFrame:
    return tls_events(cells, ends(cells), cells.text("tls.sni"), cells.text("tls.ja4"))


def _requests(cells: Cells) -> pl.DataFrame:
    host, agent = cells.text("http.hostname"), cells.text("http.http_user_agent")
    return http_events(cells, ends(cells), host, agent)


_DNS = strings("type id rrname rrtype rcode rdata") | {
    "queries": pl.List(pl.Struct(strings("rrname rrtype"))),
    "answers": pl.List(pl.Struct(strings("rdata"))),
    "grouped": pl.Struct({"A": _TEXTS, "AAAA": _TEXTS, "CNAME": _TEXTS}),
}
# For each event type: its object's fields, and their reader.
EVENT_TYPES = {
    "dns": (pl.Struct(_DNS), _lookups),
    "tls": (pl.Struct(strings("sni ja4")), _hellos),
    "http": (pl.Struct(strings("hostname http_user_agent")), _requests),
}
