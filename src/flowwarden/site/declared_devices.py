"""What the site file says of each device: its name, its role, and whether it is critical."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from flowwarden.incidents.incident import SEVERITIES, Incident
from flowwarden.network.addresses import address_number, network_prefix
from flowwarden.network.detection import Policy
from flowwarden.records import is_mac

if TYPE_CHECKING:
    from flowwarden.site.site_tables import DeviceTable


class Declared(NamedTuple):
    name: str = ""
    role: str = ""
    critical: bool = False
    called: frozenset[str] = frozenset()  # every name and role that applies, case-folded


class DeviceBook:
    def __init__(self, tables: Sequence["DeviceTable"] = ()) -> None:
        self._by_mac: dict[str, list[DeviceTable]] = defaultdict(list)
        self._by_name: dict[str, list[DeviceTable]] = defaultdict(list)
        self._by_prefix: dict[tuple[int, int], list[DeviceTable]] = defaultdict(list)
        for table in tables:
            self._by_name[table.name].append(table)
            for mac in table.mac:
                self._by_mac[mac].append(table)
            for network in table.address:
                self._by_prefix[network_prefix(network)].append(table)
        self._host_bits = sorted({bits for bits, _ in self._by_prefix})

    def of(self, address: str, mac_of: Callable[[str], str]) -> Declared:
        """Each fact is from the narrowest entry that gives it. `address` may be a sensor's name."""
        try:
            number = address_number(address)
        except ValueError:
            tables = self._by_name.get(address, []) if address else []
        else:
            found = (self._by_prefix.get((bits, number >> bits), ()) for bits in self._host_bits)
            mac = address if is_mac(address) or not self._by_mac else mac_of(address)
            tables = [*self._by_mac.get(mac, ()), *(table for some in found for table in some)]
        return Declared(
            next((table.name for table in tables if table.name), ""),
            next((table.role for table in tables if table.role), ""),
            next((table.critical for table in tables if table.critical is not None), False),
            frozenset(w.casefold() for table in tables for w in (table.name, table.role) if w),
        )

    def __bool__(self) -> bool:
        return bool(self._by_name)


def weighed(incident: Incident, critical: Sequence[str]) -> Incident:
    """One step more severe, if any of its parties are `critical`."""
    if not critical:
        return incident
    level = min(
        SEVERITIES.index(incident.severity) + (not incident.is_provisional), len(SEVERITIES) - 1
    )
    summary = f"{incident.summary} {critical[0]} is a critical device."
    return replace(incident, severity=SEVERITIES[level], critical=True, summary=summary)


class DeclaredDevices(Policy):
    name = "declared devices"

    def __init__(self, book: DeviceBook) -> None:
        self.book = book

    def declared(self, address: str) -> Declared:
        return self.book.of(address, lambda each: self.judge.mac_of(each))

    def given_name(self, address: str) -> str:
        return self.declared(address).name

    def device_facts(self, address: str) -> dict[str, Any]:
        declared = self.declared(address)
        return {"role": declared.role, "critical": declared.critical}

    def amend(self, incident: Incident) -> Incident:
        if not self.book:
            return incident
        parties = [*incident.targets, *incident.sources]
        parties += [*incident.more_targets, *incident.more_sources]
        found = ((address, self.declared(address)) for address in parties)
        return weighed(incident, [each.name or address for address, each in found if each.critical])
