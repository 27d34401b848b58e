"""Records to connections: both directions and every part, with each mark given once."""

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packing import Packed
from flowwarden.records import (
    ANSWERED,
    CLOSED,
    ICMP,
    ICMPV6,
    LOGIN_PORTS,
    REFUSED,
    TCP,
    Service,
)
from flowwarden.sources.timeline.flow_record import (
    ACK,
    ALONE,
    FIN,
    GIVEN,
    ICMP_ERROR,
    IN_PARTS,
    NEVER,
    RECORD,
    REPLY,
    RST,
    SYN,
)
from flowwarden.sources.timeline.record_marks import mark, plan_close
from flowwarden.text import SECOND

WAYS = 12  # slots that a connection may have in the table
FIRST_CONNECTIONS, MAX_CONNECTIONS = WAYS << 8, WAYS << 16
_LOGIN = Service.LOGIN.value

CONNECTION = np.dtype(
    [
        ("key", "i8"),  # a hash of both ends, in either order; 0 in an empty slot
        ("client", "i8"),  # a hash of that end
        ("serial", "i8"),
        ("began", "i8"),
        ("last", "i8"),
        ("expires", "i8"),
        ("closes", "i8"),
        ("latest", "i8"),  # the serial of its latest record
        ("marks", "u1"),  # CLOSED: a FIN or a reset has been seen
    ],
    align=True,
)


class Linker:
    """Takes records in order of start. A full table forgets what would expire first."""

    def __init__(self, resolution: int) -> None:
        self.slack = (resolution - 1) * SECOND
        self.table = np.zeros(FIRST_CONNECTIONS, CONNECTION)
        self.serial = 0
        self.forgotten = 0

    def link(self, given: np.ndarray) -> np.ndarray:
        records = np.zeros(len(given), RECORD)
        _as_bytes(records)[:, : GIVEN.itemsize] = _as_bytes(given)
        records["serial"] = np.arange(self.serial, self.serial + len(records))
        done, scratch = 0, np.zeros(1, CONNECTION)
        while done < len(records):
            linked, forgotten = _link(records[done:], self.table, scratch, self.slack)
            done, self.forgotten = done + linked, self.forgotten + forgotten
            if done < len(records):
                self._grow(int(records["start"][done]))
        self.serial += len(records)
        return records

    def _grow(self, now: int) -> None:
        smaller, self.table = self.table, np.zeros(4 * len(self.table), CONNECTION)
        _move(smaller, self.table, max(1, now - self.slack))

    def pack(self, now: int) -> Packed:
        going_on = self.table[self.table["expires"] >= max(1, now - self.slack)]
        facts = {"serial": self.serial, "size": len(self.table)}
        return Packed(facts, {"connections": going_on.view(np.uint8)})

    def restore(self, packed: Packed) -> None:
        self.serial, self.table = packed.facts["serial"], np.zeros(packed.facts["size"], CONNECTION)
        _move(packed.arrays["connections"].view(CONNECTION).copy(), self.table, 1)


def _as_bytes(records: np.ndarray) -> np.ndarray:
    return records.view(np.uint8).reshape(len(records), records.itemsize)


