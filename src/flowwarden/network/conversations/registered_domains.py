"""The registered domain of each name in a batch, by the public suffix list.

The list is the one that the publicsuffixlist package ships, private section included. It is applied
in a kernel, because a tunnel brings a new name with every packet.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.batch_writing import hash_text
from flowwarden.packets.wire import copy_record
from flowwarden.records import EventKind

NAMING_KINDS = range(EventKind.DNS_QUESTION, EventKind.HTTP_REQUEST + 1)
DOT = ord(".")
MAX_DOMAIN = 64  # bytes kept of a domain's end
_SUFFIX, _WILDCARD, _EXCEPTION = 1, 2, 4
_ENDS_A_RULE = 8  # Without it, no longer suffix of a name need be looked up.
_HASH, _SORTS = range(2)
_NEWLINE, _STAR, _BANG = b"\n*!"
_DIGITS = ord("0"), ord("9")
_COLON = ord(":")
_RULE = re.compile(r"^[^\s/]\S*", re.MULTILINE)
# What the rules of a dynamic DNS or tunnel service give away. One such rule marks all of its
# owner's, except at a provider that mostly does other things.
_DYNAMIC_OWNER = re.compile(r"ddns|dyn-?dns|dedyn|dynv6|duckdns|no-ip|now-dns|cloudns|ngrok|tunnel")
_DYNAMIC_RULE = re.compile(r"^dyn|trycloudflare")

# For each event. `start` is where the domain begins in the batch's text, and -1 if there is none.
DOMAIN = np.dtype(
    [
        ("start", "i8"),
        ("key", "i8"),
        ("name_key", "i8"),
        ("is_listed", "?"),  # Its ending is in the list, unlike .lan or .local.
        ("is_visited", "?"),  # Someone has connected to it. Set by `track_channels`.
    ],
    align=True,
)


def domains_of(events: np.ndarray, text: np.ndarray) -> np.ndarray:
    domains = np.zeros(len(events), DOMAIN)
    domains["start"] = -1
    if len(events):
        _find_domains(events, text, _rules(), domains)
    return domains


def domain_text(record: np.void) -> str:
    """Of a record with `domain` and `domain_size`."""
    return _decoded(record["domain"].tobytes(), record["domain_size"])


def domain_texts(records: np.ndarray) -> Iterator[str]:
    letters = records["domain"].view(f"V{MAX_DOMAIN}")[:, 0].tolist()
    return map(_decoded, letters, records["domain_size"].tolist())


def _decoded(letters: bytes, size: int) -> str:
    return letters[:size].decode("ascii", "backslashreplace")


def is_dynamic(domain: str) -> bool:
    """Whether a registered domain is a customer's name at a dynamic DNS or tunnel service."""
    return bool(domain) and domain.partition(".")[2] in _dynamic_suffixes()


def _list_text() -> str:
    from publicsuffixlist import PSLFILE

    return Path(PSLFILE).read_text(encoding="utf-8")


@cache
def _dynamic_suffixes() -> set[str]:
    """The private section has one paragraph for each owner."""
    owners = map(_RULE.findall, _list_text().partition("BEGIN PRIVATE DOMAINS")[2].split("\n\n"))
    return {
        rule
        for rules in owners
        for is_dynamic_owner in [any(map(_DYNAMIC_OWNER.search, rules))]
        for rule in rules
        if is_dynamic_owner or _DYNAMIC_RULE.search(rule)
    }


@cache
def _rules() -> np.ndarray:
    """A hash table. Each row has a suffix's hash, and which sorts of rule it has; 0 if free."""
    rules = [_ascii(rule) for rule in _RULE.findall(_list_text())]
    text = bytearray("\n" + "\n".join(rules), "ascii")
    table = np.zeros((1 << (len(rules) + text.count(DOT)).bit_length(), 2), np.int64)
    _hash_rules(np.frombuffer(text, np.uint8), table)
    return table


def _ascii(rule: str) -> str:
    if rule.isascii():
        return rule
    labels = rule.split(".")
    return ".".join(x if x.isascii() else "xn--" + x.encode("punycode").decode() for x in labels)


@kernel
def add_byte(state: int, byte: int) -> int:
    return (state ^ np.int64(byte)) * 0x100000001B3  # type: ignore[return-value]


@kernel
def copy_domain(record: np.void, text: np.ndarray, start: int, end: int) -> None:
    size = min(end - start, MAX_DOMAIN)
    record["domain_size"] = size
    for index in range(size):
        record["domain"][index] = text[end - size + index]


@kernel
def _row_for(rules: np.ndarray, state: int) -> int:
    row = mix(0, state) & (len(rules) - 1)
    while rules[row, _SORTS] and rules[row, _HASH] != state:
        row = (row + 1) & (len(rules) - 1)
    return row


@entry
def _hash_rules(text: np.ndarray, rules: np.ndarray) -> None:
    """Names are hashed from their end, so that one pass gives every suffix."""
    state, before_dot, sort = 0, 0, _SUFFIX
    for index in range(len(text) - 1, -1, -1):
        byte = text[index]
        if byte in (_NEWLINE, DOT):
            row = _row_for(rules, state)
            rules[row, _HASH] = state
            rules[row, _SORTS] |= _ENDS_A_RULE if byte == DOT else sort
        if byte == _NEWLINE:
            state, sort = 0, _SUFFIX
        elif byte == _STAR:
            state, sort = before_dot, _WILDCARD
        elif byte == _BANG:
            sort = _EXCEPTION
        else:
            before_dot, state = state, add_byte(state, byte)


@kernel
def _find_domain(text: np.ndarray, start: int, end: int, rules: np.ndarray, found: np.void) -> None:
    state, labels, suffix_labels = 0, 0, 1
    for index in range(end - 1, start - 1, -1):
        state = add_byte(state, text[index])
        if index > start and text[index - 1] != DOT:
            continue
        labels += 1
        known = rules[_row_for(rules, state), _SORTS]
        sorts = known & ~_ENDS_A_RULE
        found["is_listed"] |= sorts != 0
        if sorts & _EXCEPTION:
            suffix_labels = labels - 1
        elif sorts:
            suffix_labels, found["start"] = labels + (1 if sorts & _WILDCARD else 0), -1
        if labels == suffix_labels + 1:
            found["start"], found["key"] = index, mix(0, state)
        if labels > suffix_labels and (sorts & _EXCEPTION or not known & _ENDS_A_RULE):
            break
    found["name_key"] = mix(1, hash_text(text, start, end - start))


@kernel
def _is_address(text: np.ndarray, start: int, end: int) -> bool:
    """An HTTP host may be one. No top-level domain is a number."""
    for index in range(end - 1, start - 1, -1):
        if text[index] == DOT or text[index] == _COLON:
            return True
        if not _DIGITS[0] <= text[index] <= _DIGITS[1]:
            return False
    return True


@entry
def _find_domains(
    events: np.ndarray, text: np.ndarray, rules: np.ndarray, domains: np.ndarray
) -> None:
    last = -1, -1, 0  # The answers of one message share their text: its start, end and event.
    for index in range(len(events)):
        event = events[index]
        start: Any = np.int64(event["text_start"])
        end = start + event["text_size"]
        has_name = EventKind.DNS_QUESTION <= event["kind"] <= EventKind.HTTP_REQUEST
        if has_name and start == last[0] and end == last[1]:
            copy_record(domains[index], domains[last[2]])
        elif has_name and not _is_address(text, start, end):
            _find_domain(text, start, end, rules, domains[index])
            last = start, end, index
