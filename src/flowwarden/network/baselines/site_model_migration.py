"""Site models of formats 1 and 2, as the next format has them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from flowwarden.incidents.evidence_table import Maturity
from flowwarden.network.addresses import inferred_networks
from flowwarden.network.conversations.conversation_habits import ANY_PEER, FarEnd
from flowwarden.network.habit_table import (
    ACCEPTED,
    CALLER,
    OBJECT,
    OPERATION,
    PEER,
    SITE,
    Clock,
    Habit,
    HabitTable,
    Sort,
    Standing,
)
from flowwarden.network.habit_table import SORTS as ALL_SORTS
from flowwarden.network.name_patterns import name_tags
from flowwarden.network.operations.operation_notes import RequestKey
from flowwarden.network.user_names import (
    Tokens,
    hashed,
    new_key,
    without_old_secrets,
    without_quoted_user,
)
from flowwarden.packing import Packed

_TRAITS = ("held", "has_retried", "is_answered", "application", "is_named")
SORTS = ("macs", "client_ids", "users", "topics", "subscriptions")


def from_format_1(packed: Packed) -> Packed:
    facts, rows = packed.facts, packed.facts["profiles"]
    _hide_users(facts)
    holders = Counter(mac for row in rows for mac in row["macs"])
    for row in rows:
        macs, row["habits"] = row["macs"], {sort: row.pop(sort) for sort in SORTS}
        row["device"] = macs[0] if len(macs) == 1 and holders[macs[0]] == 1 else ""
    pairs = {(row["address"], peer[0]) for row in rows for peer in row["peers"]}
    on_link = [row["address"] for row in rows if row["habits"]["macs"]]
    facts["networks"] = inferred_networks(pairs, on_link)
    packed.put("habits", Packed())
    return packed


def from_format_2(packed: Packed) -> Packed:
    """Each detection kept habits of its own. They become rows that `learn` has vouched for."""
    packed.facts = without_old_secrets(packed.facts)
    facts, old = packed.facts, packed.part("habits")
    origin, table = facts["origin"], HabitTable()
    conversations, operations = (
        old.facts.pop("conversations", None),
        old.facts.pop("operations", None),
    )
    heard = origin["seconds"] if conversations else 0
    span = origin["start"], origin["end"]
    for profile in facts["profiles"]:
        table.clocks[profile["address"]] = Clock(profile["last"], heard, heard, is_vouched=True)
        for sort, names in profile.pop("habits").items():
            for name in names:
                table.add(name_habit(profile["address"], sort, name, span, Standing.VOUCHED))
    if facts["profiles"]:
        table.clocks[SITE] = Clock(origin["end"], heard, heard, is_vouched=True)
        absent = [PEER, CALLER] * (not conversations) + [OPERATION, OBJECT] * (not operations)
        shown = (s for s in ALL_SORTS if s.needs in origin["sees"])
        table.watched = {sort.name: (0, True) for sort in shown if sort not in absent}
    for sort, direction in ((PEER, "outward"), (CALLER, "inward")) if conversations else ():
        for device, own in conversations[direction]:
            for each in own["conversations"]:
                habit = conversation_habit(device, sort, each)
                # A narrow device has no passing keys, and any other has nothing else.
                habit.since, habit.until = 0 if own["is_narrow"] else heard, heard
                habit.surprise = Maturity.ESTABLISHED if each["is_on_trial"] else Maturity.YOUNG
                is_vouched = not (each["is_on_trial"] or each["is_suspect"])
                habit.standing = Standing.VOUCHED if is_vouched else Standing.LEARNED
                table.add(habit)
    for device, feature in conversations["tunnels"] if conversations else ():
        table.add(Habit(device, ACCEPTED.name, feature, device, *span, standing=Standing.VOUCHED))
    for request in operations["requests"] if operations else ():
        add_request(table, RequestKey(**request), span, Standing.VOUCHED)
    packed.arrays = {name: a for name, a in packed.arrays.items() if not name.startswith("habits/")}
    packed.put("parts", old)
    packed.put("habits", table.pack())
    return packed


def name_habit(device: str, sort: str, name: str, span: Sequence[int], standing: Standing) -> Habit:
    """`sort` is in the plural, as format 2 has it."""
    tags = [] if sort == "users" else name_tags(name)
    return Habit(
        device, sort[:-1], name, device, span[0], span[1], standing=standing, tags=tuple(tags)
    )


def conversation_habit(device: str, sort: Sort, old: dict[str, Any]) -> Habit:
    service, networks = (old["protocol"], old["port"]), old["places"]
    far = FarEnd(old["peer"], "", service)
    tags = [*far.tags(), *(f"{each} {far.service_name}" for each in networks)]
    traits = {name: int(old[name]) for name in _TRAITS if old[name]}
    traits |= {"is_outside": 1} if networks or old["peer"] == ANY_PEER else {}
    habit = Habit(device, sort.name, far.key, device, old["first"], old["last"], count=2)
    habit.interval, habit.tags, habit.shapes = old["interval"], tuple(tags), old["shapes"]
    habit.traits = dict(traits)
    return habit


def add_request(
    table: HabitTable, request: RequestKey, span: Sequence[int], standing: Standing
) -> None:
    client, (first, last) = request.client, span
    table.clocks.setdefault(client, Clock(last, is_vouched=standing == Standing.VOUCHED))
    if not (kind := table.get(client, OPERATION, request.key)):
        kind = Habit(client, OPERATION.name, request.key, client, first, last, standing=standing)
        kind.tags = tuple(request.tags)
        table.add(kind)
    kind.traits["objects"] = kind.traits.get("objects", 0) + 1
    table.add(
        Habit(
            client, OBJECT.name, request.object_key, client, first, last, count=2, standing=standing
        )
    )


def _hide_users(facts: dict[str, Any]) -> None:
    key, tokens = new_key(repr(facts)), Tokens()
    for row in facts["profiles"]:
        for user in row["users"]:
            tokens.note(user)
        row["users"] = [hashed(user, key) for user in row["users"]]
    for row in facts["profiles"]:
        row["name"] = tokens.masked(row["name"])
        for sort in ("client_ids", "topics", "subscriptions"):
            row[sort] = list(map(tokens.masked, row[sort]))
    origin = facts["origin"]
    for name in ("left_out", "learned_as_normal"):
        origin[name] = [tokens.masked(without_quoted_user(text)) for text in origin[name]]
