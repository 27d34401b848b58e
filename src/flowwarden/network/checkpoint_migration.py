"""What an earlier release had learned when it saved a checkpoint, as a checkpoint of today.

The learning goes on, with the addresses and links that it needs. Open cases do not.
"""

from typing import Any

import numpy as np

from flowwarden.network.addresses import site_networks
from flowwarden.network.baselines.site_model_migration import (
    add_request,
    conversation_habit,
    name_habit,
)
from flowwarden.network.baselines.site_profiles import NEAR
from flowwarden.network.conversations.channel import network_of
from flowwarden.network.conversations.conversation_habits import ANY_PEER
from flowwarden.network.habit_table import (
    CALLER,
    OBJECT,
    OPERATION,
    PEER,
    SITE,
    STEADY_AFTER,
    Clock,
    Habit,
    HabitTable,
    Sort,
    Standing,
)
from flowwarden.network.name_book import Names
from flowwarden.network.operations.operation_notes import FEWEST_POLLS, RequestKey, polling_clock
from flowwarden.network.saved_state import pack_state
from flowwarden.network.user_names import without_old_secrets
from flowwarden.network.windows.upkeep import columns_of
from flowwarden.packing import Packed
from flowwarden.records import address_text

_FEATURES = (
    *("connections", "sessions", "broker_sessions", "unanswered", "peers", "dead_ports"),
    *("probed_hosts", "logins", "open_connections", "beats", "lone_packets", "upload", "download"),
    *("mqtt_connects", "refused_logins", "long_keep_alives", "publishes", "published_bytes"),
    *("topics", "subscriptions", "reserved_topics", "violations"),
)


def _records(size: int, **fields: tuple[object, int]) -> np.dtype:
    """The fields that are still wanted, each with its type and offset."""
    formats, offsets = zip(*fields.values(), strict=True)
    layout = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size}
    return np.dtype(layout)  # type: ignore[call-overload]


def _numbers(*names: str, at: int = 0) -> dict[str, tuple[object, int]]:
    types = {"high": "u8", "low": "u8"}
    return {name: (types.get(name, "i8"), at + 8 * index) for index, name in enumerate(names)}


_WINDOWS = {
    "clock": _records(
        216, tick=("i8", 0), starts=("4i8", 8), **_numbers("devices", "links", at=120)
    ),
    "devices": _records(
        64, **_numbers("key", "high", "low", "first", "last", "last_sent"), is_real=("?", 60)
    ),
    "links": _records(
        104,
        **_numbers("key", "tick", "first", "last", "opened"),
        dead_tick=("i8", 48),
        dst_port=("u2", 94),
        protocol=("u1", 96),
        is_answered=("?", 97),
        is_group=("?", 100),
    ),
}
_NOTES = {
    "roster": _records(
        64, **_numbers("high", "low", "key", "first", "last", "minutes", "heard", "pause")
    ),
    "sample": _records(
        128,
        **_numbers("start", "key", "high", "low"),
        role=("u1", 36),
        scale=("u1", 37),
        counts=("22f4", 40),
    ),
}


def format_of(packed: Packed) -> int:
    return 1 if "parts" in packed.facts else packed.facts.get("format", 2)


def migrate_checkpoint(old: Packed, table: HabitTable) -> Packed:
    """What it had noted of habits goes into the table, which holds those of its model."""
    new = _from_format_1(old) if format_of(old) == 1 else old
    new.facts = without_old_secrets(new.facts)
    detections = new.facts["detections"]
    if "notes" in new.facts:
        _add_notes(table, new.part("notes"), detections)
    new.facts["core"] |= {"cases": [], "waiting": []}
    new.facts["detections"] = {
        n: detections[n] for n in ("MQTT habits", "new devices") if n in detections
    }
    return new


