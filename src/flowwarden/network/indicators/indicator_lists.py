"""Reading a list as people keep them: one entry a line, a hosts file, or a column of a table."""

import io
import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from ipaddress import ip_address, ip_network, summarize_address_range
from pathlib import Path
from socket import AF_INET, AF_INET6, inet_pton

from flowwarden.errors import InputError
from flowwarden.io.progress import log
from flowwarden.io.streams import DAMAGE, open_input
from flowwarden.records import IPV4_PREFIX
from flowwarden.text import counted

MAX_INDICATORS = 10_000_000  # in one list
MAX_LINE = 1 << 16
JA4_SIZE = 36
_TITLE_LINES = 3
_DOMAIN = re.compile(r"(?:[a-z\d_-]{1,63}\.){1,126}[a-z][a-z\d-]{1,62}", re.ASCII)
_JA4 = re.compile(r"[tqd]\w\w[di]\d{4}\w\w_[\da-f]{12}_[\da-f]{12}", re.ASCII)
_COMMENT = re.compile(r"#.*|^\W*?(?:!|//).*|(?:^|\s);.*|\s//.*")
_CELLS = re.compile(r"[,;\t]|(?<!\|)\|(?!\|)")
# A scheme, a wildcard or Adblock's marks, and a port. A URL with a path says nothing of its host.
_DECORATED = re.compile(r"(?:\w+://|\*?\.|\|\|)?(?:\[(.+)\]|([^:]+?))\.?(?::\d+)?[/^]?")
_IPV4 = r"(\d+\.\d+\.\d+\.\d+)"
_WITH_MASK = re.compile(rf"{_IPV4}[\s,;]+(255\.\d+\.\d+\.\d+)\b")
_WITH_LAST = re.compile(rf"{_IPV4}[\s,;]+{_IPV4}[\s,;]+(\d\d?)(?![\d.])")  # and its length
_DEFANGED_DOT = re.compile(r"[\[({](?:\.|dot)[\])}]")
# What a hosts file sends names to, and the names that every one has.
_SINK = re.compile(
    r"0|0\.0\.0\.0|255\.255\.255\.255|(?:127|10|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.[\d.]+"
    r"|::[01]?|f[ef][\da-f]{2}::\S*"
)
_OWN_NAME = re.compile(r"local(?:host(?:\.localdomain)?)?|broadcasthost|ip6-\w+|0\.0\.0\.0")


@dataclass
class IndicatorList:
    name: str
    severity: str | None = None
    # By the number of host bits, what is left of each network's 128 without them.
    prefixes: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    domains: set[str] = field(default_factory=set)
    fingerprints: set[str] = field(default_factory=set)  # JA4

    def __len__(self) -> int:
        return len(self.domains) + len(self.fingerprints) + sum(map(len, self.prefixes.values()))

    def add(self, entry: str) -> bool:
        """Whether it is an indicator in its plainest spelling."""
        if (entry[-1:].isdigit() or ":" in entry) and self._add_network(entry):
            return True
        if _DOMAIN.fullmatch(entry):
            self.domains.add(entry)
        elif _JA4.fullmatch(entry):
            self.fingerprints.add(entry)
        else:
            return False
        return True

    def _add_network(self, entry: str) -> bool:
        address, slash, length = entry.partition("/")
        try:
            packed = inet_pton(AF_INET6 if ":" in address else AF_INET, address)
            bits = 8 * len(packed) - int(length) if slash else 0
        except (OSError, ValueError):
            return False
        if not 0 <= bits < 8 * len(packed):
            return False
        number = int.from_bytes(packed) | (IPV4_PREFIX if len(packed) == 4 else 0)
        self.prefixes[bits].add(number >> bits)
        return True


