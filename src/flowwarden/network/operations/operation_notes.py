"""Requests as habits: an operation is a server and a code, and an object is what it is about."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from heapq import nsmallest
from itertools import islice
from sys import intern
from typing import Any, NamedTuple

from flowwarden.incidents.evidence_table import HOLD, Maturity
from flowwarden.network.habit_table import OBJECT, OPERATION, SITE, Habit, HabitTable, Standing
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.protocols.vocabulary import VARIANT, Operation
from flowwarden.records import Application, Effect

MAX_OBJECTS = 256  # for one client, server and code; with more, any object is usual
MANY = "many objects"
FEWEST_POLLS = 3  # times that one request has been noted, before its server counts as polled
SWEEP_SECONDS = 300
MAX_DESCRIBED = 200
_COMMANDS = Effect.WRITE, Effect.CONTROL, Effect.PROGRAM
# A model of format 2 has `*` for such a part of a CoAP path.
_STARRED = re.compile(r"(?<=/)(?:(?=[^/]*\d)[^/]{16,}|[^/]{20,})")


class RequestKey(NamedTuple):
    client: str  # devices
    server: str
    application: int
    code: int
    object: str

    @classmethod
    def of(cls, habit: Habit) -> "RequestKey":
        """From a row of objects."""
        server, application, code, name = habit.key.split(" ", 3)
        return cls(habit.device, server, int(application), int(code), name)

    @property
    def operation(self) -> Operation:
        return operation_of(self.application, self.code)

    @property
    def key(self) -> str:
        return f"{self.server} {self.application} {self.code}"

    @property
    def object_key(self) -> str:
        return f"{self.server} {self.application} {self.code} {self.object}"

    @property
    def tags(self) -> tuple[str, ...]:
        return _tags_of(self.server, self.application, self.code)

    @property
    def feature(self) -> str:
        """What a label excuses: one kind of request to one server."""
        protocol = vocabulary_of(self.application).name
        return f"operation:{protocol} {self.operation.name} on {self.server}"

    @property
    def object_feature(self) -> str:
        return f"{self.feature}, {self.object}"

    def row(self) -> dict[str, Any]:
        return {**_named(self.application, self.code), "object": self.object}


@lru_cache(maxsize=1 << 12)
def operation_of(application: int, code: int) -> Operation:
    return vocabulary_of(application).operation(code)


@lru_cache(maxsize=1 << 12)
def _tags_of(server: str, application: int, code: int) -> tuple[str, ...]:
    tags = [f"to {server} {application}", f"for {application} {code}", f"in {application}"]
    tags += [f"like {server} {application} {code % VARIANT}", f"of {server}", "any"]
    tags += ["commands"] if operation_of(application, code).effect in _COMMANDS else []
    return tuple(map(intern, tags))


@lru_cache(maxsize=1 << 12)
def _named(application: int, code: int) -> dict[str, str]:
    words = vocabulary_of(application)
    operation = words.operation(code)
    effect = Effect(operation.effect).name.lower()
    return {"protocol": words.name, "operation": operation.name, "effect": effect}


def as_kept(habits: HabitTable, request: RequestKey) -> RequestKey:
    """With MANY in place of an object for which there is no more room."""
    kind = habits.get(request.client, OPERATION, request.key)
    is_full = kind and kind.traits.get("objects", 0) >= MAX_OBJECTS
    if is_full and not habits.get(request.client, OBJECT, request.object_key):
        return RequestKey(*request[:4], MANY)
    return request


def note_request(
    habits: HabitTable, request: RequestKey, tick: int, maturity: Maturity
) -> tuple[Habit, Habit]:
    """The rows of its operation and of its object."""
    client, key = request.client, request.key
    kind = habits.note(client, OPERATION, key, tick, request.tags, surprise=maturity)
    target = habits.note(client, OBJECT, f"{key} {request.object}", tick, surprise=maturity)
    if target.count == 1:
        kind.traits["objects"] = kind.traits.get("objects", 0) + 1
    if not kind.is_new(tick):
        habits.hear(polling_clock(request.server), tick)
    return kind, target


def polling_clock(server: str) -> str:
    """The name of the clock that runs while a server's usual clients ask it."""
    return f"{server} polled"


def polling_maturity(habits: HabitTable, device: str) -> Maturity:
    """How well it is known who commands this device. No new key ever lowers that."""
    if not _is_polled(habits, device):
        return Maturity.YOUNG
    own = habits.maturity(polling_clock(device), OPERATION)
    site = habits.maturity(SITE, OPERATION)
    return site if site == Maturity.ESTABLISHED else own


def _is_polled(habits: HabitTable, device: str) -> bool:
    for rows in habits.holders(OPERATION, f"of {device}").values():
        for habit in rows:
            if habit.count >= FEWEST_POLLS or habit.standing == Standing.VOUCHED:
                return True
    return False


