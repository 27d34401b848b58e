"""Two machines on different VLANs that use one IPv4 address, as copies of a production cell do.

The judge knows a device by its address. So the later of the two gets its VLAN written into spare
bits of that address, as the records come in, and the bits are taken out of all that users see.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from ipaddress import IPv4Address
from typing import Any, TypeVar

import numpy as np

from flowwarden.incidents.incident import Incident
from flowwarden.incidents.sample_flows import with_community_id
from flowwarden.network.addresses import VLAN_SHIFT
from flowwarden.network.saved_state import unpack_state
from flowwarden.packing import Packed
from flowwarden.records import IPV4_PREFIX, Batch, EventKind, end_to_end

MAX_HOMES = 100_000
NAMESAKES = "namesakes"  # the name of this part of a model
_MARKED = re.compile(r"(ipv6\.)?(\w+==)?::([0-9a-f]{1,3}):ffff:([0-9a-f]{1,4}):([0-9a-f]{1,4})\b")
Value = TypeVar("Value")


@dataclass
class Namesakes:
    # By address: the VLAN on which it was first claimed, and the MAC address that claims it there.
    homes: dict[int, tuple[int, int]] = field(default_factory=dict)
    marked: list[int] = field(default_factory=list)  # addresses with the VLAN of a namesake
    is_on: bool = True

    @classmethod
    def of(cls, parts: Mapping[str, Packed], knows_site: bool) -> "Namesakes":
        """Of a model. One that learned both as one device would call the later one a stranger."""
        if NAMESAKES not in parts:
            return cls(is_on=not knows_site)
        saved = unpack_state(parts[NAMESAKES], cls())
        if not all(0 <= address < 1 << 63 for address in (*saved.homes, *saved.marked)):
            raise ValueError("not an address")
        return saved

    def mark(self, batch: Batch) -> Batch:
        if not self.is_on:
            return batch
        since = dict.fromkeys(self.marked, np.iinfo(np.int64).min) | self._note_claims(batch)
        if not since:
            return batch
        marked, ticks = (np.array(each) for each in zip(*sorted(since.items()), strict=True))
        activity, events = (
            _marked(rows, marked.astype(np.uint64), ticks)
            for rows in (batch.activity, batch.events)
        )
        return replace(batch, activity=activity, events=events)

    def _note_claims(self, batch: Batch) -> dict[int, int]:
        """The new namesakes, each with its first tick.

        A router passes on neither ARP nor a first hop limit, so a routed copy is no namesake. Nor
        is an untagged frame: some mirror ports tag only one direction.
        """
        indexes = batch.indexes_of(EventKind.HARDWARE, EventKind.FRAME_SOURCE)
        if not len(claims := batch.events.take(indexes[batch.events["vlan"][indexes] > 0])):
            return {}
        is_host = (claims["src_low"] >> 32 == IPV4_PREFIX >> 32) & (claims["src_low"] > IPV4_PREFIX)
        claims, found = claims[is_host & (claims["src_high"] == 0)], dict[int, int]()
        columns = (claims[name].tolist() for name in ("tick", "src_low", "vlan", "value"))
        for tick, address, vlan, mac in zip(*columns, strict=True):
            home, owner = self.homes.get(address, (vlan, mac))
            if vlan == home and (address in self.homes or len(self.homes) < MAX_HOMES):
                self.homes[address] = vlan, mac
            elif vlan != home and mac != owner and len(self.marked) + len(found) < MAX_HOMES:
                found.setdefault(address | vlan << VLAN_SHIFT, tick)
        found = {key: found[key] for key in sorted(found.keys() - self.marked)}
        self.marked += found
        return found

    def plain(self, value: Value) -> Value:
        """The same finding, row or text with each address as it is on the wire."""
        return _plain(value) if self.marked else value

    def with_vlans(self, value: Value) -> Value:
        """As `plain`, but the later of two namesakes reads like `10.0.0.2@20`."""
        return _plain(value, _text_with_vlans) if self.marked else value

    def plain_incident(self, incident: Incident) -> Incident:
        parties = " ".join(incident.sources + incident.targets) if self.marked else ""
        if not (found := _MARKED.search(parties)):
            return incident
        incident, vlan = _plain(incident), int(found[3], 16)
        where = f" This is on VLAN {vlan}; another VLAN uses {_plain(found[0])} too."
        incident.summary += where
        incident.reasons[0].text += where
        incident.filter = f"vlan.id=={vlan} && ({incident.filter})" if incident.filter else ""
        incident.flows = list(map(with_community_id, incident.flows))
        return incident


def _marked(rows: np.ndarray, marked: np.ndarray, since: np.ndarray) -> np.ndarray:
    rows, vlans = end_to_end(rows), rows["vlan"].astype(np.uint64) << np.uint64(VLAN_SHIFT)
    for end in ("src", "dst"):
        wanted = rows[f"{end}_low"] | vlans
        index = np.searchsorted(marked, wanted).clip(max=len(marked) - 1)
        is_namesake = (marked[index] == wanted) & (rows["tick"] >= since[index])
        np.copyto(rows[f"{end}_low"], wanted, where=is_namesake & (rows[f"{end}_high"] == 0))
    return rows


def plain_text(text: str) -> str:
    def address(found: re.Match[str]) -> str:
        number = int(found[4], 16) << 16 | int(found[5], 16)
        return f"{'ip.' if found[1] else ''}{found[2] or ''}{IPv4Address(number)}"

    return _MARKED.sub(address, text) if ":ffff:" in text else text


def _text_with_vlans(text: str) -> str:
    return _MARKED.sub(lambda found: f"{plain_text(found[0])}@{int(found[3], 16)}", text)


def _plain(value: Any, change: Callable[[str], str] = plain_text) -> Any:
    if type(value) is str:
        return change(value)
    if type(value) is list:
        return [_plain(each, change) for each in value]
    if type(value) is dict:
        return {_plain(key, change): _plain(each, change) for key, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        names = (each.name for each in fields(value))
        return replace(value, **{name: _plain(getattr(value, name), change) for name in names})
    return value
