"""Readings belong to their publisher, where several share a topic.

The sensor `IoT` is then divided by address, as `IoT [10.0.0.5]`, and where several clients share
that too, by client id, as `IoT [10.0.0.5] [client 131]`.
"""

import hashlib
import re
from collections.abc import Iterable

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.protocols.number_formats import wide
from flowwarden.readings.readings import MAX_SENSORS, Record, SensorNames
from flowwarden.records import Batch, EventKind, address_text

_PUBLISHER = re.compile(r" \[(?:client ([^\[\]]*)|[0-9a-f]*[.:][0-9a-f.:]+)\]\Z")
_MAX_ID = 64  # bytes
_SLOTS, _WAYS = 1 << 15, 4
_CONNECTION = np.dtype(
    [("key", "i8"), ("client", "i8"), ("published", "i8"), ("size", "i8"), ("id", "u1", _MAX_ID)]
)
_SHARING = np.dtype(
    [("last", "i8"), ("marked", "i8"), ("changes", "i8"), ("shared", "?")], align=True
)


def undivided(sensor: str) -> str | None:
    """The sensor that this one is a publisher's part of."""
    found = _PUBLISHER.search(sensor)
    return sensor[: found.start()] if found else None


def topic_of(sensor: str) -> str:
    while whole := undivided(sensor):
        sensor = whole
    return sensor.partition("#")[0]


