"""A site model of format 1, as format 2."""

from collections import Counter
from typing import Any

from flowwarden.network.addresses import inferred_networks
from flowwarden.network.user_names import Tokens, hashed, new_key, without_quoted_user
from flowwarden.packing import Packed

SORTS = ("macs", "client_ids", "users", "topics", "subscriptions")


def migrate_site_model(packed: Packed) -> Packed:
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
