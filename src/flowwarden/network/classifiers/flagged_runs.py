"""Counting each client's flagged rows, and picking those that are worth a finding.

A client's run is its flagged rows in this period and the one before. Rows are taken one at a time,
and a tick's all come together, so the cut into batches changes nothing.
"""

from math import log

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.packet import Record, layout
from flowwarden.packets.wire import copy_record, fill_record

PERIOD = 300  # seconds
SLOTS, PROBES = 1 << 16, 8
RETOLD_EVERY, RETOLD_FOR_A_TARGET = 60, 20  # seconds
MAX_TOLD, MAX_HINTS = 32, 2  # in one tick; a run that is passed over is told at a later row
FEW_ROWS = 12  # Up to so many, each flagged row is told.
UNFLAGGED = -2  # in place of a class

# How far a run is beyond the usual. A hint is too little alone, but adds to other evidence.
NOTHING, HINT, UNUSUAL, FAR_BEYOND = range(4)
_HINT_ODDS, _UNUSUAL_ODDS, _FAR_ODDS = log(20), log(1e4), log(1e6)

VERDICT = layout(
    tick="i8",
    first="i8",
    high="i8",  # of the client
    low="i8",
    target="i8",
    verdict="i8",  # a class, or UNFLAGGED
    usual_share="f8",
    usual_run="i8",
)
RUN = layout(
    high="i8",
    low="i8",
    period="i8",
    rows="i8",  # 0 in a free slot
    flagged="i8",
    rows_before="i8",
    flagged_before="i8",
    start="i8",  # of its first flagged row, and of the first in this period
    period_start="i8",
    leader="i8",  # the commonest class, by majority vote
    lead="i8",
    told_tick="i8",
    told_grade="i8",
    told_run="i8",
    told_target="i8",
    told_place="i8",
    worst_grade="i8",  # in this period
)
TOLD = layout(row="i8", grade="i8", rows="i8", flagged="i8", start="i8", is_of_one_class="?")
RUN_RULES = layout(
    least_unusual="i8",  # flagged rows
    least_far="i8",
    tick="i8",
    told_in_tick="i8",
    hints_in_tick="i8",
)


@kernel
def _slot_for(runs: np.ndarray, row: Record) -> int:
    """The client's own, else a free one, else that of the oldest and least suspect."""
    start, weakest = mix(row.high, row.low) & (SLOTS - 1), -1
    for step in range(PROBES):
        slot = (start + step) & (SLOTS - 1)
        run = runs[slot]
        if not run.rows or (run.high == row.high and run.low == row.low):
            return slot
        if weakest < 0 or _worth(run) < _worth(runs[weakest]):
            weakest = slot
    return weakest


@kernel
def _worth(run: Record) -> int:
    return (run.period + 1 if run.flagged > 1 else run.period) << 32 | min(run.rows, 1 << 31)


@kernel
def _begin_period(run: Record, row: Record, is_same_client: bool) -> None:
    period = row.tick // PERIOD
    if is_same_client and period == run.period + 1:
        run.rows_before, run.flagged_before, run.start = run.rows, run.flagged, run.period_start
        run.rows = run.flagged = run.period_start = run.worst_grade = 0
        run.lead, run.told_run = min(run.lead, run.flagged_before), 0
    else:
        fill_record(run, 0)
    run.high, run.low, run.period = row.high, row.low, period


@kernel
def surprise(flagged: int, rows: int, share: float) -> float:
    """Minus the logarithm of Chernoff's bound on the chance of so many, were rows independent."""
    if flagged <= share * rows:
        return 0.0
    rest = rows - flagged
    of_rest = rest * log(rest / (rows * (1 - share))) if rest else 0.0
    return flagged * log(flagged / (rows * share)) + of_rest


@kernel
def _grade(rules: Record, row: Record, flagged: int, rows: int) -> int:
    """False alarms come in bursts, so a run must also be longer than any in normal traffic."""
    odds = surprise(flagged, rows, row.usual_share)
    if odds >= _FAR_ODDS and flagged >= rules.least_far and flagged > 2 * row.usual_run:
        return FAR_BEYOND
    if odds >= _UNUSUAL_ODDS and flagged >= rules.least_unusual and flagged > row.usual_run:
        return UNUSUAL
    return HINT if odds >= _HINT_ODDS else NOTHING


@kernel
def _count_flagged(run: Record, row: Record) -> None:
    first = max(row.first, (run.period - 1) * PERIOD * 1_000_000_000)
    run.period_start = min(run.period_start, first) if run.flagged else first
    run.start = min(run.start, first) if run.flagged + run.flagged_before else first
    run.flagged += 1
    if not run.lead:
        run.leader = row.verdict
    run.lead += 1 if run.leader == row.verdict else -1


@kernel
def _is_news(run: Record, row: Record, grade: int, flagged: int) -> bool:
    wait = RETOLD_EVERY if row.target == run.told_target else RETOLD_FOR_A_TARGET
    has_grown = flagged >= 2 * run.told_run or (grade > HINT and flagged <= FEW_ROWS)
    return grade > run.told_grade or has_grown or row.tick >= run.told_tick + wait


@kernel
def _is_reported_in_tick(run: Record, rows: np.ndarray, told: np.ndarray, row: Record) -> bool:
    """Then that entry is brought up to date, and no other is made."""
    if run.told_tick != row.tick or run.told_place >= len(told):
        return False
    earlier = rows[told[run.told_place].row]
    return earlier.tick == row.tick and earlier.high == row.high and earlier.low == row.low


@kernel
def _has_room(rules: Record, tick: int, grade: int) -> bool:
    if rules.tick != tick:
        rules.tick, rules.told_in_tick, rules.hints_in_tick = tick, 0, 0
    if grade == HINT:
        rules.hints_in_tick += 1
        return rules.hints_in_tick <= MAX_HINTS
    rules.told_in_tick += 1
    return rules.told_in_tick <= MAX_TOLD


@entry
def count_rows(
    runs: np.ndarray, settings: np.ndarray, rows: np.ndarray, told: np.ndarray, ended: np.ndarray
) -> tuple[int, int]:
    """Fill `told`, and `ended` with the periods that are over. Returns how many each has."""
    rules, told_count, ended_count = settings[0], 0, 0
    for index in range(len(rows)):
        row = rows[index]
        run = runs[_slot_for(runs, row)]
        is_same_client = run.rows > 0 and run.high == row.high and run.low == row.low
        if not is_same_client or run.period != row.tick // PERIOD:
            if run.rows > (0 if is_same_client else 1):  # A forged address has one row.
                copy_record(ended[ended_count], run)
                ended_count += 1
            _begin_period(run, row, is_same_client)
        run.rows += 1
        if row.verdict == UNFLAGGED:
            continue
        _count_flagged(run, row)
        flagged, seen = run.flagged + run.flagged_before, run.rows + run.rows_before
        grade = _grade(rules, row, flagged, seen)
        run.worst_grade = max(run.worst_grade, grade)
        if not grade or row.verdict != run.leader:
            continue
        if not _is_reported_in_tick(run, rows, told[:told_count], row):
            if not (_is_news(run, row, grade, flagged) and _has_room(rules, row.tick, grade)):
                continue
            run.told_place, told[told_count].grade = told_count, grade
            told_count += 1
        news = told[run.told_place]
        news.row, news.grade, news.start = index, max(grade, news.grade), run.start
        news.rows, news.flagged, news.is_of_one_class = seen, flagged, run.lead == flagged
        run.told_tick, run.told_grade = row.tick, news.grade
        run.told_run, run.told_target = flagged, row.target
    return told_count, ended_count
