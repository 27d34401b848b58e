"""What a better source has shown too, and so must not be counted again.

Sources are matched by client and service, not by connection: they disagree about when a connection
began and how its packets were spread, but whoever sees a client use a service sees all of that use.
Each kind of event is matched apart, since a capture of TLS shows the connections and only the
broker's log shows the logins.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from flowwarden.bounded import drop_oldest
from flowwarden.records import TCP, UDP, Application, Batch, EventKind, address_halves
from flowwarden.sources.batch_changes import with_records
from flowwarden.sources.logs.broker_events import BROKER

MEMORY = 600  # seconds for which a source is trusted to go on showing what it has shown
GAP = 10  # seconds with no record at all, after which a finished source is taken to have stopped
MAX_KEYS, MAX_CLIENTS, RECENT_ROWS = 1 << 19, 1 << 16, 1 << 14
_ACTIVITY, _ROWS = 0, 255  # beside the kinds of event
_INFERRED = (EventKind.ENCRYPTED_SESSION, EventKind.LOGIN_RESULT, EventKind.PUBLISH)
_BROKER_PORTS = (1883, 8883, 8083, 8084, 9001)  # for a log that gives no port, or a container's
_ANYTHING = 0  # the key of every record
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_CLIENT, _SERVER = ["src_high", "src_low"], ["dst_high", "dst_low", "dst_port"]


class Shown:
    """What one source has shown, and in which ticks."""

    def __init__(self) -> None:
        self._parts = [pl.DataFrame(schema={"key": pl.UInt64, "tick": pl.Int64})]

    def add(self, batch: Batch) -> None:
        events = batch.events[~_is_inferred(batch.events)]
        for records in (batch.activity, events, *(part.heads for part in batch.rows)):
            if len(records):
                ticks = np.unique(records["tick"])
                keys = np.concatenate([_keys(records), np.full(len(ticks), _ANYTHING, np.uint64)])
                frame = pl.DataFrame({"key": keys, "tick": np.append(records["tick"], ticks)})
                self._parts.append(frame.unique())

    def forget(self, until: int) -> None:
        """Nothing before this tick will be asked about, so only each key's last showing matters."""
        if len(self._parts) > 16:
            shown = pl.concat(self._parts).filter(pl.col("tick") >= until - MEMORY)
            past = shown.filter(pl.col("tick") < until).group_by("key").max()
            past = past.sort("tick", "key").tail(MAX_KEYS)
            self._parts = [past, shown.filter(pl.col("tick") >= until)]

    def without(self, batch: Batch, ahead: int, may_stop: bool) -> Batch:
        """The batch, less what this source showed up to `ahead` ticks later."""

        def new(records: np.ndarray) -> np.ndarray:
            is_repeat = self._has_shown(records, _keys(records), ahead, may_stop)
            if "kind" in (records.dtype.names or ()):  # Two engines may have different rules.
                is_repeat = is_repeat & (records["kind"] != EventKind.SIGNATURE)
            return records[~is_repeat]

        return with_records(batch, new)

    def without_inferred(self, batch: Batch, ahead: int, may_stop: bool) -> Batch:
        """For a broker's log: a capture, less what it infers of TLS sessions that the log shows."""
        if not (is_inferred := _is_inferred(batch.events)).any():
            return batch
        events = batch.events[is_inferred]
        sorts = np.where(events["kind"] == EventKind.PUBLISH, events["kind"], _ACTIVITY)
        is_inferred[is_inferred] = self._has_shown(events, _keys(events, sorts), ahead, may_stop)
        return replace(batch, events=batch.events[~is_inferred])

    def _has_shown(
        self, records: np.ndarray, keys: np.ndarray, ahead: int, may_stop: bool
    ) -> np.ndarray:
        shown = pl.concat(self._parts).sort("tick")

        def is_within(keys: np.ndarray, before: int, after: int) -> np.ndarray:
            asked = pl.DataFrame({"key": keys, "latest": records["tick"] + after})
            found = asked.join_asof(
                shown,
                left_on="latest",
                right_on="tick",
                by="key",
                tolerance=before + after,
                check_sortedness=False,
            )
            return found["tick"].is_not_null().to_numpy()

        has_shown = is_within(keys, MEMORY, ahead)
        if may_stop:
            return has_shown & is_within(np.full(len(keys), _ANYTHING, np.uint64), GAP, ahead)
        return has_shown


