"""MQTT names against a device's habits, and for the inventory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import LOW, MEDIUM, Evidence, Join, Maturity
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import quoted, sighted
from flowwarden.network.finding import Finding
from flowwarden.network.habit_table import (
    CLIENT_ID,
    SITE,
    SUBSCRIPTION,
    TOPIC,
    USER,
    Habit,
    Sort,
    Standing,
)
from flowwarden.network.name_patterns import (
    MAX_OF_A_PATTERN,
    VARIED,
    count_alike,
    name_tags,
    names_in_short,
    pattern,
)
from flowwarden.network.user_names import is_among
from flowwarden.network.windows.windows import Sighting
from flowwarden.records import EventKind

SNOOPING = Kind(
    "snooping",
    "listening to all topics",
    advice=(
        "Find out whether the client is a dashboard or a logger of yours.",
        "If it is a sensor, treat it as taken over: it has read every message since.",
        "Give each client an access list on the broker, limited to its own topics.",
    ),
    technique=Technique("T0802", "Automated Collection"),
)
WILDCARD = Evidence(
    "wildcard_subscription",
    "A client subscribes to `#` or `$SYS/#` for the first time. Until the site is learned, that "
    "may be your dashboard.",
    SNOOPING,
    (LOW, LOW, MEDIUM),
    Join.DEVICE,
)
NEW_NAME = Evidence(
    "new_mqtt_name",
    "A device uses a client id, user name, topic or subscription unlike any of its own.",
    severity=(None, None, LOW),
    join=Join.DEVICE,
)
SORTS = {EventKind.CONNECT: CLIENT_ID, EventKind.PUBLISH: TOPIC, EventKind.SUBSCRIBE: SUBSCRIPTION}
_DEEDS = {
    CLIENT_ID: "connected with a client id that is new for it",
    TOPIC: "published on a topic that is new for it",
    SUBSCRIPTION: "made a subscription new for it",
}
MAX_CLIENTS = 20_000  # those that showed a name last
LISTED_IN_FULL, MAX_LISTED = 32, 128  # names of one client; past the first, only their patterns


@dataclass
class SeenNames:
    # For the inventory. By address, then by sort and name: when it first and last began.
    by_client: dict[str, dict[tuple[str, str], list[int]]] = field(default_factory=dict)


class MqttHabits(Detection):
    name = "MQTT habits"
    evidence = WILDCARD, NEW_NAME

    def __init__(self) -> None:
        self.state: SeenNames = SeenNames()

    def on_sighting(self, tick: int, seen: Sighting) -> Iterator[Finding]:
        if seen.kind not in SORTS:
            return
        self._list(seen)
        habits, sort = self.judge.habits, SORTS[seen.kind]
        device = habits.device_of(seen.address)
        # A connection that was open all through the learning showed no id and no subscriptions.
        has_connected = seen.kind == EventKind.PUBLISH or bool(habits.of(device, CLIENT_ID))
        if seen.detail and (user := self._note_user(tick, device, seen)) and has_connected:
            yield self._news(
                tick, seen, user, "user:", "logged in with a user name that is new for it"
            )
        if sort is SUBSCRIPTION and _hears_everything(seen.text):
            yield from self._wide_subscription(tick, seen, device)
            return
        alike = count_alike(habits, device, sort, seen.text)
        is_usual = (
            bool(alike) or not (seen.text and has_connected) or self._makes_up_ids(device, sort)
        )
        is_anothers = self.judge.addresses.owner_of(sort, seen.text, self.knowledge, tick) not in (
            "",
            device,
        )
        has_room = alike < MAX_OF_A_PATTERN or habits.get(device, sort, seen.text)
        name = seen.text if has_room else pattern(seen.text)
        surprise = Maturity.YOUNG if is_usual and not is_anothers else None
        habit = habits.note(device, sort, name, tick, name_tags(name), surprise=surprise)
        if not (is_usual or is_anothers) and _is_unreported(habit):
            yield self._news(
                tick, seen, habit, f"{sort.name}:{pattern(name)}", f"{_DEEDS[sort]}: {quoted(name)}"
            )

    def _note_user(self, tick: int, device: str, seen: Sighting) -> Habit | None:
        """Its row if it is news. A gateway logs in for many."""
        habits = self.judge.habits
        rows = list(islice(habits.of(device, USER), MAX_OF_A_PATTERN))
        key = next((row.key for row in rows if is_among(seen.detail, [row.key])), None)
        if key is None and len(rows) == MAX_OF_A_PATTERN:
            return None
        habit = habits.note(device, USER, key or self.judge.hashed_user(seen), tick)
        return (
            habit if _is_unreported(habit) and sum(row.is_known for row in rows) < VARIED else None
        )

    def _makes_up_ids(self, device: str, sort: Sort) -> bool:
        patterns = set()
        ids = self.judge.habits.of(device, sort) if sort is CLIENT_ID else ()
        for habit in islice(ids, MAX_OF_A_PATTERN):
            if habit.is_known:
                patterns.add(pattern(habit.key))
                if len(patterns) == VARIED:
                    return True
        return False

    def _news(self, tick: int, seen: Sighting, habit: Habit, feature: str, deed: str) -> Finding:
        finding = sighted(NEW_NAME, tick, seen, feature, deed)
        finding.maturity, finding.habits = habit.surprise, [habit.id]
        return finding

    def _wide_subscription(self, tick: int, seen: Sighting, device: str) -> Iterator[Finding]:
        habits = self.judge.habits
        maturity = habits.maturity(SITE, SUBSCRIPTION)
        habit = habits.note(
            device, SUBSCRIPTION, seen.text, tick, name_tags(seen.text), surprise=maturity
        )
        if habit.count > 1:
            if not habit.is_new(tick):
                return
            maturity = Maturity(habit.surprise) if habit.is_known else maturity
        when = " for the first time" if maturity else ""
        heard = "the broker's own" if "$SYS" in seen.text else "all"
        deed = f"subscribed to {quoted(seen.text)}{when}, and so hears {heard} topics"
        finding = sighted(WILDCARD, tick, seen, f"subscription:{seen.text}", deed)
        finding.maturity, finding.habits, finding.footprint = (
            maturity,
            [habit.id],
            {"reserved_topics"},
        )
        yield finding

    def device_facts(self, address: str) -> dict[str, Any]:
        habits, sorts = self.judge.habits, {sort.name: sort for sort in SORTS.values()}
        device = habits.device_of(address)
        learned = sorted(
            (name, each)
            for name, sort in sorts.items()
            for each in names_in_short(habits, device, sort)
        )
        rows = dict.fromkeys(learned, (None, None, True)) | {
            (sort, name): (*times, count_alike(habits, device, sorts[sort], name) > 0)
            for (sort, name), times in self.state.by_client.get(address, {}).items()
        }
        keys = "sort", "name", "first_seen", "last_seen", "learned"
        return {"habits": [dict(zip(keys, key + row, strict=True)) for key, row in rows.items()]}

    def _list(self, seen: Sighting) -> None:
        if not seen.text:
            return
        clients, key = self.state.by_client, (SORTS[seen.kind].name, seen.text)
        put_newest(clients, seen.address, names := clients.get(seen.address, {}), MAX_CLIENTS)
        if key not in names and len(names) >= LISTED_IN_FULL:
            key = key[0], pattern(seen.text)
        if key in names or len(names) < MAX_LISTED:
            names.setdefault(key, [seen.time, seen.time])[1] = seen.time


def _is_unreported(habit: Habit) -> bool:
    return habit.count == 1 or habit.standing == Standing.REFUSED


def _hears_everything(topic_filter: str) -> bool:
    levels = topic_filter.split("/")
    levels = levels[2:] if levels[0] == "$share" else levels
    return levels[-1:] == ["#"] and set(levels) <= {"#", "+", "", "$SYS"}
