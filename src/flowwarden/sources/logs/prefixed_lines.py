"""Logs of plain messages, each behind a prefix that holds its time.

The prefix may be the program's own, syslog's, a container's, or several of them. Its shape is taken
from the start of the file, and a message begins only where that shape ends. So text that a client
got into a message, or into another program's line, cannot pass for a message of its own.
"""

import calendar
import re

import polars as pl

from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import LogFormat

LONGEST_PREFIX = 300
_CALENDAR = [*calendar.month_name[1:], *calendar.day_name]
_NAMES = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _CALENDAR)
# What differs between the prefixes of one log, and the pattern that stands for it.
_VARYING = {
    "container": (r"\b(?=\d*[a-f])[0-9a-f]{12,}\b", "[0-9a-f]+"),
    "number": (r"[ ]*\d+(?:\.\d+)*", "[ ]*[0-9][0-9.]*"),
    "word": (rf"\b(?:{_NAMES}|[AP]M|[A-Z]{{2,4}}T|stdout|stderr)\b", "[A-Za-z]+"),
    "sign": (r"(?<=\d)[-+](?=\d)", "[-+]"),
    "spaces": (" +", " +"),
}
_PARTS = re.compile("|".join(f"(?P<{name}>{p})" for name, (p, _) in _VARYING.items()) + "|.")


def prefix_pattern(head: str, format: LogFormat) -> str | None:
    """The shape of the prefixes, if some line holds one of the format's messages.

    A message that is quoted inside another has a longer prefix, so the shortest is the real one.
    """
    phrase = re.compile(rf"(?m)^(.{{0,{LONGEST_PREFIX}}}?[ \]]|)(?:{format.phrase})")
    if not re.search(format.phrase, head) or not (prefixes := phrase.findall(head)):
        return None
    prefix = min(prefixes, key=lambda text: (format.program not in text, len(text)))
    if host := re.search(rf"(?<=[\dZ] )\S*[A-Za-z]\S*(?= {format.program}\b)", prefix):
        return rf"^{_shape(prefix[: host.start()])}[^ ]+{_shape(prefix[host.end() :])}"
    return "^" + _shape(prefix)


def _shape(text: str) -> str:
    """The last space stays single, since a message may begin with more."""
    parts = _PARTS.finditer(text.removesuffix(" "))
    shape = "".join(_VARYING[p.lastgroup][1] if p.lastgroup else re.escape(p[0]) for p in parts)
    return shape + " " * text.endswith(" ")


def prefixed_cells(block: bytes, first_line: int, prefix: str, format: LogFormat) -> Cells:
    """The columns `prefix` and `message`."""
    text = block.decode(errors="replace").replace("\r\n", "\n")
    lines = pl.Series("text", [text]).str.split("\n").explode(empty_as_null=True)
    frame = (
        lines.to_frame()
        .with_row_index("line", first_line)
        .filter(pl.col("text") != "")
        .with_columns(prefix=pl.col("text").str.extract(prefix, 0))
    )
    cells = Cells(frame, records=frame.height)
    is_foreign = frame["prefix"].is_null()
    if frame["text"].filter(is_foreign).str.contains(format.phrase).any():
        cells.notes.add(
            f"Some lines look like a {format.name}'s, but begin unlike the first in the file, and "
            "were skipped. If the log's form was changed, give each part as a file of its own."
        )
    cells = cells.without(is_foreign, "lines of other programs")
    message = pl.col("text").str.strip_prefix(pl.col("prefix"))
    cells.frame = cells.frame.select("line", "prefix", message=message)
    return cells
