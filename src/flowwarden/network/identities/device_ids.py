"""Addresses to devices.

A device's id is its MAC address, with `@` and its VLAN if it has one, or else its first address.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flowwarden.network.addresses import subnet
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.habit_table import MAC
from flowwarden.network.identities.address_book import AddressBook, is_ipv4
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.windows.lookup import address_keys
from flowwarden.network.windows.windows import Windows
from flowwarden.records import is_mac

HANDOVER = 60  # seconds for which a device that moves may use both addresses


class AddressSpan(NamedTuple):
    address: str
    first: int  # ticks
    last: int
    baseline: int
    is_lease: bool = False  # It was given by DHCP, or has passed on: its end is not known well.


@dataclass
class IdentifiedDevice:
    id: str
    mac: str
    vlan: int
    spans: list[AddressSpan] = field(default_factory=list)  # in order of `first`

    @property
    def main(self) -> AddressSpan:
        """The latest address, of the sort that people know it by."""
        return max(self.spans, key=lambda span: (_familiarity(span.address), span.last))

    def may_have(self, span: AddressSpan) -> bool:
        """Behind a repeater or proxy ARP, one MAC address has many devices' IPv4 addresses."""
        others = (own for own in self.spans if _is_routable_ipv4(own.address) and not own.is_lease)
        overlaps = any(own.last > span.first + HANDOVER for own in others)
        return not (overlaps and _is_routable_ipv4(span.address)) or span.is_lease


def is_link_local(address: str) -> bool:
    return address.startswith(("fe80:", "169.254."))


def _is_routable_ipv4(address: str) -> bool:
    return is_ipv4(address) and not is_link_local(address)


def _familiarity(address: str) -> tuple[bool, ...]:
    return not is_mac(address), not is_link_local(address), is_ipv4(address)


def address_spans(numbers: np.ndarray, windows: Windows) -> list[AddressSpan]:
    """Of these rows of the windows' table of addresses."""
    columns = windows.devices[["first", "last", "last_sent", "baseline"]][numbers].tolist()
    # Others may go on calling an address that its device has left.
    return [
        AddressSpan(windows.address(number), first, sent if sent >= first else last, baseline)
        for number, (first, last, sent, baseline) in zip(numbers.tolist(), columns, strict=True)
    ]


def identify(
    spans: Iterable[AddressSpan],
    book: AddressBook,
    knowledge: Knowledge,
    interfaces: Mapping[str, tuple[str, int]],
) -> list[IdentifiedDevice]:
    """`interfaces` has the MAC address and VLAN of addresses that the book may not know."""
    held = [part for span in spans for part in _tenures(span, book, knowledge, interfaces)]
    devices: dict[str, IdentifiedDevice] = {}
    ids: dict[object, str] = {}  # by address, and by what temporary addresses have in common
    for span, mac, vlan in sorted(held, key=lambda each: (each[0].first, each[0].address)):
        suffix, learned_at = f"@{vlan}" if vlan else "", book.learned_address(span.address)
        profile = knowledge.profile(knowledge.baselines.get(learned_at, 0))
        client_id = book.records.client_ids.get(span.address)
        common = (subnet(span.address), client_id) if client_id and ":" in span.address else None
        known_as = ids.get(learned_at) or (profile and profile.device_id) or ids.get(common)
        name = mac + suffix if mac else known_as or span.address
        if name in devices and not devices[name].may_have(span):
            name = span.address + suffix
        devices.setdefault(name, IdentifiedDevice(name, mac, vlan)).spans.append(span)
        ids |= {key: name for key in (span.address, common) if key}
    return list(devices.values())


def _tenures(
    span: AddressSpan,
    book: AddressBook,
    knowledge: Knowledge,
    interfaces: Mapping[str, tuple[str, int]],
) -> list[tuple[AddressSpan, str, int]]:
    """The parts of an address's span, each with its MAC address and VLAN."""
    if not (tenures := book.records.tenures.get(span.address)):
        profile = knowledge.profile(span.baseline)
        macs = book.habits.keys(profile.address, MAC) if profile else []
        if profile and len(macs) == 1:
            return [(span, macs[0], profile.vlan)]
        return [(span, *interfaces.get(span.address, (span.address * is_mac(span.address), 0)))]
    parts, vlans = [], set()
    for tenure in tenures:
        first = max(tenure.first, span.first) if tenure.vlan in vlans else span.first
        last = max(first, min(tenure.last or span.last, span.last))
        is_lease = tenure.is_leased or bool(tenure.last)
        parts.append(
            (span._replace(first=first, last=last, is_lease=is_lease), tenure.mac, tenure.vlan)
        )
        vlans.add(tenure.vlan)
    return parts


def identify_profiles(
    model: SiteModel,
    windows: Windows,
    book: AddressBook,
    knowledge: Knowledge,
) -> None:
    keys = address_keys(profile.address for profile in model.profiles)
    numbers = np.flatnonzero(np.isin(windows.devices["key"], keys))
    found = identify(address_spans(numbers, windows), book, knowledge, {})
    spans = sorted(((s, each) for each in found for s in each.spans), key=lambda pair: pair[0].last)
    latest = {span.address: device for span, device in spans}
    for profile in model.profiles:
        if device := latest.get(profile.address):
            vlans = {tenure.vlan for tenure in book.records.tenures.get(profile.address, ())}
            profile.device, profile.vlan = device.id, device.vlan if len(vlans) < 2 else 0
