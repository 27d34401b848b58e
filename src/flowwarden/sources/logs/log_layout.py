"""Which log a file is, and how it is laid out, from its first bytes."""

import re
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Literal

import polars as pl

from flowwarden.io.streams import heads, is_pipe
from flowwarden.sources.logs import azure, nfdump, vpc, zeek
from flowwarden.sources.logs.cells import column_key
from flowwarden.sources.logs.log_format import LogFormat
from flowwarden.sources.logs.log_formats import FORMATS, MESSAGE_FORMATS
from flowwarden.sources.logs.prefixed_lines import prefix_pattern
from flowwarden.sources.logs.wrappers import Wrapper, possible_wrappers, timed_wrappers
from flowwarden.sources.logs.zeek_logs import ZEEK_JSON, ZEEK_LOGS
from flowwarden.tables.table_layout import SEPARATORS

LINES_LOOKED_AT = 50
MAX_WRAPPERS = 3
MAX_COLUMNS = 1000
_JSON_KEY = re.compile(r'[{,]\s*"([^"\\]{1,64})"\s*:')


@dataclass(frozen=True)
class LogLayout:
    format: LogFormat
    form: Literal["text", "json", "messages", "table", "nfcapd"]
    names: tuple[str, ...]
    separator: str = ""
    alias: str = ""  # other text that stands for the separator
    marker: str = ""  # only a header holds this, so logs joined end to end can be told apart
    lines_above: int = 0
    wrappers: tuple[Wrapper, ...] = ()  # the outermost first
    prefix: str = ""  # a pattern for what stands before each message
    timezone: str | None = None  # of times that have none
    written: float = 0  # when the file last was, which dates the times that have no year

    @property
    def has_only_events(self) -> bool:
        if self.format is ZEEK_JSON:
            return not _shows(set(map(column_key, self.names)), zeek.CONN)
        return bool(self.format.events) and not self.format.flows

    @property
    def has_lines(self) -> bool:
        return self.form in ("text", "json", "messages")

    @property
    def record_end(self) -> bytes:
        return self.wrappers[0].end if self.wrappers else b"\n"

    def unwrapped(self, block: bytes) -> bytes:
        for wrapper in self.wrappers:
            block = wrapper.unwrap(block)
        return block

    @property
    def holds_traffic(self) -> bool:
        """Of its own: an export only repeats the captures or logs that it came from."""
        return not self.format.whole_table


@dataclass(frozen=True)
class Unfit:
    """Why a file cannot be read as a log."""

    reason: str
    is_log: bool = False  # rather than a table, or anything else
    holds_traffic: bool = False  # so that passing over it would leave a gap


NOT_A_LOG = Unfit(
    "is not a capture, or a Zeek, Suricata, Argus, NetFlow, firewall, cloud or broker log"
)
EMPTY = Unfit("is empty")


def layout_of(path: Path) -> LogLayout | Unfit:
    """Of a pipe, no more is waited for than it takes to tell."""
    found: LogLayout | Unfit = EMPTY
    for head in heads(path):
        if head.startswith((b"PAR1", *nfdump.MAGIC)):
            return _binary_layout(path, head)
        found = find_layout(head)
        if b"\n" in head and (isinstance(found, LogLayout) or head.count(b"\n") > LINES_LOOKED_AT):
            whole = find_layout(head[: head.rindex(b"\n")])
            if isinstance(whole, LogLayout) or not is_pipe(path):
                break
    return found


def _binary_layout(path: Path, head: bytes) -> LogLayout | Unfit:
    if not head.startswith(b"PAR1"):
        if is_pipe(path):
            return Unfit("is an nfcapd file; name the file instead of piping it", True)
        if path.name.startswith("nfcapd.current"):
            return Unfit("is still being written by nfcapd", True)
        if not isinstance(path, Path):
            return Unfit("is an nfcapd file, which nfdump reads only from a disk", True, True)
        return LogLayout(nfdump.NFCAPD, "nfcapd", nfdump.PRINTED, ",")
    if is_pipe(path):
        return Unfit("is Parquet; name the file instead of piping it")
    try:
        with path.open("rb") as file:
            source = path if isinstance(path, Path) else BytesIO(file.read())
        names = pl.scan_parquet(source, glob=False).collect_schema().names()
    except (pl.exceptions.PolarsError, OSError):
        return Unfit("is a damaged or cut Parquet file", holds_traffic=True)
    return _claimed(names, "table") or NOT_A_LOG


def find_layout(head: bytes, depth: int = 0) -> LogLayout | Unfit:
    head, unfit = head.removeprefix(b"\xef\xbb\xbf"), None
    for wrapper in possible_wrappers(head) if depth < MAX_WRAPPERS else ():
        if wrapper.remove is azure.tuples:
            return LogLayout(
                azure.AZURE, "text", tuple(azure.FIELDS.split()), ",", wrappers=(wrapper,)
            )
        found = find_layout(wrapper.unwrap(head), depth + 1)
        if isinstance(found, LogLayout):
            return replace(found, wrappers=(wrapper, *found.wrappers))
        unfit = found if found.holds_traffic else unfit
    found = unfit or _plain_layout(head)
    return (found is NOT_A_LOG and not depth and _message_layout(head)) or found


