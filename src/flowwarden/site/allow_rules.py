"""Whom, what and when one `[[allow]]` table allows."""

from collections.abc import Sequence, Set
from datetime import tzinfo
from ipaddress import ip_network
from typing import TYPE_CHECKING, NamedTuple

from flowwarden.network.addresses import Networks
from flowwarden.records import is_mac
from flowwarden.text import moment

if TYPE_CHECKING:
    from flowwarden.site.site_tables import AllowTable


class Party(NamedTuple):
    address: str  # or a sensor's name
    called: Set[str] = frozenset()  # its names and roles in the site file
    domain: str = ""  # under which it was reached, if it is outside the site


class PartyPattern:
    """With nothing listed it matches anyone."""

    def __init__(self, listed: Sequence[str]) -> None:
        self.is_anyone = not listed
        self._networks = Networks(filter(_is_network, listed))
        self._names = {each.casefold().removeprefix("*.") for each in listed}

    def matches(self, party: Party) -> bool:
        if self.is_anyone or not self._names.isdisjoint(party.called):
            return True
        if is_mac(party.address):
            return party.address in self._names
        if party.domain and any(f".{party.domain}".endswith(f".{name}") for name in self._names):
            return True
        try:
            return party.address in self._networks
        except ValueError:
            return False


class AllowRule:
    def __init__(self, table: "AllowTable", number: int, zone: tzinfo) -> None:
        self.title = table.reason or f"allow {number}"
        self.source, self.target = PartyPattern(table.source), PartyPattern(table.target)
        self.kinds, self._services, self._schedule = table.kind, table.service, table.schedule
        self._zone = zone
        self._until = table.until and table.until.replace(tzinfo=table.until.tzinfo or zone)

    def holds_at(self, time: int) -> bool:
        local = moment(time).astimezone(self._zone)
        if self._until and local.timestamp() > self._until.timestamp():
            return False
        return not self._schedule or any(period.holds(local) for period in self._schedule)

    def covers_kind(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds

    def covers_services(self, services: Set[tuple[int, int]]) -> bool:
        """Every one of them. Where none is known, only a rule that names none does."""
        is_covered = (any(each.holds(*service) for each in self._services) for service in services)
        return not self._services or (bool(services) and all(is_covered))


def _is_network(text: str) -> bool:
    try:
        ip_network(text)
    except ValueError:
        return False
    return True
