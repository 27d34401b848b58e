"""Reading a list: one entry a line, a hosts file, blocking rules, or a named field of a table.

Nothing is guessed. The other cells of a feed name its reporters and references, and a rule may
allow what it names, so a wrong guess accuses the innocent.
"""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_network
from itertools import chain, islice
from pathlib import Path
from typing import Any

from flowwarden.errors import InputError
from flowwarden.io.progress import log
from flowwarden.io.streams import DAMAGE, open_input
from flowwarden.network.indicators.indicator_lists import IndicatorList
from flowwarden.records import IPV4_PREFIX
from flowwarden.text import counted

MAX_INDICATORS = 10_000_000  # in one list
MAX_JSON_CHARACTERS = 256 << 20
MAX_LINE = 1 << 16
_TITLE_LINES, _HEAD_LINES, _JSON_DEPTH = 3, 200, 8
_LINES_IN_A_ROW = 100
# Names that say "this is the indicator". Where there are several, the first sort wins.
_FIELDS = (
    {"indicator", "indicators", "ioc", "iocs", "iocvalue", "indicatorvalue"},
    {"ip", "ips", "ipaddress", "ipv4", "ipv6", "dstip", "address", "cidr", "network", "url", "urls"}
    | {"domain", "domains", "domainname", "host", "hostname", "fqdn", "ja4", "ja4fingerprint"},
)
_SEPARATORS = "\t,;|"
_STARTS_JSON = re.compile(r'\{|\[\s*(?:["{\[\]]|$)')
_REMARK = re.compile(r"^\W*?(?:!|//).*|^\[adblock.*|(?:^|\s);.*|\s//.*|#.*")
_DASH = re.compile(r"(?<=[\da-f])\s*(?:[\u2010-\u2015\u2212-]|\bto\b)\s*(?=\d+\.\d+\.|[\da-f]+:)")
_IPV4 = r"(\d+\.\d+\.\d+\.\d+)"
_WITH_MASK = re.compile(rf"{_IPV4}[\s,;]+(255\.\d+\.\d+\.\d+)\b")
_WITH_LAST = re.compile(rf"{_IPV4}[\s,;]+{_IPV4}[\s,;]+(\d\d?)(?![\d.])")  # and its length
# What a hosts file sends names to, and the names that every one has.
_SINK = re.compile(
    r"0|0\.0\.0\.0|255\.255\.255\.255|(?:127|10|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.[\d.]+"
    r"|::[01]?|f[ef][\da-f]{2}::\S*"
)
_OWN_NAME = re.compile(r"local(?:host(?:\.localdomain)?)?|broadcasthost|ip6-\w+|0\.0\.0\.0")
# Adblock's rules that hide an element, make an exception, or block only some requests to a host.
_PARTIAL_RULE = re.compile(r"^[^\s#]+#@?[$?%]{0,2}#\S|^@@|^\|\|?[^|]*(?:\$|[^/]/[^/^])")
_WHOLE_HOST_OPTIONS = re.compile(r"(?<=\^)\$(?:(?:all|important|document|doc),?)+$")
_ZONE_RECORD = re.compile(
    r"(\S*?)\s*(?:\b\d+\s+)?(?:\bin\s+)?(?<!\S)(cname|a|aaaa|ns|soa|txt)\s+(\S+)"
)
_ZONE_SYNTAX = re.compile(r"\$(?:ttl|origin)\s.*|[\d\s]*\d[smhdw]?\s*\)?|\)")


@dataclass
class _Reading:
    found: IndicatorList
    idle_rules: int = 0  # that block no whole host
    unread: int = 0
    first_unread: str = ""
    origin: str = ""  # of a zone file
    is_zone: bool = False

    def fail(self, where: str, text: str) -> None:
        self.unread += 1
        self.first_unread = self.first_unread or f'{where}, "{text[:60]}"'

    def take_line(self, number: int, line: str) -> None:
        is_rule = line[:2] == "||" and line[-1:] == "^"
        if self.found.add(line[2:-1] if is_rule else line.removeprefix("0.0.0.0 ")):
            return
        line = _WHOLE_HOST_OPTIONS.sub("", line)
        if _PARTIAL_RULE.match(line):
            self.idle_rules += 1
        elif (bare := _REMARK.sub("", line).strip(" \t\xa0\ufeff\u200b\x1a")) and not (
            self._take_zone_line(bare) or _add_line(self.found, bare) or _is_header(bare)
        ):
            self.fail(f"line {number:,}", line)

    def take_value(self, where: str, value: Any) -> None:
        text = "" if value is None else _DASH.sub("-", str(value).strip().lower())
        if not text or self.found.add_as_written(text):
            return
        if re.fullmatch(r"[^/\s]+\.[a-z]+/.+|[\da-f]{32,128}|\S+@\S+", text):
            self.idle_rules += 1  # Zeek's form of a URL, a file's hash or a mail address
        else:
            self.fail(where, text)

    def _take_zone_line(self, line: str) -> bool:
        """Of a response policy zone. A name is blocked unless it is passed through."""
        if line.startswith("$origin "):
            self.origin = "." + line.split()[1]
        if line.startswith("$") or self.is_zone:
            self.is_zone = True
            if _ZONE_SYNTAX.fullmatch(line):
                return True
        if not (record := _ZONE_RECORD.match(line)):
            return False
        name, kind, target = record.groups()
        if kind in ("ns", "soa", "txt"):
            self.is_zone = True
            return True
        if name.endswith("."):
            name = name.removesuffix(self.origin)
        is_allowed = target in ("rpz-passthru.", "rpz-tcp-only.", f"{name}.")
        if is_allowed or re.search(r"\.rpz-(?:ip|nsip|nsdname|client-ip)\b", name):
            self.idle_rules += 1
            return True
        return (kind == "cname" or bool(_SINK.fullmatch(target))) and self.found.add_as_written(
            name
        )


