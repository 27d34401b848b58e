"""What changed from one version of the model to the next, in plain words."""

import re
from collections.abc import Iterator
from typing import Any

from flowwarden.text import counted, first_few

_STAMP = re.compile(r"^(\S+)T(\d\d:\d\d):\d\dZ:")  # with which an episode begins
NAMED = 4  # examples in one sentence
NOTABLE_RATIO = 1.5
Description = dict[str, Any]  # as `inspect` shows it
Rows = dict[str, Description]  # by address
_BUILT_IN = "It knows none of this site's devices, and reports only what is suspect anywhere."
_NO_CHANGE = "What counts as normal has hardly changed."


def model_changes(old: Description, new: Description) -> list[str]:
    """`old` is empty for the first version."""
    if new.get("kind") == "built-in":
        return [_BUILT_IN]
    if old.get("kind") == "built-in":
        old = {}
    sentences = [
        *_devices(old, new),
        *_sensors(old, new),
        *_strictness(old, new),
        *_suspects(old, new),
    ]
    return [sentence for sentence in sentences if sentence] or [_NO_CHANGE]


def _rows(description: Description, table: str) -> Rows:
    return {row["address"]: row for row in description.get(table, ())}


def _devices(old: Description, new: Description) -> Iterator[str]:
    before, now = _rows(old, "devices"), _rows(new, "devices")
    names = {address: row["name"] or address for address, row in (before | now).items()}
    yield _listing("It has learned {}", "new device", [names[a] for a in now if a not in before])
    yield _listing("It no longer knows {}", "device", [names[a] for a in before if a not in now])
    kept = [address for address in now if address in before]
    for more, sentence in ((True, "{} may now do more"), (False, "{} must now keep to less")):
        moved = [
            f"{names[address]} ({', '.join(peaks)})"
            for address in kept
            if (peaks := _moved_peaks(before[address], now[address], more))
        ]
        yield _listing(f"{sentence} without an alert", "device", moved)
    for table, column, what in (
        ("devices", "topics", "publish on new topics"),
        ("conversations", "calls", "call new peers"),
    ):
        then, added = _rows(old, table), []
        for address, row in _rows(new, table).items():
            if address in then and (
                news := [n for n in row[column] if n not in then[address][column]]
            ):
                added.append(f"{names.get(address, address)} ({first_few(news, NAMED)})")
        yield _listing(f"{{}} may now {what}", "device", added)


def _moved_peaks(before: Description, now: Description, more: bool) -> list[str]:
    return [
        f"usually up to {value:,} {fact.removeprefix('peak ')}, before {was:,}"
        for fact, value in now.items()
        if fact.startswith("peak ") and (was := before.get(fact)) is not None
        if (value > was) == more and max(was, value) >= NOTABLE_RATIO * min(was, value) + 2
    ]


def _sensors(old: Description, new: Description) -> Iterator[str]:
    def names(description: Description) -> list[str]:
        inner = description.get("sensors")
        rows = (inner if isinstance(inner, dict) else description).get("each sensor", ())
        return [row["sensor"] for row in rows]

    before, now = names(old), names(new)
    yield _listing(
        "It now checks the readings of {}", "new sensor", [n for n in now if n not in before]
    )
    yield _listing("It no longer checks {}", "sensor", [n for n in before if n not in now])


def _strictness(old: Description, new: Description) -> Iterator[str]:
    was, margin = old.get("margin"), new.get("margin")
    if was and margin and round(was, 1) != round(margin, 1):
        yield (
            f"It is {'more lenient' if margin > was else 'stricter'}: it reports a count from "
            f"{margin:.2g} times a device's usual peak, before from {was:.2g} times."
        )


def _suspects(old: Description, new: Description) -> Iterator[str]:
    for fact, sentence in (
        ("left out", "It kept {} out of what it learned"),
        ("suspect, but learned as normal", "It accepts {} as normal, having seen it throughout"),
    ):
        fresh = [each.rstrip(".") for each in new.get(fact, ()) if each not in old.get(fact, ())]
        yield _listing(sentence, "suspect episode", [_STAMP.sub(r"\1 \2 UTC,", e) for e in fresh])


def _listing(sentence: str, noun: str, items: list[str]) -> str:
    named = first_few(items, NAMED, between="; ")
    return f"{sentence.format(counted(len(items), noun))}: {named}." if items else ""