def read_indicators(path: Path, name: str = "", severity: str | None = None) -> IndicatorList:
    """Lines that are not understood are named. If most are not, it is no such list."""
    found = IndicatorList(name or path.name, severity)
    unread, first_unread = 0, ""
    try:
        with open_input(path) as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE), ""), 1):
                if number > MAX_INDICATORS:
                    raise InputError(f"{path}: has over {MAX_INDICATORS:,} lines; split it")
                line = line.strip().lower()
                if not (found.add(line.removeprefix("0.0.0.0 ")) or _add_line(found, line)):
                    unread += 1
                    first_unread = first_unread or f'line {number:,}, "{line[:60]}"'
    except DAMAGE as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    found.domains.discard("localhost.localdomain")
    found.prefixes[0].discard(IPV4_PREFIX)  # 0.0.0.0, which some hosts files give as a name
    if "\0" in first_unread:
        raise InputError(f"{path}: is not text in UTF-8; if it is UTF-16, save it again as UTF-8")
    if unread:
        fault = (
            f"{path}: {counted(unread, 'line')} with no address, network, domain or JA4; "
            f"the first is {first_unread}"
        )
        if unread > max(len(found), _TITLE_LINES if len(found) else 0):
            raise InputError(fault)
        log.warning("%s. The rest is used.", fault)
    elif not len(found):
        log.warning("%s: lists nothing.", path)
    return found


def _add_line(found: IndicatorList, line: str) -> bool:
    """Each cell may be an entry. Once there is one, the later cells are remarks on it."""
    if network := _network_in_columns(line):
        return found.add(network)
    line = _json_as_row(line)
    cells = [
        cell.strip(" \xa0\"'\ufeff\u200b\x1a") for cell in _CELLS.split(_COMMENT.sub("", line))
    ]
    cells = list(filter(None, cells))
    words = " ".join(cells).split()
    if len(words) > 1 and _SINK.fullmatch(words[0]):
        names = [word for word in words[1:] if not _OWN_NAME.fullmatch(word)]
        is_table = "," in line or ";" in line
        if not is_table and (not names or sum(_add_entry(found, name) for name in names)):
            return True
    # Several on one line, unless it is a row such as "address, who reported it".
    trial = IndicatorList("")
    if all(_add_entry(trial, word) for word in words) and (
        len(cells) == 1 or not (trial.prefixes and trial.domains)
    ):
        return all(_add_entry(found, word) for word in words)
    entries = (_add_entry(found, re.sub(r"\s*-\s*(?=\d)", "-", cell).split()[0]) for cell in cells)
    return not cells or any(entries)


def _network_in_columns(line: str) -> str:
    """As routers and DShield write one. Else only its first address would be listed."""
    with suppress(ValueError):
        if columns := _WITH_MASK.match(line):
            return str(ip_network(f"{columns[1]}/{columns[2]}"))
        if columns := _WITH_LAST.match(line):
            network = ip_network(f"{columns[1]}/{columns[3]}")
            return str(network) if str(network.broadcast_address) == columns[2] else ""
    return ""


def _json_as_row(line: str) -> str:
    """The values of an object or an array on one line. Any other line stays as it is."""
    with suppress(ValueError, RecursionError):
        if line.startswith(("{", "[")):
            read = json.loads(line)
            values = read.values() if isinstance(read, dict) else read
            return ",".join(each for each in values if isinstance(each, str)) or line
    return line


def _add_entry(found: IndicatorList, word: str) -> bool:
    word = _DEFANGED_DOT.sub(".", word).replace("[:]", ":")
    if found.add(word):
        return True
    with suppress(ValueError, TypeError):
        first, last = map(ip_address, word.split("-"))
        return all(found.add(str(each)) for each in summarize_address_range(first, last))
    with suppress(ValueError):
        if "/" in word:  # with a mask in place of the length
            return found.add(str(ip_network(word, strict=False)))
    with suppress(UnicodeError):
        if bare := _DECORATED.fullmatch(word):
            return found.add((bare[1] or bare[2]).encode("idna").decode())
    return False