class BrokerAddresses:
    """A broker's log does not name the broker. Another source does, for the same client port."""

    def __init__(self) -> None:
        self._servers: dict[tuple[int, int], tuple[int, ...]] = {}  # by client
        self._seen: list[pl.DataFrame] = []
        self._logged: list[pl.DataFrame] = []

    def note(self, batch: Batch) -> None:
        """From another source."""
        for records in (batch.activity, batch.events):
            if len(tcp := records[records["protocol"] == TCP]):
                self._seen.append(_ends(tcp).unique(maintain_order=True))

    def forget(self) -> None:
        if len(self._seen) > 64:
            self._seen = [pl.concat(self._seen).tail(16 * RECENT_ROWS)]

    def named(self, batch: Batch) -> Batch:
        """The log's batch, with the broker's real address where that is known."""
        logged = pl.concat([*self._logged, _ends(batch.activity), _ends(batch.events)])
        logged = logged.unique([*_CLIENT, "src_port"], keep="last", maintain_order=True)
        self._logged = [logged.tail(RECENT_ROWS)]
        if self._seen:
            same = pl.concat(self._seen).join(logged, [*_CLIENT, "src_port"], suffix="_logged")
            port = pl.col("dst_port")
            same = same.filter((port == pl.col("dst_port_logged")) | port.is_in(_BROKER_PORTS))
            # A client may have used that port for another server too, but most name the broker.
            usual = same.sort(pl.len().over(_SERVER), *_SERVER).unique(
                _CLIENT, keep="last", maintain_order=True
            )
            for high, low, *server in usual.select(*_CLIENT, *_SERVER).iter_rows():
                self._servers.pop((high, low), None)
                self._servers[high, low] = tuple(server)
            drop_oldest(self._servers, MAX_CLIENTS)
        if not self._servers:
            return batch
        return replace(
            batch, activity=self._named(batch.activity), events=self._named(batch.events)
        )

    def _named(self, records: np.ndarray) -> np.ndarray:
        records, (high, low) = records.copy(), address_halves(BROKER)
        unnamed = np.flatnonzero((records["dst_high"] == high) & (records["dst_low"] == low))
        clients = np.column_stack([records[name][unnamed] for name in _CLIENT])
        distinct, indexes = np.unique(clients, axis=0, return_inverse=True)
        latest = (*next(reversed(self._servers.values()))[:2], 0)  # with the port that was logged
        found = [self._servers.get((high, low), latest) for high, low in distinct.tolist()]
        servers = np.array(found, np.uint64).reshape(-1, 3)[indexes.ravel()]
        records["dst_high"][unnamed], records["dst_low"][unnamed] = servers[:, 0], servers[:, 1]
        ports = records["dst_port"][unnamed]
        records["dst_port"][unnamed] = np.where(servers[:, 2], servers[:, 2], ports)
        return records


def _is_inferred(events: np.ndarray) -> np.ndarray:
    """From the sizes of encrypted records."""
    is_inferred: np.ndarray = events["application"] == Application.TLS
    return is_inferred & np.isin(events["kind"], _INFERRED)


def _ends(records: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame({name: records[name] for name in (*_CLIENT, "src_port", *_SERVER)})


def _keys(records: np.ndarray, sort: np.ndarray | int | None = None) -> np.ndarray:
    names = records.dtype.names or ()
    if sort is None:
        sort = records["kind"] if "kind" in names else _ACTIVITY if "marks" in names else _ROWS
    port = records["dst_port"] * np.isin(records["protocol"], (TCP, UDP))
    keys = np.zeros(len(records), np.uint64)
    for part in (*(records[name] for name in (*_CLIENT, *_SERVER[:2])), port, sort):
        keys = (keys ^ np.asarray(part, np.uint64)) * _MULTIPLIER
        keys ^= keys >> np.uint64(29)
    return keys + records["protocol"]
