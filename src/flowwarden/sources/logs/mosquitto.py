"""Mosquitto 2's log: what each line says, as far as it can be told from that line alone.

Mosquitto quotes nothing, so a client id or a topic can imitate the words around it. Every pattern
is therefore anchored at both ends, and a line that can be read in two ways is marked as unclear,
for `mosquitto_sessions` to settle. No client can begin a new line: control characters are refused.
"""

from enum import IntEnum, auto

import polars as pl

from flowwarden.records import TCP
from flowwarden.sources.logs import broker_events
from flowwarden.sources.logs.broker_events import BROKER, MOSQUITTO_LINE
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import EVENTS, LogFormat, shaped, strings
from flowwarden.sources.logs.prefix_times import prefix_times

# Mosquitto cuts a line at 1,000 bytes with its timestamp, so a long one may end in a client's text.
LONGEST_WHOLE_LINE = 900
ID_CHARACTERS = 256  # by which a client id is known, so that a line that was cut still shows it
# What follows the client id in a line.
AFTER_LOGIN_ID = r" \(p\d+, c\d, k"
AFTER_PUBLISHER_ID = r" \(d\d, q\d, r"
AFTER_SUBSCRIBER_ID = " [012] "  # `log_type subscribe` writes the id, the QoS and the filter.


class Verb(IntEnum):
    OTHER = 0
    PUBLISH = auto()
    OPEN = auto()
    LOGIN = auto()
    END = auto()
    FAULT = auto()  # an end too
    SUBSCRIBE = auto()  # Its filters follow.
    UNSUBSCRIBE = auto()
    FILTER = auto()
    TLS_ERROR = auto()
    RESTART = auto()


# The endings of 2.0. Since 2.1 the client's address comes first, and every reason after a colon.
_ENDINGS = (
    r"disconnected(?:, not authori[sz]ed| due to [A-Za-z ]+|: [A-Za-z ,()/:-]+)?\.",
    r"closed its connection\.",
    r"has exceeded timeout, disconnecting\.",
    r"been disconnected by administrative action\.",
    r"already connected, closing old connection\.",
)
_TAB = "(?:\t|#011)"  # as rsyslog writes it
_PEER = "(?<peer>[^ ]+)"
# Each verb's first words, and what follows them. `name` is the longest client id that fits.
_FORMS = {
    Verb.PUBLISH: (
        "(?:Received|Denied|Dropped too large) PUBLISH from ",
        rf"(?<name>.*){AFTER_PUBLISHER_ID}(?<retain>\d), m\d+, '"
        r"(?<text>.*)', \.\.\. \((?<number>\d+) bytes\)\)",
    ),
    Verb.OPEN: ("New connection from ", rf"{_PEER} on port (?<number>\d+)\."),
    Verb.LOGIN: (
        "New (?:client|bridge) connected from ",
        rf"{_PEER} as (?<name>.*){AFTER_LOGIN_ID}(?<number>\d+)(?:, u'(?<text>.*)')?\)\.",
    ),
    Verb.END: ("Client ", rf"(?<name>.*) (?<text>{'|'.join(_ENDINGS)})"),
    Verb.FAULT: ("Bad socket read/write on client ", "(?<name>.*): [^:]*"),
    Verb.SUBSCRIBE: ("Received SUBSCRIBE from ", "(?<name>.*)"),
    Verb.UNSUBSCRIBE: ("Received UNSUBSCRIBE from ", ".*"),
    Verb.FILTER: (_TAB, r"(?<text>.*?)(?: \(QoS \d\))?"),
    Verb.TLS_ERROR: ("OpenSSL Error", ".*"),
    Verb.RESTART: ("mosquitto version ", r"[^ ]+ (?:starting|terminating)"),
}
# Of a line that was cut, only the beginning is believed.
_CUT_FORMS = {
    Verb.PUBLISH: rf"(?<name>.*?)(?:{AFTER_PUBLISHER_ID}\d, m\d+, '(?<text>.*))?",
    Verb.LOGIN: rf"{_PEER} as (?<name>.*?)(?:{AFTER_LOGIN_ID}(?<number>\d+).*)?",
    Verb.END: "(?<name>.*)",
    Verb.FAULT: "(?<name>.*)",
}
_FIRST_WORDS = "|".join(first for first, _ in _FORMS.values())
_TELLING = f"^(?:{_FIRST_WORDS}|Sending (?:UN)?SUBACK )|{AFTER_SUBSCRIBER_ID}"
_OF_VERSION_1 = r"^New (?:connection|client connected) from [0-9.]+ "
_FIELDS = "name peer text number retain"


