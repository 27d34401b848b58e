"""One detector's runs of flagged rows, and its notes of normal traffic."""

from dataclasses import dataclass, field

import numpy as np

from flowwarden.network.classifiers import flagged_runs
from flowwarden.network.classifiers.carried_detectors import CarriedDetector
from flowwarden.network.classifiers.flagged_runs import PERIOD, RUN, RUN_RULES, TOLD, VERDICT
from flowwarden.network.classifiers.normal_rates import (
    LEAST_ROWS,
    MAX_NOTES,
    NOTE,
    LearningPeriod,
    NormalRates,
    within_limit,
)
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.network.windows.lookup import ADDRESS, keys_of
from flowwarden.packing import Packed
from flowwarden.records import RowKind, address_text, end_to_end
from flowwarden.text import DAY_SECONDS

MOST_OF_THE_PERIOD = 0.9  # that a detector which joined late must have seen, unless it saw a day
LEAST_SHARE = 0.01  # of flagged rows that is expected, however few were seen
# Flagged rows for `low` and for `medium`. One ordinary login is some ten packets.
_LEAST_FLAGGED = {RowKind.FLOWS: (3, 5), RowKind.CIC: (3, 5), RowKind.PACKETS: (20, 50)}
_PARTS_KEPT_APART = 256


@dataclass
class _SavedRuns:
    slots: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    runs: np.ndarray = field(default_factory=lambda: np.empty(0, RUN))
    notes: np.ndarray = field(default_factory=lambda: np.empty(0, NOTE))
    joined: int = 0


class RunCounter:
    def __init__(self, detector: CarriedDetector, is_learning: bool) -> None:
        self.detector = detector
        self.joined = 0  # the tick of its first row, if learning began without it; -1 before
        self._is_learning = is_learning
        self._runs, self._rules = np.zeros(flagged_runs.SLOTS, RUN), np.zeros(1, RUN_RULES)
        self._rules["least_unusual"], self._rules["least_far"] = _LEAST_FLAGGED[detector.kind]
        self._notes = [np.empty(0, NOTE)]
        self._count(np.empty(0, VERDICT))  # Compile now, and not when packets wait.

    def count(self, heads: np.ndarray, verdicts: np.ndarray) -> list[tuple[np.void, float]]:
        """A `TOLD` for each row that is worth a finding, with its client's usual share."""
        rows = np.zeros(len(heads), VERDICT)
        rows["tick"], rows["first"], rows["verdict"] = heads["tick"], heads["first"], verdicts
        rows["high"], rows["low"] = heads["src_high"], heads["src_low"]
        rows["target"] = heads["dst_high"] ^ heads["dst_low"]
        shares = np.full(len(rows), self.detector.false_alarms)
        if rates := self.detector.rates:
            shares, rows["usual_run"] = rates.of_clients(_keys(rows))
        rows["usual_share"] = shares.clip(LEAST_SHARE)
        if self.joined < 0:
            self.joined = int(rows["tick"][0])
        return [(news, float(shares[news["row"]])) for news in self._count(rows)]

    def _count(self, rows: np.ndarray) -> np.ndarray:
        told, ended = np.empty(len(rows), TOLD), np.empty(len(rows), RUN)
        counts = flagged_runs.count_rows(self._runs, self._rules, rows, told, ended)
        self._note(ended[: counts[1]])
        return told[: counts[0]]

    def end_runs(self) -> None:
        slots = np.flatnonzero(self._runs["rows"])
        self._note(self._runs[slots])
        self._runs["rows"][slots] = self._rules["tick"] = 0

    def measured(self, period: LearningPeriod) -> NormalRates | None:
        """None where it has seen too little of the period."""
        if self.joined and not 0 < self.joined <= period.end - min(
            DAY_SECONDS, MOST_OF_THE_PERIOD * period.seconds
        ):
            return None
        notes = end_to_end(*self._notes, self._as_notes(self._runs[self._runs["rows"] > 0]))
        is_normal = np.ones(len(notes), bool)
        for index in np.flatnonzero(notes["run"]):
            high, low, tick = notes[["high", "low", "tick"]][index].item()
            address = address_text(high % (1 << 64), low % (1 << 64))
            spans = period.suspect_spans(address)
            is_normal[index] = all(end < tick - PERIOD or tick + PERIOD <= at for at, end in spans)
        notes = notes[is_normal]
        return NormalRates.of(notes, _keys(notes)) if notes["rows"].sum() >= LEAST_ROWS else None

    def _note(self, ended: np.ndarray) -> None:
        if self._is_learning and len(ended):
            self._notes.append(self._as_notes(ended))
            if len(self._notes) > _PARTS_KEPT_APART or sum(map(len, self._notes)) > MAX_NOTES:
                self._notes = [within_limit(end_to_end(*self._notes))]

    def _as_notes(self, runs: np.ndarray) -> np.ndarray:
        """What stood out against measured rates must not raise them."""
        if self.detector.rates:
            runs = runs[runs["worst_grade"] < flagged_runs.UNUSUAL]
        notes = np.empty(len(runs), NOTE)
        for name in ("high", "low", "rows", "flagged"):
            notes[name] = runs[name]
        notes["tick"] = runs["period"] * PERIOD
        notes["run"] = np.where(runs["flagged"], runs["flagged"] + runs["flagged_before"], 0)
        return notes

    def pack(self) -> Packed:
        slots = np.flatnonzero(self._runs["rows"])
        notes = end_to_end(*self._notes)
        return pack_state(_SavedRuns(slots, self._runs[slots], notes, self.joined))

    def restore(self, packed: Packed) -> None:
        saved = unpack_state(packed, _SavedRuns())
        self._runs[saved.slots] = saved.runs
        self._notes, self.joined = [saved.notes], saved.joined


def _keys(records: np.ndarray) -> np.ndarray:
    return keys_of(ADDRESS, records["high"], records["low"])
