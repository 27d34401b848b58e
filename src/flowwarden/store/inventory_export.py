"""The inventory as records: one for each device, or one for each conversation."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from flowwarden.store.connection import Store
from flowwarden.store.csv_export import Record, csv_text
from flowwarden.store.inventory import conversations_of, find_devices, inventory_entry
from flowwarden.store.scope import Scope
from flowwarden.text import first_few

DEVICE_COLUMNS = (
    *("address", "mac", "vendor", "name", "role", "model", "firmware", "serial", "addresses"),
    *("vlan", "offers", "uses", "protocols", "first_seen", "last_seen", "site", "id"),
    "conversations",
)
CONVERSATION_COLUMNS = (
    *("address", "name", "direction", "peer", "peer_name", "service", "protocol", "port"),
    *("first_seen", "last_seen", "answered", "learned", "site"),
)
CONVERSATIONS_IN_A_CELL = 50  # Excel holds 32,767 characters in one


def device_records(store: Store, scope: Scope, search: str = "") -> Iterator[dict[str, Any]]:
    for number in find_devices(store, scope, search):
        seen = [vars(each) for each in conversations_of(store, number, scope) if each.first_seen]
        yield vars(inventory_entry(store, number)) | {"conversations": seen[::-1]}


def conversation_records(devices: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for device in devices:
        own = {name: device[name] for name in ("address", "name", "site")}
        yield from (own | conversation for conversation in device["conversations"])


def excel_csv(records: Iterable[Record], columns: tuple[str, ...]) -> Iterator[str]:
    return csv_text(({c: _cell(each[c]) for c in columns} for each in records), columns)


def _cell(value: Any) -> Any:
    match value:
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"  # UTC; Excel reads no time that names its zone
        case [dict(), *_]:
            told = [_told(each) for each in value[:CONVERSATIONS_IN_A_CELL]]
            return first_few(told, CONVERSATIONS_IN_A_CELL, len(value))
        case list():
            return " ".join(value)
    return value


def _told(conversation: Record) -> str:
    way = "to" if conversation["direction"] == "out" else "from"
    dates = "{first_seen:%Y-%m-%d} to {last_seen:%Y-%m-%d}".format_map(conversation)
    return f"{conversation['service']} {way} {conversation['peer']} ({dates})"
