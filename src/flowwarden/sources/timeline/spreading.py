"""Linked records to activity: each one's packets and bytes shared out over the time it lasted."""

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.records import CLOSED
from flowwarden.sources.timeline.flow_record import NEVER
from flowwarden.text import SECOND

# A quiet connection costs little: it has a piece for so many packets, or each minute if it has two.
PACKETS_IN_A_PIECE = 32
MINUTE = 60 * SECOND
MAX_PIECES = 1 << 20
# Pieces are paid for out of a credit, so that the work is bounded by the number of records.
FIRST_CREDIT = 1 << 24
CREDIT_FOR_A_RECORD = 64
_MAX_PACKETS = (1 << 32) - 1


@kernel
def _find(records: np.ndarray, index: int, serial: int) -> int:
    """The index before `index` of the record with this serial, or -1 if it is finished."""
    low = max(0, index - (records[index]["serial"] - serial))
    high = low if records[low]["serial"] == serial else index
    while low < high:
        middle = (low + high) // 2
        if records[middle]["serial"] < serial:
            low = middle + 1
        else:
            high = middle
    return low if records[low]["serial"] == serial else -1


@entry
def join(records: np.ndarray, first_new: int, wait: int) -> None:
    """Let each new record take over the closing of its connection from the one before.

    If that one is the other direction, and began at most `wait` earlier, it takes in the new
    record's traffic, so that a request and its reply are in the same rows.
    """
    for index in range(first_new, len(records)):
        new = records[index]
        position = _find(records, index, new["follows"]) if new["follows"] >= 0 else -1
        if position < 0:
            continue
        old = records[position]
        if new["closes"] != NEVER:
            old["closes"] = NEVER
        if old["turned"] == new["turned"] or old["pieces"] or new["start"] - old["start"] > wait:
            continue
        old["end"], old["marks"] = max(old["end"], new["end"]), old["marks"] | new["marks"]
        old["src_packets"] += new["src_packets"]
        old["dst_packets"] += new["dst_packets"]
        old["src_bytes"] += new["src_bytes"]
        old["dst_bytes"] += new["dst_bytes"]
        new["pieces"] = new["pieces_done"] = 1


@entry
def plan(records: np.ndarray, time: int, step: int, credit: int) -> int:
    """Settle the pieces, at most one in a `step`, of what starts before `time`. Returns credit."""
    for index in range(len(records)):
        record = records[index]
        if record["pieces"] or record["start"] >= time:
            continue
        credit += CREDIT_FOR_A_RECORD
        packets = record["src_packets"] + record["dst_packets"]
        full = max(packets, (record["src_bytes"] + record["dst_bytes"]) // 1500)
        length = record["end"] - record["start"]
        wanted = max(full // PACKETS_IN_A_PIECE, min(full // 2, length // MINUTE))
        record["pieces"] = max(1, min(wanted, (length + step // 2) // step, MAX_PIECES, credit))
        credit -= record["pieces"]
    return credit


@kernel
def _time(record: np.void, piece: int) -> int:
    return record["start"] + (record["end"] - record["start"]) // record["pieces"] * piece


@kernel
def _pieces_before(record: np.void, time: int) -> int:
    if time <= record["start"] or not record["pieces"]:
        return 0
    spacing = max(1, (record["end"] - record["start"]) // record["pieces"])
    return min(record["pieces"], (time - record["start"] - 1) // spacing + 1)


@kernel
def _closes_before(record: np.void, time: int) -> bool:
    return record["closes"] < time and record["pieces"] > 0


@kernel
def _closes_with_last_piece(record: np.void) -> bool:
    if record["pieces_done"] == record["pieces"]:
        return False
    return record["closes"] // SECOND == _time(record, record["pieces"] - 1) // SECOND


@entry
def due(records: np.ndarray, time: int) -> tuple[int, int]:
    """The number of rows still to come before `time`, and the time of the very next."""
    rows, first = 0, NEVER
    for index in range(len(records)):
        record = records[index]
        rows += max(0, _pieces_before(record, time) - record["pieces_done"])
        rows += _closes_before(record, time) and not _closes_with_last_piece(record)
        first = min(first, record["closes"])
        if record["pieces_done"] < record["pieces"]:
            first = min(first, _time(record, record["pieces_done"]))
    return rows, first


@kernel
def _share(total: int, piece: int, pieces: int) -> int:
    """Shares differ by at most one, add up to the total, and begin with a larger one."""
    rest = total % pieces
    return total // pieces + (-rest * piece) // pieces - (-rest * (piece + 1)) // pieces


@kernel
def _start_row(row: np.void, record: np.void, first: int, last: int) -> None:
    row["tick"], row["first"], row["last"] = first // SECOND, first, last
    row["age"] = last - record["began"]
    row["src_high"], row["src_low"] = record["src_high"], record["src_low"]
    row["dst_high"], row["dst_low"] = record["dst_high"], record["dst_low"]
    row["src_port"], row["dst_port"] = record["src_port"], record["dst_port"]
    row["protocol"], row["service"] = record["protocol"], record["service"]
    row["application"] = record["application"]


@kernel
def _write_piece(row: np.void, record: np.void) -> None:
    piece, pieces = record["pieces_done"], record["pieces"]
    first = _time(record, piece)
    last = min(record["end"], first // SECOND * SECOND + SECOND - 1)
    row["marks"] = 0 if piece else record["marks"]
    if piece == pieces - 1 and _closes_with_last_piece(record):
        row["marks"] |= CLOSED
        last, record["closes"] = max(first, record["closes"]), NEVER
    _start_row(row, record, first, last)
    row["src_packets"] = min(_share(record["src_packets"], piece, pieces), _MAX_PACKETS)
    row["dst_packets"] = min(_share(record["dst_packets"], piece, pieces), _MAX_PACKETS)
    row["src_bytes"] = _share(record["src_bytes"], piece, pieces)
    row["dst_bytes"] = _share(record["dst_bytes"], piece, pieces)
    record["pieces_done"] += 1


@entry
def spread(records: np.ndarray, time: int, rows: np.ndarray) -> int:
    """Fill zeroed `rows` with what is due before `time`, and move the unfinished records up.

    Returns how many are unfinished.
    """
    written = kept = 0
    for index in range(len(records)):
        record = records[index]
        while written < len(rows) and record["pieces_done"] < _pieces_before(record, time):
            _write_piece(rows[written], record)
            written += 1
        if written < len(rows) and _closes_before(record, time):
            _start_row(rows[written], record, record["closes"], record["closes"])
            rows[written]["marks"], record["closes"] = CLOSED, NEVER
            written += 1
        if record["pieces_done"] < max(record["pieces"], 1) or record["closes"] != NEVER:
            if kept != index:
                records[kept] = record
            kept += 1
    return kept
