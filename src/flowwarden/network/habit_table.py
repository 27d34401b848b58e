"""The habit table: what each device has been seen to do, and how surprising something new is.

A row is a device, a sort and a key. A detection notes what it observes, and the table does the
remembering, maturing, forgetting and saving for all of them. There is no learning phase: each
sort of each device matures by itself.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from enum import IntEnum
from itertools import chain
from operator import attrgetter
from sys import intern
from typing import NamedTuple, Self

from msgspec import Struct, field

from flowwarden.incidents.evidence_table import Maturity
from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS
from flowwarden.packing import Bounded, Packed, from_json_array, json_array
from flowwarden.records import Sight
from flowwarden.text import DAY_SECONDS

SITE = ""  # in place of a device: the whole site
STEADY_AFTER, ESTABLISHED_AFTER = 240, DAY_SECONDS  # seconds for which a device was heard
LONGEST_PAUSE = 2 * 3600  # A longer one is an absence, and does not count as time heard.
TRIAL = 7 * DAY_SECONDS
FORGOTTEN_AFTER = 42 * DAY_SECONDS  # of a device's own time
# A key that was used for under this share of its device's time only passed by. A sort with more
# than a few such keys, and a few more for each day, is young however old it is.
PASSING_SHARE, FEW_PASSING, FEW_PASSING_A_DAY = 1 / 8, 6, 3
BROWSING = 40  # passing peers
FEW_ROWS = 16  # of one device and sort, which are searched without an index
MAX_HABITS, MAX_KEYS, MAX_TAGS = 200_000, 4096, 40  # in all; of one device and sort; of one row


class Sort(NamedTuple):
    name: str
    needs: Sight | None = None  # Its keys cannot mature while the source does not show them.
    is_refreshed: bool = True  # A key is noted again while it is in use, not only when it begins.
    can_fall: bool = True  # New keys lower its maturity. Who may command must not depend on that.


PEER, CALLER = Sort("peer", Sight.PORTS), Sort("caller", Sight.PORTS)
OPERATION = Sort("operation", Sight.OPERATIONS, can_fall=False)
OBJECT = Sort("object", Sight.OPERATIONS, can_fall=False)
CLIENT_ID, USER, TOPIC, SUBSCRIPTION = (
    Sort(name, Sight.MQTT, is_refreshed=False)
    for name in ("client_id", "user", "topic", "subscription")
)
MAC = Sort("mac", Sight.ARP, is_refreshed=False)
ACCEPTED = Sort("accepted")  # evidence that went on all through the input of `learn`
SORTS = (PEER, CALLER, OPERATION, OBJECT, CLIENT_ID, USER, TOPIC, SUBSCRIPTION, MAC)


class Standing(IntEnum):
    VOUCHED = 0  # It was in the input of `learn`.
    LEARNED = 1
    UNLEARNED = 2  # The judge learns nothing.
    WITHHELD = 3  # Its source was under suspicion. It may be learned afterwards.
    REFUSED = 4  # It was reported at `medium` or above, or excused, and is never learned.


_VOUCHED, _LEARNED, _UNLEARNED, _WITHHELD, _REFUSED = Standing  # quicker to look up
HabitKey = tuple[str, str, str]  # a device, the name of a sort, and a key


class Habit(Struct, array_like=True, eq=False, gc=False):
    """Its fields are saved in this order, so a new one goes last and has a default."""

    device: str
    sort: str
    key: str
    source: str  # who caused it: the device, or a caller of it
    first: Bounded  # ticks
    last: Bounded
    since: Bounded = 0  # the same two moments, in seconds of its device's time
    until: Bounded = 0
    count: Bounded = 1  # of the times that it was noted
    interval: float = 0  # the usual seconds between contacts; 0 if it has none
    standing: int = Standing.LEARNED
    surprise: int = Maturity.YOUNG  # the maturity that it met when it came
    tags: tuple[str, ...] = ()  # what else it can be found by
    traits: dict[str, float | int] = field(default_factory=dict)  # for its detection
    shapes: Sequence[list[float]] = ()  # replaced, never changed, so that copies can share them

    @property
    def id(self) -> HabitKey:
        return self.device, self.sort, self.key

    @property
    def is_known(self) -> bool:
        return self.standing <= _LEARNED

    def is_new(self, tick: int) -> bool:
        """Whether it is no part of the routine yet, and so vouches for nothing else."""
        if self.standing == _LEARNED:
            return self.surprise != 0 and tick - self.first < TRIAL
        return self.standing > _LEARNED

    def is_on_trial(self, tick: int) -> bool:
        """New, or too brief to tell from an intruder who came while everything was new."""
        is_brief = self.standing == Standing.LEARNED and self.last - self.first < STEADY_AFTER / 2
        return self.is_new(tick) or (is_brief and tick - self.first < TRIAL)


class Clock(Struct, array_like=True, gc=False):
    """The time for which something has been heard."""

    last: Bounded  # the tick
    heard: Bounded = 0  # seconds
    learned: Bounded = 0  # those of them in which the judge was learning
    is_vouched: bool = False

    def advance(self, tick: int, is_learning: bool) -> None:
        if 0 < tick - self.last <= LONGEST_PAUSE:
            self.heard += tick - self.last
            self.learned += (tick - self.last) * is_learning
        if not 0 < self.last - tick <= STEADY_AFTER:  # Detections take their ticks a little late.
            self.last = tick


class HabitTable:
    def __init__(self) -> None:
        self.is_learning = False
        self.is_vouching = False  # The user calls this traffic normal, so nothing in it surprises.
        self.caution = 1.0  # from the budget of false alerts
        self.ids: dict[str, str] = {}  # the device at each address, where it came from another
        self.suspects: dict[str, int] = {}  # by device, the tick until which it teaches nothing
        self.clocks: dict[str, Clock] = {}
        # By sort: the site's learned time when it was first watched for, and whether `learn` was.
        self.watched: dict[str, tuple[int, bool]] = {}
        self.dropped = 0  # keys that found no room
        self._rows: dict[str, dict[str, dict[str, Habit]]] = {}  # by device, sort and key
        self._of_callers: dict[str, set[Habit]] = {}  # by source, where that is not the device
        self._tagged: dict[tuple[str, str], dict[str, list[Habit]]] = {}  # known ones; by sort, tag
        # An index takes as much memory as its rows, so it has only what has been searched: whole
        # sorts, and a sort of a device that has too many rows to look through.
        self._indexed: set[str | tuple[str, str]] = set()
        self._count = self._thinned = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Habit]:
        groups = (rows.values() for sorts in self._rows.values() for rows in sorts.values())
        return chain.from_iterable(groups)

    def device_of(self, address: str) -> str:
        """A device's id is the address at which it was first heard."""
        return self.ids.get(address, address)

    def get(self, device: str, sort: Sort, key: str) -> Habit | None:
        return self._rows.get(device, _NO_SORTS).get(sort.name, _NO_ROWS).get(key)

    def of(self, device: str, sort: Sort) -> Iterable[Habit]:
        """Whatever their standing, oldest first."""
        return self._of(device, sort.name).values()

    def all_of(self, sort: Sort) -> Iterator[Habit]:
        """The same for all devices."""
        return chain.from_iterable(self.of(device, sort) for device in self._rows)

    def keys(self, device: str, sort: Sort) -> list[str]:
        return sorted(habit.key for habit in self.of(device, sort) if habit.is_known)

    def tagged(self, device: str, sort: Sort, tag: str) -> Sequence[Habit]:
        """The device's known habits that have this tag, oldest first."""
        name = sort.name
        if name not in self._indexed and (name, device) not in self._indexed:
            rows = self._of(device, name).values()
            if len(rows) <= FEW_ROWS:
                return [each for each in rows if tag in each.tags and each.standing <= _LEARNED]
            self._indexed.add((name, device))
            for habit in rows:
                self._index(habit, habit.tags)
        holders = self._tagged.get((name, tag))
        return holders.get(device, ()) if holders else ()

    def holders(self, sort: Sort, tag: str) -> dict[str, list[Habit]]:
        """The same for all devices that have any."""
        if sort.name not in self._indexed:
            # Anew, so that their order does not depend on which devices were searched before.
            self._tagged = {key: each for key, each in self._tagged.items() if key[0] != sort.name}
            self._indexed.add(sort.name)
            for habit in self.all_of(sort):
                self._index(habit, habit.tags)
        return self._tagged.get((sort.name, tag), {})

    def set_budget(self, false_alerts_per_day: float) -> None:
        """A smaller budget makes habits mature later, and fall sooner."""
        self.caution = min(
            max(
                (DEFAULT_FALSE_ALERTS / (false_alerts_per_day or DEFAULT_FALSE_ALERTS)) ** 0.2, 0.5
            ),
            4,
        )

    def watch_for(self, sorts: Iterable[Sort]) -> None:
        """From now on the absence of these sorts' keys means something."""
        site = self.clocks.get(SITE)
        for sort in sorts if self.is_learning else ():
            self.watched.setdefault(sort.name, (site.learned if site else 0, self.is_vouching))

    def hear(self, name: str, tick: int) -> Clock:
        """Count the time since the device, or whatever else has this name, was last heard."""
        if (clock := self.clocks.get(name)) is None:
            clock = Clock(tick, is_vouched=self.is_vouching and name == SITE)
            if len(self.clocks) < MAX_HABITS:
                self.clocks[name] = clock
        elif tick != clock.last:
            clock.advance(tick, self.is_learning)
        return clock

    def maturity(self, device: str, sort: Sort) -> Maturity:
        clock, site = self.clocks.get(device), self.clocks.get(SITE)
        if self.is_vouching or not (clock and site) or sort.name not in self.watched:
            return Maturity.YOUNG
        began, was_vouched = self.watched[sort.name]
        seconds = min(clock.learned, site.learned - began) / self.caution
        is_established = seconds >= ESTABLISHED_AFTER or (clock.is_vouched and was_vouched)
        is_young = not (is_established or seconds >= STEADY_AFTER)
        if is_young or (sort.can_fall and self._has_fallen(device, sort, clock)):
            return Maturity.YOUNG
        return Maturity.ESTABLISHED if is_established else Maturity.STEADY

    def surprise_of(self, habit: Habit, sort: Sort, tick: int) -> Maturity:
        """The maturity that a row is still new against. YOUNG if it is part of the routine."""
        if not habit.is_new(tick):
            return Maturity.YOUNG
        now = self.maturity(habit.device, sort)
        if habit.standing == Standing.REFUSED:
            return Maturity(max(now, habit.surprise))
        # If the maturity has fallen, this was the start of a run of new keys.
        habit.surprise = min(now, habit.surprise)
        return Maturity(habit.surprise)

    def _has_fallen(self, device: str, sort: Sort, clock: Clock) -> bool:
        """The share of keys that came and went estimates the chance of a new one (Good, 1953)."""
        days = min(clock.heard, TRIAL) / DAY_SECONDS
        few = (FEW_PASSING + FEW_PASSING_A_DAY * days) / self.caution
        return self.has_passing_keys(device, sort, more_than=few)

    def is_a_persons(self, address: str) -> bool:
        """It browses. How much it sends, and when it sleeps, depend on who sits at it."""
        return self.has_passing_keys(self.device_of(address), PEER, more_than=BROWSING)

    def has_passing_keys(self, device: str, sort: Sort, more_than: float) -> bool:
        rows = self._of(device, sort.name)
        if len(rows) <= more_than:
            return False
        heard = self.clocks[device].heard if device in self.clocks else 0
        since, brief, count = heard - TRIAL, PASSING_SHARE * heard, 0
        for habit in reversed(rows.values()):
            is_passing = habit.until - habit.since <= brief if sort.is_refreshed else habit.surprise
            if is_passing and habit.standing <= _UNLEARNED and habit.until >= since:
                count += 1
                if count > more_than:
                    return True
        return False

    def note(
        self,
        device: str,
        sort: Sort,
        key: str,
        tick: int,
        tags: Iterable[str] = (),
        *,
        surprise: Maturity | None = None,
        source: str = "",
    ) -> Habit:
        """One contact. The row's `count` is 1 if the key is new.

        `surprise` is for a key that is judged against another maturity than that of its own sort.
        """
        if sort.needs is None:
            self.watch_for([sort])
        self.hear(SITE, tick)
        now, source = self.hear(device, tick).heard, source or device
        habit = self.get(device, sort, key)
        if (
            habit
            and _LEARNED < habit.standing < _REFUSED
            and self._standing_of(source, tick) < habit.standing
        ):
            self._remove(habit)  # It could not be learned when it came, and now it can.
            habit = None
        if habit is None:
            met = self.maturity(device, sort) if surprise is None else surprise
            habit = Habit(device, sort.name, key, source, tick, tick, now, now)
            habit.standing = self._standing_of(source, tick)
            habit.surprise, habit.tags = met, tuple(tags)
            self.add(habit)
            return habit
        habit.count, habit.until = habit.count + 1, now
        if tick > habit.last:
            habit.last = tick
        return habit

    def _standing_of(self, source: str, tick: int) -> Standing:
        if tick <= self.suspects.get(source, -1):
            return _WITHHELD
        return _VOUCHED if self.is_vouching else _LEARNED if self.is_learning else _UNLEARNED

    def may_change(self, habit: Habit, tick: int) -> bool:
        """Whether what a detection has just measured may be added to the row."""
        return habit.standing > _LEARNED or self._standing_of(habit.source, tick) <= _LEARNED

    def add(self, habit: Habit) -> None:
        """A key that finds no room is judged as new each time, and never takes a known one's."""
        if self._count >= MAX_HABITS and abs(habit.last - self._thinned) > STEADY_AFTER:
            self._drop_one_offs(habit.last)
        if len(self._of(habit.device, habit.sort)) >= MAX_KEYS or self._count >= MAX_HABITS:
            self.dropped += 1
            return
        self._insert(habit)
        self._index(habit, habit.tags)

    def _insert(self, habit: Habit) -> None:
        self._rows.setdefault(habit.device, {}).setdefault(habit.sort, {})[habit.key] = habit
        self._count += 1
        if habit.source != habit.device:
            self._of_callers.setdefault(habit.source, set()).add(habit)

    def _drop_one_offs(self, tick: int) -> None:
        """Forged addresses come once, and must not keep real devices out."""
        once = {
            name for name, clock in self.clocks.items() if not (clock.heard or clock.is_vouched)
        }
        self.drop(lambda habit: habit.device in once or habit.device not in self.clocks)
        self.clocks = {name: clock for name, clock in self.clocks.items() if name not in once}
        self._thinned = tick

    def tag(self, habit: Habit, tags: Iterable[str]) -> None:
        if new := [tag for tag in tags if tag not in habit.tags][: MAX_TAGS - len(habit.tags)]:
            habit.tags += tuple(new)
            if self._of(habit.device, habit.sort).get(habit.key) is habit:
                self._index(habit, new)

    def refuse(self, keys: Iterable[HabitKey]) -> None:
        for device, sort, key in keys:
            habit = self._of(device, sort).get(key)
            if habit and (habit.standing != Standing.VOUCHED or self.is_vouching):
                self._demote(habit, Standing.REFUSED)

    def withdraw(self, source: str, tick: int, until: int) -> None:
        """Unlearn what a source has on trial, and learn nothing from it for a while."""
        was_suspect = tick <= self.suspects.get(source, -1)
        if source in self.suspects or len(self.suspects) < MAX_HABITS:
            self.suspects[source] = max(until, self.suspects.get(source, until))
        if was_suspect:
            return
        own = [habit for rows in self._rows.get(source, {}).values() for habit in rows.values()]
        own += self._of_callers.get(source, ())
        for habit in own:
            if (
                habit.source == source
                and habit.standing < Standing.WITHHELD
                and habit.is_on_trial(tick)
            ):
                self._demote(habit, Standing.WITHHELD)

    def forget(self, tick: int) -> None:
        """What was never learned, what only passed by long ago, and visitors that have left."""

        def has_left(name: str) -> bool:
            clock = self.clocks.get(name, Clock(0))
            return not clock.is_vouched and tick - clock.last > max(10 * clock.heard, TRIAL)

        def is_stale(habit: Habit) -> bool:
            if not habit.is_known:
                is_refused = habit.standing == Standing.REFUSED
                return tick - habit.last > (FORGOTTEN_AFTER if is_refused else TRIAL)
            idle = self.clocks[habit.device].heard - habit.until
            is_passing = habit.sort in (PEER.name, CALLER.name) and habit.count == 1
            return habit.standing == Standing.LEARNED and is_passing and idle > FORGOTTEN_AFTER

        self.drop(lambda habit: has_left(habit.device) or is_stale(habit))
        self.clocks = {
            name: clock for name, clock in self.clocks.items() if name == SITE or not has_left(name)
        }
        self.suspects = {name: until for name, until in self.suspects.items() if until >= tick}

    def drop(self, is_unwanted: Callable[[Habit], bool]) -> None:
        for habit in list(filter(is_unwanted, self)):
            self._remove(habit)

    def _of(self, device: str, sort: str) -> dict[str, Habit]:
        return self._rows.get(device, _NO_SORTS).get(sort, _NO_ROWS)

    def _is_indexed(self, habit: Habit) -> bool:
        is_searched = habit.sort in self._indexed or (habit.sort, habit.device) in self._indexed
        return is_searched and habit.standing <= _LEARNED

    def _index(self, habit: Habit, tags: Iterable[str]) -> None:
        for tag in tags if tags and self._is_indexed(habit) else ():
            rows = self._tagged.setdefault((habit.sort, tag), {}).setdefault(habit.device, [])
            rows.append(habit)
            if len(rows) > 1 and habit.first < rows[-2].first:  # It has been tagged later.
                rows.sort(key=attrgetter("first"))

    def _demote(self, habit: Habit, standing: Standing) -> None:
        if self._is_indexed(habit):
            for tag in habit.tags:
                holders = self._tagged[habit.sort, tag]
                holders[habit.device].remove(habit)
                if not holders[habit.device]:
                    del holders[habit.device]
                if not holders:
                    del self._tagged[habit.sort, tag]
        habit.standing = standing

    def _remove(self, habit: Habit) -> None:
        self._demote(habit, Standing.WITHHELD)
        sorts = self._rows[habit.device]
        del sorts[habit.sort][habit.key]
        if not sorts[habit.sort]:
            self._indexed.discard((habit.sort, habit.device))
        if not any(sorts.values()):
            del self._rows[habit.device]
        if callees := self._of_callers.get(habit.source):
            callees.discard(habit)
            if not callees:
                del self._of_callers[habit.source]
        self._count -= 1

    def copy(self) -> Self:
        table = type(self)()
        for habit in map(copy, self):
            habit.traits = habit.traits.copy()
            table._insert(habit)
        table.clocks = {name: copy(clock) for name, clock in self.clocks.items()}
        table.watched, table.ids = dict(self.watched), dict(self.ids)
        table.suspects = dict(self.suspects)
        return table

    def pack(self) -> Packed:
        return Packed(
            {"watched": dict(self.watched), "ids": dict(self.ids), "suspects": dict(self.suspects)},
            {"rows.json": json_array(list(self)), "clocks.json": json_array(self.clocks)},
        )

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        """Raises ValueError, LookupError or TypeError unless `pack` made it."""
        table, facts = cls(), packed.facts
        for habit in from_json_array(packed.arrays["rows.json"], list[Habit]):
            # Most of these texts recur, and would take a third of the table's memory.
            habit.device, habit.source = intern(habit.device), intern(habit.source)
            habit.sort, habit.tags = intern(habit.sort), tuple(map(intern, habit.tags))
            if habit.key not in table._of(habit.device, habit.sort):  # Masking may join two.
                table._insert(habit)
        table.clocks = from_json_array(packed.arrays["clocks.json"], dict[str, Clock])
        table.watched = {name: (int(at), bool(by)) for name, (at, by) in facts["watched"].items()}
        table.ids = {address: str(device) for address, device in facts["ids"].items()}
        table.suspects = {device: int(until) for device, until in facts["suspects"].items()}
        return table


_NO_ROWS: dict[str, Habit] = {}
_NO_SORTS: dict[str, dict[str, Habit]] = {}