def read_indicators(
    path: Path, name: str = "", severity: str | None = None, column: str | int | None = None
) -> IndicatorList:
    """`column` is a field's name, or a column's number from 1."""
    reading = _Reading(found := IndicatorList(name or path.name, severity))
    try:
        with open_input(path) as stream:
            _read(reading, io.TextIOWrapper(stream, "utf-8-sig", "replace"), column)
    except DAMAGE as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    except (_UnreadableError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    found.domains.discard("localhost.localdomain")
    found.prefixes[0].discard(IPV4_PREFIX)  # 0.0.0.0, which some hosts files give as a name
    if reading.unread:
        fault = (
            f"{path}: {counted(reading.unread, 'line')} with no single address, network, domain or "
            f"JA4; the first is {reading.first_unread}"
        )
        if reading.unread > max(len(found), _TITLE_LINES if len(found) else 0):
            if "://" in reading.first_unread:
                fault += ". A URL with a path is none, since its host may serve anyone"
            raise InputError(
                f"{fault}. Give one entry a line; for a table, set `column` in [[indicators]] to "
                "the name or the number of the column that has them"
            )
        log.warning("%s. The rest is used.", fault)
    if reading.idle_rules:
        skipped = counted(reading.idle_rules, "line")
        if not len(found):
            raise InputError(f"{path}: has {skipped}, and none that blocks a whole host")
        log.info("%s: skipped %s by which no whole host is blocked.", path, skipped)
    if not len(found):
        log.warning("%s: lists nothing.", path)
    return found


class _UnreadableError(Exception):
    """Why the whole file is refused."""


def _read(reading: _Reading, text: io.TextIOWrapper, column: str | int | None) -> None:
    raw = iter(partial(text.readline, MAX_LINE), "")
    head = list(islice(raw, _HEAD_LINES))
    if any("\0" in line for line in head):
        raise _UnreadableError("is not text in UTF-8; if it is UTF-16, save it again as UTF-8")
    if _STARTS_JSON.match(next(filter(None, map(str.strip, head)), "")):
        whole = "".join(head) + text.read(MAX_JSON_CHARACTERS)
        if text.read(1):
            raise _UnreadableError(f"is JSON of over {MAX_JSON_CHARACTERS >> 20} MiB; split it")
        _read_json(reading, whole, column)
        return
    lines = (line.strip(" \r\n").lower() for line in chain(head, raw))
    numbered = enumerate(islice(lines, MAX_INDICATORS), 1)
    if table := _table_layout([line.strip().lower() for line in head], column):
        header_line, separator, index = table
        for number, line, cells in _rows(islice(numbered, header_line, None), separator):
            reading.take_value(f"line {number:,}", cells[index] if index < len(cells) else line)
    else:
        for number, line in numbered:
            reading.take_line(number, line.strip())
    if next(lines, None) is not None:
        raise _UnreadableError(f"has over {MAX_INDICATORS:,} lines; split it")


def _is_header(line: str) -> bool:
    """Of a table with one column."""
    return any(_plain_name(line) in names for names in _FIELDS)


def _add_line(found: IndicatorList, line: str) -> bool:
    """One entry, perhaps with a remark that holds no other; or a line of a hosts file."""
    if network := _network_in_columns(line):
        return found.add(network)
    words = [word.strip("\"'") for word in re.findall(r"[^\s,;]+", _DASH.sub("-", line))]
    if len(words) > 1 and _SINK.fullmatch(words[0]) and not re.search("[,;]", line):
        names = [word for word in words[1:] if not _OWN_NAME.fullmatch(word)]
        if not names or sum(map(found.add_as_written, names)):
            return True
    first, rest = IndicatorList(""), IndicatorList("")
    if not words or not first.add_as_written(words[0]):
        return not words
    others = sum(map(rest.add_as_written, words[1:]))
    if re.search("[,;\t]", line):  # In a row of a table, a domain may be the reporter's.
        is_clear = len(words) == 1 or not (others or first.domains or re.search("[,;].*[,;]", line))
    else:
        is_clear = not others or (bool(first.prefixes) and not rest.prefixes)
    return is_clear and found.add_as_written(words[0])


def _network_in_columns(line: str) -> str:
    """As routers and DShield write one."""
    with suppress(ValueError):
        if columns := _WITH_MASK.match(line):
            return str(ip_network(f"{columns[1]}/{columns[2]}"))
        if columns := _WITH_LAST.match(line):
            network = ip_network(f"{columns[1]}/{columns[3]}")
            return str(network) if str(network.broadcast_address) == columns[2] else ""
    return ""


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _rows(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each row's first line, with its number, and its cells. A quoted note may span lines."""
    for number, line in lines:
        if line.strip() and not line.startswith(("#", ";", "//")):
            rest = (more for _, more in islice(lines, _LINES_IN_A_ROW))
            text = (f"{each}\n" for each in chain([line], rest, ["\0"]))
            cells = next(csv.reader(text, delimiter=separator, skipinitialspace=True))
            if cells[-1].endswith("\n\0\n"):
                raise _UnreadableError(f"line {number:,} opens a quotation that is never closed")
            yield number, line, cells


def _table_layout(head: list[str], column: str | int | None) -> tuple[int, str, int] | None:
    """The header's line number (or 0), the separator, and the index of the column to read.

    A header may be a remark, as Zeek and abuse.ch write theirs. It comes before any entry.
    """
    rows = [bare for line in head if (bare := _REMARK.sub("", line).strip())]
    separator = max(_SEPARATORS, key=lambda each: sum(each in line for line in rows))
    if isinstance(column, int):
        return 0, separator, column - 1
    widths = {len(_cells(line, separator)) for line in rows}
    for number, line in enumerate(head, 1):
        names = _cells(re.sub(r"^#fields\s+|^[#;/]+\s*", "", line), separator)
        is_entry = not _REMARK.match(line) and any(map(IndicatorList("").add_as_written, names))
        if is_entry:
            break
        is_like_rows = len(names) in widths and (len(names) > 1 or bool(column))
        if is_like_rows and (name := _chosen_field(names, column)) is not None:
            return number, separator, names.index(name)
    if column:
        raise _UnreadableError(f"has no header with the column {column}")
    return None


def _chosen_field(names: Iterable[str], column: str | int | None) -> str | None:
    spelled = {_plain_name(name): name for name in names}
    for wanted in [{_plain_name(str(column))}] if column else _FIELDS:
        if len(fitting := sorted(spelled[name] for name in wanted & spelled.keys())) > 1:
            raise _UnreadableError(
                f"may have its entries in {' or in '.join(fitting)}; "
                "set `column` in [[indicators]] to one of them"
            )
        if fitting:
            return fitting[0]
    return None


def _plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _read_json(reading: _Reading, text: str, column: str | int | None) -> None:
    """One document, or one on each line."""
    try:
        try:
            documents = [json.loads(text)]
        except ValueError:
            documents = [json.loads(line) for line in text.splitlines() if line.strip()]
        is_bare = not column and isinstance(documents[0], list)
        values = [each for each in documents[0] if isinstance(each, str)] if is_bare else []
        if len(documents) > 1 or not is_bare or len(values) < len(documents[0]):
            values = _json_field(documents, column)
    except (ValueError, RecursionError) as error:
        raise _UnreadableError(f"begins like JSON, but is not: {error}") from None
    for number, value in enumerate(values, 1):
        reading.take_value(f"entry {number:,}", value)


def _json_field(level: list[Any], column: str | int | None) -> list[Any]:
    """The values of the field that `column` names, or else of one that is named as the entries.

    Without `column` it looks no deeper than into one wrapper, and takes no URL: those are links.
    """
    records: list[dict[str, Any]] = []
    for _ in range(_JSON_DEPTH if column else 2):
        records += (found := [each for each in _flat(level) if isinstance(each, dict)])
        level = [value for record in found for value in record.values()]
    names = {
        name
        for record in records
        for name, value in record.items()
        if isinstance(next(_flat([value]), None), str) and (column or "url" not in name.lower())
    }
    if (name := _chosen_field(names, column)) is not None:
        return list(_flat(record[name] for record in records if name in record))
    raise _UnreadableError(
        f"has no field {column}"
        if column
        else "is JSON with no field such as `indicator`, `ip` or `domain`; "
        "set `column` in [[indicators]] to the field that has the entries"
    )


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, list) else (value,)