class Publishers:
    def __init__(self, names: SensorNames, learning: bool) -> None:
        """While `learning`, it notices which sensors are shared and adds their parts to `names`."""
        self._names, self._learning = names, learning
        self._connections = np.zeros(_SLOTS, _CONNECTION)
        self._parts: dict[tuple[int, int], int] = {}  # by the whole sensor and the publisher
        self._sharing = np.zeros((2, MAX_SENSORS), _SHARING)  # among addresses; among client ids
        self._clients: set[str] = set()  # that have a part
        for name in names.names:
            found, whole = _PUBLISHER.search(name), undivided(name)
            if found and whole in names.numbers:
                self._sharing[int(found[1] is not None), names.numbers[whole]]["shared"] = True
                self._clients |= {found[1]} - {None}
        self.is_needed = learning or bool(self._sharing["shared"].any())

    def parts(self, batch: Batch, sensors: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """(3, readings): each one's sensor, its address's part and its client's part, or -1.

        `indices` has each reading's index among the batch's events.
        """
        senders = np.zeros((3, len(batch.events)), np.int64)
        _identify(batch.events, batch.text, self._connections, senders)
        parts = np.full((3, len(sensors)), -1, np.int32)
        parts[0] = whole = sensors
        for level in (0, 1):
            who = senders[level, indices]
            shared = np.flatnonzero(
                _are_shared_among(whole, who, self._sharing[level], self._learning)
            )
            if not len(shared):
                continue
            _, first, inverse = np.unique(
                who[shared] + whole[shared], return_index=True, return_inverse=True
            )
            numbers = np.empty(len(first), np.int32)
            for distinct in np.argsort(first).tolist():
                reading = shared[first[distinct]]
                key, index = (int(whole[reading]), int(who[reading])), indices[reading]
                if key not in self._parts:
                    self._add(
                        key,
                        self._client(senders[2, index], key[1])
                        if level
                        else _address(batch, index),
                    )
                numbers[distinct] = self._parts[key]
            parts[level + 1, shared] = numbers[inverse]
            whole = np.where(parts[level + 1] >= 0, parts[level + 1], whole)
        return parts

    def connections(self) -> list[tuple[int, str]]:
        """A connection names its client only once, and may outlast a run or a model."""
        used = self._connections[self._connections["published"] > 0]
        named = ((int(each["key"]), _spelled(each)) for each in used)
        return sorted(each for each in named if each[1] in self._clients)

    def resume(self, connections: Iterable[tuple[int, str]]) -> None:
        for key, client in connections:
            _resume(self._connections, key, np.frombuffer(client.encode(), np.uint8).copy())

    def _client(self, slot: int, client: int) -> str | None:
        connection = self._connections[slot]
        if connection["client"] != client:  # The slot was taken again later in the batch.
            return None
        return f"client {_spelled(connection)}"

    def _add(self, key: tuple[int, int], publisher: str | None) -> None:
        if len(self._parts) >= 4 * MAX_SENSORS:
            self._parts.clear()
        name = f"{self._names.names[key[0]]} [{publisher}]"
        # Client ids may be new each time, and must not take the room of later sensors.
        if publisher and self._learning and len(self._names.names) < MAX_SENSORS // 2:
            self._names.add(name)
            self._clients.add(publisher.removeprefix("client "))
        self._parts[key] = self._names.numbers.get(name, -1)


def _address(batch: Batch, index: int) -> str:
    return address_text(*batch.events[["src_high", "src_low"]][index].tolist())


def _spelled(connection: Record) -> str:
    """A long id with a digit may be an access token, so only a digest of it is shown or saved."""
    client = connection["id"][: connection["size"]].tobytes()
    if len(client) >= 16 and re.search(rb"\d", client):
        return "*" + hashlib.sha256(client).hexdigest()[:8]
    return re.sub(r"[][]", "_", client.decode(errors="replace"))


def _are_shared_among(
    sensors: np.ndarray, who: np.ndarray, sharing: np.ndarray, learning: bool
) -> np.ndarray:
    out = np.zeros(len(sensors), bool)
    _find_shared(sensors, who, sharing, learning, out)
    return out


@entry
def _find_shared(
    sensors: np.ndarray, who: np.ndarray, sharing: np.ndarray, learning: bool, out: np.ndarray
) -> None:
    """A sensor is shared once a publisher returns after another, as in Brent's search for a cycle.

    So a device whose address or client id merely changes stays one sensor.
    """
    for i in range(len(sensors)):
        state = sharing[sensors[i]]
        if learning and who[i] and who[i] != state.last:
            state.shared |= who[i] == state.marked
            state.last, state.changes = who[i], state.changes + 1
            if state.changes & (state.changes - 1) == 0:
                state.marked = who[i]
        out[i] = state.shared and who[i] != 0


@entry
def _identify(
    events: np.ndarray, text: np.ndarray, connections: np.ndarray, out: np.ndarray
) -> None:
    """For each PUBLISH: hashes of its address and client id, or 0; and its connection's slot."""
    for i in range(len(events)):
        event = events[i]
        is_connect = event.kind == EventKind.CONNECT.value
        is_sent = event.from_client and (is_connect or event.kind == EventKind.PUBLISH.value)
        if not is_sent or not (event.src_high or event.src_low):
            continue
        address = mix(mix(0, event.src_high), event.src_low)
        key = mix(address, event.src_port)
        slot = _slot_of(connections, key)
        if is_connect:
            start = wide(event.text_start)
            _connect(connections[slot], key, text[start : start + event.text_size])
            continue
        out[0, i] = address
        if connections[slot].key == key:
            connections[slot].published = event.tick
            out[1, i], out[2, i] = connections[slot].client, slot


@entry
def _resume(connections: np.ndarray, key: int, client: np.ndarray) -> None:
    connection = connections[_slot_of(connections, key)]
    _connect(connection, key, client)
    connection.published = 1


@kernel
def _slot_of(connections: np.ndarray, key: int) -> int:
    """Its own, or else the one that published longest ago: a flood of logins evicts only itself."""
    oldest = first = key & (_SLOTS - _WAYS)
    for slot in range(first, first + _WAYS):
        if connections[slot].key == key:
            return slot
        if _worth(connections[slot]) < _worth(connections[oldest]):
            oldest = slot
    return oldest


@kernel
def _worth(connection: Record) -> int:
    return 2 * connection.published + (connection.key != 0)


@kernel
def _connect(connection: Record, key: int, client: np.ndarray) -> None:
    connection.key, connection.client, connection.published = key, 0, 0
    connection.size = min(len(client), _MAX_ID)
    for at in range(connection.size):
        connection.id[at] = client[at]
        connection.client = mix(connection.client + 1, client[at])