@kernel
def _place(table: np.ndarray, key: int, now: int) -> int:
    """Where the key is; or the first slot that is free, or else the best to free."""
    first = (key >> 8 & len(table) // WAYS - 1) * WAYS
    best, least = first, NEVER
    for index in range(first, first + WAYS):
        connection = table[index]
        if connection["key"] == key:
            return index
        if least >= now and connection["expires"] < least:
            best, least = index, connection["expires"]
        if not connection["key"]:
            break
    return best


@kernel
def _continues(connection: np.void, record: np.void, from_client: bool, slack: int) -> bool:
    if record["start"] > connection["expires"] + slack:
        return False
    opens = record["protocol"] == TCP and (record["src_flags"] & SYN) != 0
    marks = connection["marks"]
    if record["facts"] & IN_PARTS:  # A port may be used again once its connection is over.
        over = (marks & (CLOSED | REFUSED)) != 0 and record["start"] > connection["last"]
        return not (opens and over and from_client)
    # Zeek and Suricata forget an idle connection, and log the rest of it as another.
    return record["protocol"] == TCP and not opens and (marks & (ANSWERED | CLOSED)) == ANSWERED


@kernel
def _turn(r: np.void) -> None:
    r["src_high"], r["dst_high"] = r["dst_high"], r["src_high"]
    r["src_low"], r["dst_low"] = r["dst_low"], r["src_low"]
    r["src_packets"], r["dst_packets"] = r["dst_packets"], r["src_packets"]
    r["src_bytes"], r["dst_bytes"] = r["dst_bytes"], r["src_bytes"]
    r["src_flags"], r["dst_flags"] = r["dst_flags"], r["src_flags"]
    if r["protocol"] != ICMP and r["protocol"] != ICMPV6:
        r["src_port"], r["dst_port"] = r["dst_port"], r["src_port"]
    r["turned"] = True


@kernel
def _begin(connection: np.void, record: np.void, key: int, client: int) -> None:
    connection["key"], connection["client"], connection["marks"] = key, client, 0
    connection["serial"], connection["began"] = record["serial"], record["start"]
    connection["last"], connection["closes"], connection["latest"] = record["end"], NEVER, -1


@kernel
def _end_hash(record: np.void, high: int, low: int, port: int) -> int:
    is_icmp = record["protocol"] == ICMP or record["protocol"] == ICMPV6
    return mix(mix(mix(1, high), low), 0 if is_icmp else port)


@kernel
def _stands_alone(record: np.void) -> bool:
    """Whether no other record can be part of its connection."""
    ended = (record["src_flags"] | record["dst_flags"]) & (FIN | RST)
    unanswered = not (record["dst_flags"] or record["dst_packets"] or record["src_flags"] & ACK)
    whole = record["protocol"] != TCP or (record["src_flags"] & SYN and (ended or unanswered))
    return bool(record["facts"] & ALONE) or (bool(whole) and not record["facts"] & IN_PARTS)


@entry
def _move(smaller: np.ndarray, table: np.ndarray, now: int) -> None:
    for index in range(len(smaller)):
        if smaller[index]["expires"] >= now:
            table[_place(table, smaller[index]["key"], now)] = smaller[index]


@entry
def _link(
    records: np.ndarray, table: np.ndarray, scratch: np.ndarray, slack: int
) -> tuple[int, int]:
    """Link records until the table has to grow. Returns how many, and how many were forgotten."""
    forgotten = 0
    for index in range(len(records)):
        r = records[index]
        r["connection"], r["began"], r["closes"], r["follows"] = (
            r["serial"],
            r["start"],
            NEVER,
            -1,
        )
        if r["facts"] & ICMP_ERROR:
            continue
        src = _end_hash(r, r["src_high"], r["src_low"], r["src_port"])
        dst = _end_hash(r, r["dst_high"], r["dst_low"], r["dst_port"])
        key = mix(src + dst, r["protocol"]) | 1
        alone = _stands_alone(r)
        connection = scratch[0] if alone else table[_place(table, key, max(1, r["start"] - slack))]
        known = not alone and connection["key"] == key
        if (
            not (known or alone)
            and connection["key"]
            and connection["expires"] + slack >= r["start"]
        ):
            if len(table) < MAX_CONNECTIONS:
                return index, forgotten
            forgotten += 1
        if not (known and _continues(connection, r, connection["client"] == src, slack)):
            _begin(connection, r, key, dst if r["facts"] & REPLY else src)
        if connection["client"] != src:
            _turn(r)
        if not r["service"] and r["protocol"] == TCP and r["dst_port"] in LOGIN_PORTS:
            r["service"] = _LOGIN
        r["follows"], connection["latest"] = connection["latest"], r["serial"]
        mark(connection, r)
        plan_close(connection, r)
    return len(records), forgotten