def _message_layout(head: bytes) -> LogLayout | None:
    """Their prefixes are kept, since the time may be only there."""
    wrappers = tuple(timed_wrappers(head))[:1]
    lines = wrappers[0].unwrap(head) if wrappers else head
    for format in MESSAGE_FORMATS:
        if prefix := prefix_pattern(lines.decode(errors="replace"), format):
            return LogLayout(format, "messages", (), wrappers=wrappers, prefix=prefix)
    return None


def _plain_layout(head: bytes) -> LogLayout | Unfit:
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return Unfit("is UTF-16 text; save it as UTF-8")
    text = head.decode("utf-8-sig", "replace")
    text = text if "\n" in text else text.replace("\r", "\n")
    if not text.strip():
        return EMPTY
    for number, line in enumerate(text.split("\n", LINES_LOOKED_AT)[:LINES_LOOKED_AT]):
        line = line.strip(" \r\0")
        if re.match(r'\s*\{\s*"', line):
            return _json_layout(text)
        if found := _zeek_layout(line, text) or _header_layout(line):
            return replace(found, lines_above=number + 1) if isinstance(found, LogLayout) else found
        if match := vpc.DEFAULT_LINE.fullmatch(" ".join(line.split())):
            names = (["delivered"] if match[1] else []) + vpc.DEFAULT_HEADER.split()
            return LogLayout(vpc.VPC, "text", tuple(names), " ", "", "srcaddr", number)
    if re.search(
        r"^(\S+ )*eni-[0-9a-f]+ .*(ACCEPT|REJECT|OK|\d)\s*$", text[:1000].partition("\n")[0]
    ):
        reason = "is a VPC flow log with custom fields; add a header that names them"
        return Unfit(reason, True, True)
    if isinstance(_json_layout(text), LogLayout):
        return Unfit("is not one JSON record a line; convert it, as `jq -c` does", True, True)
    return NOT_A_LOG


def _json_layout(text: str) -> LogLayout | Unfit:
    names = list(dict.fromkeys(_JSON_KEY.findall(text)))
    found = _claimed(names, "json")
    if isinstance(found, LogLayout) and found.format in ZEEK_LOGS and not _is_bare(names):
        return replace(found, format=ZEEK_JSON)
    if not found and "ts" in names and {"uid", "_path", "id.orig_h"} & set(names):
        return _other_zeek_log(text)
    return replace(found, is_log=True) if isinstance(found, Unfit) else found or NOT_A_LOG


def _zeek_layout(line: str, text: str) -> LogLayout | Unfit | None:
    match = re.match(r"\s*#fields(.)(.*)", line)
    if not match:
        return None
    separator, header = match.groups()
    spaces = re.search("  +", header)  # IoT-23 joins its labels on with spaces.
    alias = spaces[0] if spaces and separator != " " else ""
    names = (header.replace(alias, separator) if alias else header).rstrip().split(separator)
    found = _claimed(names, "text") or _other_zeek_log(text)
    if isinstance(found, Unfit):
        return replace(found, is_log=True)
    return replace(found, separator=separator, alias=alias, marker="#fields")


def _other_zeek_log(text: str) -> Unfit:
    path = re.search(r'(?:#path\s|"_path": ?")(\w{1,40})', text)
    which = f"Zeek's {path[1]} log" if path else "a Zeek log"
    return Unfit(f"is {which}, not a flow log; give conn.log", True)


def _header_layout(line: str) -> LogLayout | Unfit | None:
    for separator in f"{SEPARATORS} ":
        cells = line.split(None if separator == " " else separator, MAX_COLUMNS)
        names = [cell.strip(' "#${}') for cell in cells]
        found = _claimed(names, "text")
        if isinstance(found, Unfit):
            return replace(found, is_log=separator == " ")
        if found and found.format.whole_table:
            return replace(found, form="table")
        if found:
            marker = line[:40] if separator != " " else max(cells, key="srcaddr".__eq__)
            return replace(found, separator=separator, marker=marker)
    return None


def _shows(keys: set[str], format: LogFormat) -> bool:
    return any(keys.issuperset(map(column_key, sign.split())) for sign in format.signs)


def _is_bare(names: list[str]) -> bool:
    """Whether it is a conn.log that was stripped of the fields by which one is usually known."""
    keys, own = set(map(column_key, names)), set(map(column_key, zeek.CONN_FIELDS.split()))
    return {column_key("id.orig_h"), "proto"} <= keys <= own and not _shows(keys, zeek.CONN)


def _claimed(names: list[str], form: Literal["text", "json", "table"]) -> LogLayout | Unfit | None:
    keys = set(map(column_key, names))
    for format in FORMATS:
        if not (_shows(keys, format) or (format is zeek.CONN and _is_bare(names))):
            continue
        for what, fields in format.needs.items():
            if keys.isdisjoint(map(column_key, fields.split())):
                field = fields.split()[0]
                reason = f"this {format.name} has no {what}: it lacks the field {field}"
                return Unfit(reason, form == "table", True)
        if len(names) > MAX_COLUMNS and form != "json":
            return Unfit(f"has over {MAX_COLUMNS:,} columns", True)
        return LogLayout(format, form, tuple(names))
    return None