def parse(lines: pl.Series) -> pl.DataFrame:
    """For each line: its `verb`, the `_FIELDS` that it has, `is_cut` and `is_unclear`."""
    line = pl.col("line")
    repeats = (f"{words}.*{words}" for words in (AFTER_LOGIN_ID, AFTER_PUBLISHER_ID))
    frame = lines.to_frame("line").with_row_index()
    frame = frame.with_columns(is_cut=line.str.len_bytes() > LONGEST_WHOLE_LINE)
    parts = [pl.DataFrame(schema={"index": pl.UInt32, "verb": pl.Int32} | strings(_FIELDS))]
    rest = frame
    for verb, (first, form) in _FORMS.items():
        fits = rest["line"].str.contains(f"^(?:{first})")
        own, rest = rest.filter(fits), rest.filter(~fits)
        parts += _matches(own.filter("is_cut"), verb, first, [_CUT_FORMS.get(verb, form)])
        parts += _matches(own.filter(~pl.col("is_cut")), verb, first, [_plain(verb, form), form])
    found = pl.concat(parts, how="diagonal")
    return frame.join(found, "index", "left", maintain_order="left").select(
        pl.col("verb").fill_null(Verb.OTHER.value),
        pl.col("name").str.head(ID_CHARACTERS),
        pl.col("number", "retain").cast(pl.Int64, strict=False).fill_null(0),
        pl.coalesce("peer", pl.col("name").str.extract(r" \[([^ ]+:[0-9]+)\]$")),
        "text",
        "is_cut",
        is_unclear=pl.col("is_cut") | line.str.contains("|".join((AFTER_SUBSCRIBER_ID, *repeats))),
    )


def _plain(verb: Verb, form: str) -> str:
    """The form for an id with no space and a text with no quote, which matches in one pass."""
    if verb == Verb.END:
        return r"(?<name>[^ ]*) (?<text>disconnected\.)"
    plain = form.replace("(?<name>.*)", "(?<name>[^ ]*)")
    return plain.replace("(?<text>.*)", "(?<text>[^']*)")


def _matches(lines: pl.DataFrame, verb: Verb, first: str, forms: list[str]) -> list[pl.DataFrame]:
    """The fields of each line, by the first form that fits it."""
    parts = []
    for form in forms:
        if lines.height:
            pattern = f"^(?<matched>){first}{form} *$".replace(r"\d", "[0-9]")
            fields = lines["line"].str.extract_groups(pattern).struct.unnest()
            fits = fields["matched"].is_not_null()
            parts.append(fields.with_columns(lines["index"], verb=verb.value).filter(fits))
            lines = lines.filter(~fits)
    return parts


def _pick(cells: Cells) -> Cells:
    is_old = cells.raw("message").str.contains(_OF_VERSION_1)
    cells.fault("the client has no port, as before Mosquitto 2", cells.frame["line"].filter(is_old))
    return cells.without(~cells.raw("message").str.contains(_TELLING), "other lines")


def _events(cells: Cells) -> pl.DataFrame:
    return shaped(
        EVENTS,
        cells,
        start=prefix_times(cells),
        src_ip=pl.lit(BROKER),
        dst_ip=pl.lit(BROKER),
        protocol=TCP,
        kind=MOSQUITTO_LINE,
        text=cells.raw("message"),
    )


MOSQUITTO = LogFormat(
    name="Mosquitto log",
    signs=(),
    needs={},
    fields="",
    phrase=r"mosquitto version \S+ [a-z]+|New (?:connection|client connected) from \S+:\d+ "
    r"|Client .+ (?:disconnected|closed its connection)|(?:Received|Sending) P[A-Z]+ (?:from|to) ",
    program="mosquitto",
    pick=_pick,
    events=_events,
    sees=broker_events.SEES,
    lateness=1,
)
