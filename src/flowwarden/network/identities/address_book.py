"""Whose each address is: its MAC address on each VLAN, and the learned device it stands for."""

from dataclasses import dataclass, field

from flowwarden.network.habit_table import HabitTable, Sort
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.name_patterns import exact_tag
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.network.windows.window_state import LONG_AGO
from flowwarden.network.windows.windows import Windows
from flowwarden.records import address_text

MAX_ADDRESSES = 100_000
MAX_TENURES = 16  # of one address, and addresses of one MAC address: the latest
_SUCCESSOR = "#"  # in the id of a device whose first address had been another's
PRUNED_EVERY = 600  # seconds, while the book is full


@dataclass
class Tenure:
    """An address belonged to a MAC address for a span of ticks."""

    mac: str
    vlan: int
    first: int
    last: int = 0  # 0 while it lasts
    is_leased: bool = False  # DHCP gave it to this very MAC address.


@dataclass
class AddressRecords:
    tenures: dict[str, list[Tenure]] = field(default_factory=dict)  # by address, oldest first
    addresses: dict[tuple[str, int], list[str]] = field(default_factory=dict)  # by MAC and VLAN
    moved: dict[str, str] = field(default_factory=dict)  # to the address it was learned at
    client_ids: dict[str, str] = field(default_factory=dict)  # each address's first
    pruned: int = 0


class AddressBook:
    def __init__(self, windows: Windows) -> None:
        self.records, self.habits, self._windows = AddressRecords(), HabitTable(), windows

    def tenure(self, address: str, vlan: int) -> Tenure | None:
        tenures = self.records.tenures.get(address, ())
        return next((each for each in tenures if each.vlan == vlan and not each.last), None)

    def mac_of(self, address: str) -> str:
        tenures = self.records.tenures.get(address)
        return tenures[-1].mac if tenures else ""

    def other_addresses(self, mac: str, vlan: int, address: str) -> list[str]:
        """What else this MAC address owns, the latest first."""
        owned = self.records.addresses.get((mac, vlan), [])
        return [other for other in reversed(owned) if other != address]

    def assign(self, address: str, vlan: int, mac: str, tick: int, is_leased: bool = False) -> None:
        records = self.records
        if before := self.tenure(address, vlan):
            if before.mac == mac:
                return
            before.last = tick
            self._set_addresses(before.mac, vlan, self.other_addresses(before.mac, vlan, address))
        elif not self._has_room(records.tenures, tick):
            return
        tenures = [*records.tenures.get(address, ()), Tenure(mac, vlan, tick, is_leased=is_leased)]
        records.tenures[address] = tenures[-MAX_TENURES:]
        self._set_addresses(mac, vlan, [address, *self.other_addresses(mac, vlan, address)])

    def note_client_id(self, address: str, client_id: str, tick: int) -> None:
        if address not in self.records.client_ids and self._has_room(self.records.client_ids, tick):
            self.records.client_ids[address] = client_id

    def owner_of(self, sort: Sort, name: str, knowledge: Knowledge, tick: int) -> str:
        """The one device that a MAC address, client id or topic is the settled habit of, if any."""
        holders = self.habits.holders(sort, exact_tag(name))
        if not (name and 0 < len(holders) <= MAX_TENURES):
            return ""
        lasts = {
            device: rows[0].last for device, rows in holders.items() if not rows[0].is_new(tick)
        }
        if len({knowledge.machine_at(device) for device in lasts}) != 1:
            return ""
        owner = max(lasts, key=lasts.__getitem__)
        return owner if self.habits.maturity(owner, sort) else ""

    def learned_address(self, address: str) -> str:
        return self.records.moved.get(address, address)

    def move(self, address: str, device: str, knowledge: Knowledge) -> None:
        """Judge an address by the habits and ranges of another device, or again by its own."""
        self.habits.ids.pop(address, None)
        if device != address and self._has_room(self.habits.ids, self._windows.tick):
            self.habits.ids[address] = device
        self._borrow_baseline(address, device, knowledge)

    def _borrow_baseline(self, address: str, learned_at: str, knowledge: Knowledge) -> None:
        self.records.moved.pop(address, None)
        if learned_at != address and self._has_room(self.records.moved, self._windows.tick):
            self.records.moved[address] = learned_at
        self._set_baseline(address, knowledge.baselines.get(self.learned_address(address), 0))

    def release(self, address: str, tick: int) -> None:
        """The device that was known here has moved on, and a stranger has none of its habits."""
        self.habits.ids[address] = self.records.moved[address] = f"{address}{_SUCCESSOR}{tick}"
        self._set_baseline(address, 0)

    def _set_baseline(self, address: str, baseline: int) -> None:
        if device := self._windows.find(key_of_address(address)):
            self._windows.devices["baseline"][device] = baseline

    def carry_over(self, knowledge: Knowledge, is_new_model: bool) -> None:
        """A new model may have learned an address for itself, or forgotten where it moved from."""
        for address, learned_at in list(self.records.moved.items()):
            is_relearned = is_new_model and address in knowledge.baselines
            is_known = learned_at in knowledge.baselines or _SUCCESSOR in learned_at
            is_kept = is_known and not is_relearned
            self._borrow_baseline(address, learned_at if is_kept else address, knowledge)

    def last_sent(self, address: str) -> int:
        device = self._windows.find(key_of_address(address))
        return int(self._windows.devices["last_sent"][device]) if device else LONG_AGO

    def _set_addresses(self, mac: str, vlan: int, latest_first: list[str]) -> None:
        self.records.addresses.pop((mac, vlan), None)
        if latest_first:
            self.records.addresses[mac, vlan] = latest_first[:MAX_TENURES][::-1]

    def _has_room(self, table: dict, tick: int) -> bool:
        if len(table) >= MAX_ADDRESSES and abs(tick - self.records.pruned) >= PRUNED_EVERY:
            self._prune(tick)
        return len(table) < MAX_ADDRESSES

    def _prune(self, tick: int) -> None:
        """Forget the addresses that were only announced, or have long been gone."""
        records, devices = self.records, self._windows.devices
        kept = {
            address_text(*ends) for ends in devices[["high", "low"]][devices["is_real"]].tolist()
        }
        for table in (records.tenures, records.moved, records.client_ids, self.habits.ids):
            for address in table.keys() - kept:
                del table[address]
        for (mac, vlan), addresses in list(records.addresses.items()):
            self._set_addresses(mac, vlan, [each for each in reversed(addresses) if each in kept])
        records.pruned = tick


def first_address(device: str) -> str:
    """The address at which the device with this id was first heard."""
    return device.partition(_SUCCESSOR)[0]


def is_ipv4(address: str) -> bool:
    return ":" not in address