def _add_notes(table: HabitTable, notes: Packed, detections: dict[str, Any]) -> None:
    """But for what was reported or excused, and what a source did while it attacked."""
    columns = (
        notes.arrays[f"roster.{name}"][1:].tolist()
        for name in ("key", "high", "low", "first", "last")
    )
    addresses, seconds = {}, notes.facts["counts"][2]
    if SITE not in table.clocks:
        table.clocks[SITE] = Clock(notes.facts["counts"][1], seconds, seconds)
        # What that release did not note would all look new, so it must mature from now on.
        is_noted = {"conversations": (PEER, CALLER), "operations": (OPERATION, OBJECT)}
        unnoted = (sorts for name, sorts in is_noted.items() if name not in detections)
        table.watched |= {sort.name: (seconds, False) for sorts in unnoted for sort in sorts}
    for key, high, low, first, last in zip(*columns, strict=True):
        addresses[key], heard = address_text(high, low), min(last - first, seconds)
        table.clocks.setdefault(addresses[key], Clock(last, heard, heard))
    barred = {
        (subject, feature.partition(":")[2]) for subject, feature in notes.facts.get("barred", ())
    }
    attacks = [
        (addresses.get(key), each["start"] - NEAR, each["end"] + NEAR)
        for each in notes.facts["episodes"]
        for key in each["sources"]
    ]

    def is_clean(source: str, name: str, first: int, last: int) -> bool:
        was_attack = any(
            by == source and start <= first and last <= end for by, start, end in attacks
        )
        return not was_attack and (source, name) not in barred

    def add(habit: Habit, sort: Sort) -> None:
        if habit.device in table.clocks and not table.get(habit.device, sort, habit.key):
            habit.until = table.clocks[habit.device].heard
            habit.since = max(habit.until - (habit.last - habit.first), 0)
            table.add(habit)

    for key, sorts in notes.facts["names"]:
        for plural, names in sorts.items() if key in addresses else ():
            for name, span in names.items():
                if is_clean(addresses[key], name, *span):
                    add(
                        name_habit(addresses[key], plural, name, span, Standing.LEARNED),
                        Sort(plural[:-1]),
                    )
    inside, noted = site_networks(()), detections.get("conversations", {}).get("notes", {})
    for sort, direction in ((PEER, "outward"), (CALLER, "inward")) if noted else ():
        for device, conversations in noted[direction]:
            for _, each in conversations:
                each["places"] = sorted(
                    {network_of(at) for at in each["places"] if at not in inside}
                )
                if each["places"] and not each["is_named"] and each["peer"] != ANY_PEER:
                    each["peer"] = each["places"][0]
                habit = conversation_habit(device, sort, each)
                ends = (
                    (device, habit.key)
                    if sort is PEER
                    else (each["peer"], f"{device} {habit.key.split()[1]}")
                )
                if is_clean(*ends, habit.first, habit.last):
                    add(habit, sort)
    for note in detections.get("operations", {}).get("notes", ()):
        request, span = RequestKey(**note["request"]), (note["first"], note["last"])
        features = (
            feature.partition(":")[2] for feature in (request.feature, request.object_feature)
        )
        is_new = not (note["is_outdated"] or table.get(request.client, OBJECT, request.object_key))
        if is_new and all(is_clean(request.client, feature, *span) for feature in features):
            add_request(table, request, span, Standing.LEARNED)
            _add_polling(table, request, min(span[1] - span[0], seconds), span[1])


def _add_polling(table: HabitTable, request: RequestKey, seconds: int, last: int) -> None:
    """Requests were not counted, so one that went on for minutes is taken as a poll."""
    name, habit = polling_clock(request.server), table.get(request.client, OPERATION, request.key)
    if habit and seconds >= STEADY_AFTER:
        habit.count = FEWEST_POLLS
        if name not in table.clocks or table.clocks[name].heard < seconds:
            table.clocks[name] = Clock(last, seconds, seconds)


def _from_format_1(old: Packed) -> Packed:
    new, windows = Packed(), _by_name(old.part("windows"), _WINDOWS)
    windows.arrays |= dict.fromkeys(("counts", "handled", "link_counts"), np.zeros(0))
    new.put("windows", windows)
    hosts, clients = map(dict, old.facts["names"])
    new.put("core", Packed({"names": pack_state(Names(hosts, clients)).facts}))
    new.put("detections", Packed())
    if "notes" in old.facts:
        new.put("notes", _by_name(old.part("notes"), _NOTES))
    return new


def _by_name(old: Packed, tables: dict[str, np.dtype]) -> Packed:
    arrays = dict(old.arrays)
    for name, records in tables.items():
        arrays |= columns_of(name, arrays.pop(name).reshape(-1).view(records))
    return Packed(old.facts | {"features": _FEATURES}, arrays)
