"""Labels for rows that carry none: from their file's name, or a list of addresses and times."""

import logging
import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

import numpy as np
import polars as pl

from flowwarden.errors import InputError
from flowwarden.io.files import is_frame
from flowwarden.tables import feature_columns
from flowwarden.tables.column_wording import listed
from flowwarden.tables.label_columns import clean_labels, means_normal
from flowwarden.tables.table_reading import Table, as_frame
from flowwarden.tables.time_columns import read_times, start_column
from flowwarden.tables.times import parse_times
from flowwarden.text import DAY_SECONDS

MAX_RULES = 10_000
_END = "end(?:time)?|until|stop(?:time)?"
_LIST_COLUMNS = {
    "label": "label|class|attack|kind|type|name",
    "address": "address|ip|ipaddress|host|device",
    "source": f"{feature_columns.SOURCE_ADDRESS}|attacker(?:ip)?",
    "target": f"{feature_columns.TARGET_ADDRESS}|(?:target|victim)(?:ip)?",
    "port": f"{feature_columns.TARGET_PORT}|port",
    "start": "start(?:time)?|begin|since",
    "end": _END,
}
_NOTE = "notes?|comments?|description"
Network = IPv4Network | IPv6Network
log = logging.getLogger("flowwarden")


def label_of_file(path: Path, by_folder: bool) -> str:
    """`flood-02.pcap.gz` is a flood, and `benign_monday.pcap` is normal."""
    name = path.resolve().parent.name if by_folder else path.name.partition(".")[0]
    if means_normal(name) and name != "0":
        return "normal"
    return re.sub(r"(?<=[^\d_ -])[\d_ -]+$", "", name)


@dataclass(frozen=True)
class _Rule:
    label: str
    address: Network | None = None  # either end
    source: Network | None = None
    target: Network | None = None
    port: int | None = None
    start: int | None = None
    end: int | None = None


class LabelList:
    """A row takes the label of the first entry whose filled cells all match it.

    Other rows are normal, unless the list names normal rows itself: then they are unlabelled.
    """

    def __init__(self, table: Table) -> None:
        frame = as_frame(table)
        try:
            entries = _entries(frame).to_dicts()
            self.rules = [_rule(entry, number) for number, entry in enumerate(entries, 1)]
        except InputError as error:
            raise InputError(f"{'label_list' if is_frame(table) else table}: {error}") from error
        self.matches = np.zeros(len(self.rules), np.int64)
        self.rest = None if any(means_normal(rule.label) for rule in self.rules) else "normal"

    def read(self, frame: pl.DataFrame) -> pl.Series:
        rows = _Ends(frame)
        chosen = np.full(frame.height, len(self.rules))
        for number, rule in enumerate(self.rules):
            hits = rows.matching(rule)
            self.matches[number] += hits.sum()
            chosen[hits & (chosen > number)] = number
        return pl.Series("label", [*(rule.label for rule in self.rules), self.rest]).gather(chosen)

    def unmatched(self) -> list[str]:
        return [f"{n + 1} ({self.rules[n].label})" for n in np.flatnonzero(self.matches == 0)]