@dataclass(slots=True)
class UsualRequests:
    """What the habit table says of requests. Only what is part of the routine vouches for more."""

    habits: HabitTable
    tick: int
    is_loose: bool  # The model is from another sort of source, which names requests less exactly.

    def _has(self, client: str, tag: str) -> bool:
        rows = self.habits.tagged(client, OPERATION, tag)
        return bool(rows) and any(not each.is_new(self.tick) for each in rows)

    def _count(self, tag: str, most: int) -> int:
        clients = (
            client for client in self.habits.holders(OPERATION, tag) if self._has(client, tag)
        )
        return len(list(islice(clients, most)))

    def habit(self, request: RequestKey) -> Habit | None:
        """The client's known row for asking this of the server, about any object."""
        habit = self.habits.get(request.client, OPERATION, request.key)
        if habit and habit.is_known:
            return habit
        if not self.is_loose or request.code >= VARIANT:
            return None
        return next(
            iter(self.habits.tagged(request.client, OPERATION, f"like {request.key}")), None
        )

    def has_object(self, request: RequestKey) -> bool:
        habit = self.habits.get(request.client, OBJECT, request.object_key)
        if not (habit and habit.is_known) and request.application == Application.COAP:
            starred = request._replace(object=_STARRED.sub("*", request.object))
            habit = self.habits.get(request.client, OBJECT, starred.object_key)
        return self.is_loose or bool(habit and habit.is_known)

    def has_usual_object(self, request: RequestKey) -> bool:
        """Not one that came with the very sweep that is being counted."""
        habit = self.habits.get(request.client, OBJECT, request.object_key)
        if habit and habit.is_known:
            return not habit.is_new(self.tick) or self.tick - habit.first > SWEEP_SECONDS
        return self.is_loose and self.habit(request) is not None

    def had_object(self, request: RequestKey, before: int) -> bool:
        habit = self.habits.get(request.client, OBJECT, request.object_key)
        if habit and habit.is_known and habit.first < before:
            return True
        kind = self.habit(request) if self.is_loose else None
        return kind is not None and kind.standing == Standing.VOUCHED

    def is_pair(self, request: RequestKey) -> bool:
        return self._has(request.client, f"to {request.server} {request.application}")

    def is_proven_pair(self, request: RequestKey) -> bool:
        """Not by one brief visit while everything was new."""
        rows = self.habits.tagged(
            request.client, OPERATION, f"to {request.server} {request.application}"
        )
        return not all(each.is_on_trial(self.tick) for each in rows)

    def was_asked_earlier(self, request: RequestKey) -> bool:
        """Before what is now reported, whether or not it was learned."""
        habit = self.habits.get(request.client, OPERATION, request.key)
        return habit is not None and self.tick - habit.first > HOLD

    def is_sent_elsewhere(self, request: RequestKey) -> bool:
        return self._has(request.client, f"for {request.application} {request.code}")

    def is_client(self, device: str, application: int) -> bool:
        return self._has(device, f"in {application}")

    def is_server(self, device: str, application: int) -> bool:
        return self._count(f"to {device} {application}", 1) > 0

    def has_device(self, device: str) -> bool:
        return self._has(device, "any") or self._count(f"of {device}", 1) > 0

    def has_only_read(self, client: str) -> bool:
        return not self._has(client, "commands")

    def has_clients(self, request: RequestKey, count: int) -> bool:
        """Whether so many clients ask this of the server."""
        like = f"like {request.server} {request.application} {request.code % VARIANT}"
        clients = self.habits.holders(OPERATION, like)
        if len(clients) < count:
            return False
        rows = (self.habits.get(client, OPERATION, request.key) for client in clients)
        usual = (habit for habit in rows if habit and not habit.is_new(self.tick))
        return len(list(islice(usual, count))) == count


def known_requests(habits: HabitTable) -> Iterator[RequestKey]:
    return (RequestKey.of(each) for each in habits.all_of(OBJECT) if each.is_known)


def routine_requests(habits: HabitTable) -> Iterator[RequestKey]:
    """The known ones, less those that came as a surprise and are still on trial."""
    tick = habits.clocks[SITE].last if SITE in habits.clocks else 0
    rows = (each for each in habits.all_of(OBJECT) if not each.is_new(tick))
    return map(RequestKey.of, rows)


def described(habits: HabitTable) -> dict[str, object]:
    """For `inspect`. What changes something comes first."""
    requests = list(known_requests(habits))
    kinds = {request[2:4]: request for request in requests}
    commands = {kind for kind, request in kinds.items() if request.operation.effect in _COMMANDS}
    first = nsmallest(MAX_DESCRIBED, requests, key=lambda r: (r[2:4] not in commands, r))
    rows = [{"client": r.client, "server": r.server} | r.row() for r in first]
    return {"operations": len(requests), "each operation": rows} if rows else {}
