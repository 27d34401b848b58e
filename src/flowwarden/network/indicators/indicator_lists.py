"""A list of indicators, and the spellings of one entry."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network, summarize_address_range
from socket import AF_INET, AF_INET6, inet_pton

from flowwarden.records import IPV4_PREFIX

JA4_SIZE = 36
_DOMAIN = re.compile(r"(?:[a-z\d_-]{1,63}\.){1,126}[a-z][a-z\d-]{1,62}", re.ASCII)
_JA4 = re.compile(r"[tqd]\w\w[di]\d{4}\w\w_[\da-f]{12}_[\da-f]{12}", re.ASCII)
# A scheme, a wildcard or Adblock's marks, and a port. A URL with a path says nothing of its host.
_DECORATED = re.compile(r"(?:\w+://|\*?\.|\|\|)?(?:\[(.+)\]|([^:]+?))\.?(?::\d+)?(?:/|\^\|?)?")
_DEFANGED_DOT = re.compile(r"[\[({](?:\.|dot)[\])}]")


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

    def add_as_written(self, word: str) -> bool:
        """Whether it is an indicator in any spelling: defanged, a range, with a mask or a port."""
        word = _DEFANGED_DOT.sub(".", word).replace("[:]", ":")
        if self.add(word):
            return True
        with suppress(ValueError, TypeError):
            first, last = map(ip_address, word.split("-"))
            return all(self.add(str(each)) for each in summarize_address_range(first, last))
        with suppress(ValueError):
            if "/" in word:  # with a mask in place of the length
                return self.add(str(ip_network(word, strict=False)))
        with suppress(UnicodeError):
            if bare := _DECORATED.fullmatch(word):
                return self.add((bare[1] or bare[2]).encode("idna").decode())
        return False