def _entries(frame: pl.DataFrame) -> pl.DataFrame:
    found = {
        role: feature_columns.find_column(frame.columns, p) for role, p in _LIST_COLUMNS.items()
    }
    if not found["label"] or sum(map(bool, found.values())) < 2:
        raise InputError(
            "a label list has the column label, and any of address, src_ip, dst_ip, port, start "
            f"and end; this one has {listed(frame.columns, 10)}"
        )
    others = [name for name in frame.columns if name not in found.values()]
    if others := [name for name in others if not feature_columns.find_column([name], _NOTE)]:
        log.warning("Ignored in the label list: %s.", listed(others))
    if not 0 < frame.height <= MAX_RULES:
        raise InputError(f"the label list has {frame.height:,} entries; give 1 to {MAX_RULES:,}")
    cells = {role: frame[name] for role, name in found.items() if name}
    entries = {role: feature_columns.as_text(column) for role, column in cells.items()}
    entries["label"] = clean_labels(cells["label"])
    if spans := [role for role in ("start", "end") if role in cells]:
        # Together, so that either column can settle day and month.
        both = parse_times(pl.concat([cells[role].cast(pl.String) for role in spans]))
        for index, role in enumerate(spans):
            entries[role] = both.slice(index * frame.height, frame.height).dt.epoch("ns")
    if "end" in cells:  # An end of 14:05 takes in all of that minute, and a date all of that day.
        text = cells["end"].cast(pl.String)
        exact = pl.when(text.str.contains(r":\d\d:\d\d|^[\d.]+$")).then(1)
        unit = exact.when(text.str.contains(":")).then(60).otherwise(DAY_SECONDS)
        entries["end"] += pl.select(unit.cast(pl.Int64) * 10**9).to_series()
    return pl.DataFrame(entries)


def _rule(entry: dict, number: int) -> _Rule:
    try:
        for role in ("address", "source", "target"):
            if entry.get(role) is not None:
                entry[role] = ip_network(entry[role], strict=False)
        if entry.get("port") is not None:
            entry["port"] = int(entry["port"])
    except ValueError as error:
        raise InputError(f"entry {number} of the label list: {error}") from error
    rule = _Rule(**entry)
    if rule.label is None:
        raise InputError(f"entry {number} of the label list has no label")
    if rule.start is not None and rule.end is not None and rule.end <= rule.start:
        raise InputError(f"entry {number} of the label list ends before it starts")
    return rule


class _Ends:
    """Who and when, for a frame's rows. Each is worked out when a rule first asks for it."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self.known: dict[object, np.ndarray] = {}
        self.addresses: dict[str, tuple[list, np.ndarray]] = {}

    def matching(self, rule: _Rule) -> np.ndarray:
        hits = np.ones(self.frame.height, bool)
        source, target = feature_columns.SOURCE_ADDRESS, feature_columns.TARGET_ADDRESS
        if rule.address:
            hits &= self._inside(source, rule.address) | self._inside(target, rule.address)
        if rule.source:
            hits &= self._inside(source, rule.source)
        if rule.target:
            hits &= self._inside(target, rule.target)
        if rule.port is not None:
            ports = feature_columns.as_numbers(
                self._column(feature_columns.TARGET_PORT, "destination ports")
            )
            hits &= ports.to_numpy() == rule.port
        if rule.start is not None:
            end = feature_columns.find_column(self.frame.columns, _END)
            hits &= self._times(end or start_column(self.frame)) >= rule.start
        if rule.end is not None:
            hits &= self._times(start_column(self.frame)) < rule.end
        return hits

    def _column(self, pattern: str, holding: str) -> pl.Series:
        name = feature_columns.find_column(self.frame.columns, pattern)
        if name is None:
            raise InputError(f"the label list names {holding}, but the rows have none")
        return self.frame[name]

    def _times(self, name: str | None) -> np.ndarray:
        if name is None:
            raise InputError("the label list names times, but the rows have none; give --time")
        if name not in self.known:
            self.known[name] = read_times(self.frame, [name]).to_numpy()
        return self.known[name]

    def _inside(self, pattern: str, network: Network) -> np.ndarray:
        if pattern not in self.addresses:
            text = self._column(pattern, "addresses").cast(pl.String).fill_null("")
            distinct = text.unique()
            indexes = text.cast(pl.Enum(distinct)).to_physical().to_numpy()
            self.addresses[pattern] = [_address(cell) for cell in distinct], indexes
        addresses, indexes = self.addresses[pattern]
        if (pattern, network) not in self.known:
            inside = [address is not None and address in network for address in addresses]
            self.known[pattern, network] = np.array(inside, bool)
        return self.known[pattern, network][indexes]


def _address(text: str) -> object:
    try:
        return ip_address(text)
    except ValueError:
        return None
