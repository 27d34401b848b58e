"""The devices of the site that a judge has met, as rows for the inventory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from flowwarden.incidents.window_features import FEATURES, MINUTE, ROLES, cell_name
from flowwarden.network.addresses import Networks
from flowwarden.network.device_judge import NetworkJudge
from flowwarden.network.identities.device_ids import (
    AddressSpan,
    IdentifiedDevice,
    address_spans,
    identify,
)
from flowwarden.network.inventory.device_changes import DeviceChanges, InventoryNotes
from flowwarden.network.inventory.heard_hosts import OwnInterface
from flowwarden.network.knowledge import Knowledge, seen_networks
from flowwarden.network.windows.window_state import LONG_AGO
from flowwarden.network.windows.windows import Windows
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import TCP, UDP, address_halves, is_mac
from flowwarden.text import SECOND

MAX_ADDRESSES = 20_000  # the learned ones first, and then those seen last
MAX_ANNOUNCED = 20  # protocols that one address sends to groups
SETTLING = 600  # seconds after a packet in which its conversation may still be judged and learned
_MAKER = slice(8)  # of a MAC address


class InventoryChanges(NamedTuple):
    rows: Iterator[dict[str, Any]]  # Each is made when it is taken, which must be before any batch.
    ids: list[str]  # of all devices, changed or not


class DeviceListing:
    """Remembers what it has listed, so that devices that have been idle since cost nothing."""

    def __init__(self) -> None:
        self._listed: dict[str, tuple[IdentifiedDevice, list[str]]] = {}  # by id, with its names
        self._knowledge: Knowledge | None = None
        self._tick = LONG_AGO

    def changes(self, judge: NetworkJudge) -> InventoryChanges:
        """All devices at first, and again under each new model or site file."""
        windows, notes = judge.windows, _notes_of(judge)
        before = self._listed if judge.knowledge is self._knowledge else {}
        now = self._tick if windows.tick == LONG_AGO else windows.tick  # as once it has finished
        since = min(self._tick, now) - SETTLING
        busy = set(map(windows.address, np.flatnonzero(windows.devices["last"] >= since).tolist()))
        announced, changed, plain = _announced(windows, notes), [], judge.namesakes.plain
        self._listed, self._knowledge, self._tick = {}, judge.knowledge, now
        for device in _devices(judge, notes):
            names = [judge.name_of(span.address) for span in device.spans]
            self._listed[device.id] = device, names
            is_idle = not any(span.last >= since or span.address in busy for span in device.spans)
            if not is_idle or before.get(device.id) != (device, names):
                changed.append(device)
        rows = (plain(_described(_row(device, judge), notes, announced)) for device in changed)
        return InventoryChanges(rows, plain(list(self._listed)))


def _notes_of(judge: NetworkJudge) -> InventoryNotes:
    return next(each for each in judge.detections if isinstance(each, DeviceChanges)).state


def _devices(judge: NetworkJudge, notes: InventoryNotes) -> list[IdentifiedDevice]:
    knowledge, windows = judge.knowledge, judge.windows
    inside = seen_networks(knowledge, windows)
    spans = {span.address: span for span in _proven_spans(windows, inside)}
    interfaces = notes.hosts.own_interfaces(spans.keys())
    # One packet is enough from a host with a MAC address of its own.
    for address in sorted(interfaces.keys() - spans.keys()):
        if address in inside and len(spans) < MAX_ADDRESSES:
            heard = notes.hosts.hosts[address]
            last = max(heard.last, judge.addresses.last_sent(address))
            spans[address] = AddressSpan(address, heard.first, last, 0)
    # Nothing holds a TCP connection from a broadcast address.
    on_tcp = set(map(windows.address, _ends_of_tcp(windows, inside)))
    spans = {a: span for a, span in spans.items() if a in on_tcp or not inside.is_group(a, a, UDP)}
    _join_mac_parties(spans, interfaces, notes, judge, inside)
    return identify(spans.values(), judge.addresses, knowledge, interfaces)


def _proven_spans(windows: Windows, inside: Networks) -> list[AddressSpan]:
    table = windows.devices
    # A group's address, and one that is only called, never sends.
    is_device = (table["is_real"] | (table["baseline"] > 0)) & (table["last_sent"] != LONG_AGO)
    numbers = np.flatnonzero(is_device & inside.hold(table["high"], table["low"]))
    order = np.lexsort((-table["last"][numbers], table["baseline"][numbers] == 0))
    return address_spans(numbers[order[:MAX_ADDRESSES]], windows)


def _links(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """And the rows of their clients and servers in the table of addresses."""
    links = windows.state.links[: windows.clock["links"]]
    return links, windows.state.link_sides[:, : len(links)] >> 1


def _ends_of_tcp(windows: Windows, inside: Networks) -> list[int]:
    links, ends = _links(windows)
    rows = np.unique(ends[:, links["is_answered"] & (links["protocol"] == TCP)])
    return rows[inside.hold(windows.devices["high"][rows], windows.devices["low"][rows])].tolist()


def _announced(windows: Windows, notes: InventoryNotes) -> dict[str, list[str]]:
    """By address, the protocols that are no conversation: those sent to groups, or without IP."""
    links, (clients, _) = _links(windows)
    names = {protocol.number: protocol.name for protocol in PROTOCOLS}
    found = {mac: [names.get(n, "") for n in sent] for mac, sent in notes.hosts.frames.items()}
    is_sent = links["is_group"] & (links["protocol"] == UDP) & (clients > 0)
    pairs = zip(clients[is_sent].tolist(), links["dst_port"][is_sent].tolist(), strict=True)
    for client, port in sorted(set(pairs)):
        if len(own := found.setdefault(windows.address(client), [])) < MAX_ANNOUNCED:
            own.append(f"udp/{port}")
    return found


def _join_mac_parties(
    spans: dict[str, AddressSpan],
    interfaces: dict[str, OwnInterface],
    notes: InventoryNotes,
    judge: NetworkJudge,
    inside: Networks,
) -> None:
    """Give each sender without IP the interface of the host that it is, or is a port of."""
    for address in spans:
        if tenures := judge.addresses.records.tenures.get(address):
            interfaces[address] = OwnInterface(tenures[-1].mac, tenures[-1].vlan)
    hosts = {own.mac: own for a, own in sorted(interfaces.items()) if a in spans and not is_mac(a)}
    for party in sorted(filter(is_mac, spans)):
        chassis = notes.statements.chassis.get(party, party)
        claimed = notes.statements.addresses.get(chassis, "")
        own = hosts.get(chassis) or hosts.get(party)
        if not own and claimed in interfaces and interfaces[claimed].mac[_MAKER] == party[_MAKER]:
            own = interfaces[claimed]
        if not own:
            vlan = interfaces[party].vlan if party in interfaces else 0
            own = hosts[chassis] = OwnInterface(chassis, vlan)
            if claimed not in interfaces and claimed in inside:
                interfaces[claimed] = own
                spans.setdefault(claimed, spans[party]._replace(address=claimed, baseline=0))
        interfaces[party] = own
    for address in spans.keys() - interfaces.keys():
        if own := hosts.get(_embedded_mac(address)):
            interfaces[address] = own


def _embedded_mac(address: str) -> str:
    """The one that an IPv6 address was made from, if it was. RFC 4291, appendix A."""
    high, low = address_halves(address)
    octets = (low ^ 2 << 56).to_bytes(8)
    return (octets[:3] + octets[5:]).hex(":") if high and octets[3:5] == b"\xff\xfe" else ""


def _described(
    row: dict[str, Any], notes: InventoryNotes, announced: dict[str, list[str]]
) -> dict[str, Any]:
    addresses = [each["address"] for each in row["addresses"]]
    chassis = map(notes.statements.chassis.get, addresses)
    stated = notes.statements.facts(dict.fromkeys(filter(None, [*addresses, *chassis, row["mac"]])))
    protocols = {name for address in addresses for name in announced.get(address, ()) if name}
    row["protocols"] = [*row.get("protocols", ()), *sorted(protocols)]
    if is_mac(row["address"]) and row["mac"] in addresses:  # rather than one of its ports
        row["address"] = row["mac"]
    return row | {"name": row["name"] or stated.get("name", ""), "stated": stated}


def _row(device: IdentifiedDevice, judge: NetworkJudge) -> dict[str, Any]:
    main, spans = device.main, device.spans
    addresses = list(dict.fromkeys([main.address, *(span.address for span in spans)]))
    baseline = main.baseline or max(span.baseline for span in spans)
    row: dict[str, Any] = {
        "id": device.id,
        "address": main.address,
        "addresses": [{"address": span.address, **_seen(span.first, span.last)} for span in spans],
        "mac": device.mac,
        "vlan": device.vlan or None,
        "name": next(filter(None, map(judge.name_of, addresses)), ""),
        **_seen(spans[0].first, max(span.last for span in spans)),
        "known": baseline > 0,
        "usual": _usual(judge.knowledge.limits.usual[baseline]) if baseline else [],
    }
    for address in addresses:
        for key, value in judge.device_facts(address).items():
            if isinstance(value, list):
                seen = set(map(repr, earlier := row.get(key, [])))
                row[key] = earlier + [e for e in value if repr(e) not in seen] if seen else value
            else:
                row[key] = row.get(key) or value
    return row


def _seen(first: int, last: int) -> dict[str, int]:
    return {"first_seen": first * SECOND, "last_seen": last * SECOND}


def _usual(peaks: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "feature": cell_name(role, feature, MINUTE),
            "text": f"{FEATURES[feature].name.replace('_', ' ')} a minute, as a {ROLES[role]}",
            "value": round(float(peaks[role, feature, MINUTE])),
            "unit": FEATURES[feature].unit,
        }
        for role, feature in np.argwhere(peaks[:, :, MINUTE] >= 1).tolist()
    ]
