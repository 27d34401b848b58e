"""Each device's highest counts, kept for a few blocks of time.

Blocks let an attack be left out afterwards, serve as held-out traffic for each other, and let old
traffic be forgotten. They double in length as time passes, so memory does not grow with it.
Most counts are zero, so a block lists only the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from flowwarden.incidents.window_features import (
    ALARMS,
    FLOORS,
    NAMES,
    ROLES,
    SCALES,
    SHAPE,
    SPREADS,
)
from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS, threshold_for

MAX_BLOCKS = 16
LONGEST_BLOCK = 60 << 12  # seconds, near three days: what is six weeks old is forgotten
FEWEST_BLOCKS = 6  # for one to be called unlike the others
USUAL_MARGIN, WIDEST_MARGIN = 2.0, 8.0
Cut = tuple[tuple[int, int], tuple]  # a span of ticks, and (devices, roles, features)
# A side is a device's row, times two, plus its role. Read as one number, a peak sorts by its cell
# and then by its count, since positive floats are in the order of their bits.
PEAK = np.dtype([("count", "<f4"), ("scale", "u1"), ("feature", "u1"), ("side", "<u2")])


@dataclass
class Peaks:
    length: int = 60  # of a block, in seconds
    blocks: dict[int, np.ndarray] = field(default_factory=dict)  # of PEAK, by start

    def add(self, devices: np.ndarray, closed: np.ndarray) -> None:
        """`devices` has a row number for each closed window."""
        while len(self._starts_with(closed)) > MAX_BLOCKS and self.length < LONGEST_BLOCK:
            self._double()
        starts = closed["start"] - closed["start"] % self.length
        windows, features = np.divmod(np.flatnonzero(closed["counts"] > 0), SHAPE[0])
        peaks = np.empty(len(windows), PEAK)
        peaks["count"], peaks["feature"] = closed["counts"][windows, features], features
        peaks["side"] = (devices * len(ROLES) + closed["role"])[windows]
        peaks["scale"] = closed["scale"][windows]
        for start in np.unique(starts).tolist():
            new = peaks.compress((starts == start)[windows])
            self.blocks[start] = _highest(new, self.blocks.get(start, new[:0]))
        for start in sorted(self.blocks)[:-MAX_BLOCKS]:
            del self.blocks[start]

    def _starts_with(self, closed: np.ndarray) -> np.ndarray:
        return np.union1d(closed["start"] - closed["start"] % self.length, list(self.blocks))

    def _double(self) -> None:
        self.length *= 2
        merged: dict[int, np.ndarray] = {}
        for start, block in self.blocks.items():
            start -= start % self.length
            merged[start] = _highest(block, merged.get(start, block[:0]))
        self.blocks = merged

    def keep(self, is_kept: np.ndarray) -> None:
        """Fold the other devices into row 0, and close the gaps."""
        rows = (np.cumsum(is_kept) - 1) * is_kept
        sides = (rows[:, None] * len(ROLES) + np.arange(len(ROLES))).ravel()
        for start, block in self.blocks.items():
            block["side"] = sides[block["side"]]
            self.blocks[start] = _highest(block)

    def stacked(self, devices: int) -> tuple[np.ndarray, np.ndarray]:
        """The blocks' starts, and a copy of them as one array."""
        starts = sorted(self.blocks)
        stack = np.zeros((len(starts), devices * len(ROLES), *SHAPE), np.float32)
        for index, start in enumerate(starts):
            block = self.blocks[start]
            stack[index, block["side"], block["feature"], block["scale"]] = block["count"]
        return np.array(starts), stack.reshape(len(starts), devices, len(ROLES), *SHAPE)


def _highest(*parts: np.ndarray) -> np.ndarray:
    """Each cell's highest peak."""
    numbers = np.sort(np.concatenate([part.view("<u8") for part in parts]))
    is_last = np.ones(len(numbers), bool)
    is_last[:-1] = numbers[1:] >> 32 != numbers[:-1] >> 32
    return numbers[is_last].view(PEAK)


def restored_block(saved: np.ndarray, features: Sequence[str]) -> np.ndarray:
    """By today's features. Checkpoints of format 2 have (devices, roles, features, scales)."""
    if saved.ndim > 1:
        dense = saved.reshape(-1, *saved.shape[2:])
        block = np.empty(np.count_nonzero(dense > 0), PEAK)
        block["side"], block["feature"], block["scale"] = cells = np.nonzero(dense > 0)
        block["count"] = dense[cells]
    else:
        block = saved.astype("<u8").view(PEAK)
    today = np.array([NAMES.index(name) if name in NAMES else len(NAMES) for name in features])
    block["feature"] = today[block["feature"]]
    return block[block["feature"] < len(NAMES)]


def leave_out(stack: np.ndarray, block_spans: np.ndarray, cuts: list[Cut]) -> None:
    """Blank each cut's cells in the blocks that have a window overlapping its span.

    A long window has ordinary traffic in it too. It keeps as much as the clean windows of its
    length have had or, where there are none, as much as the shorter ones could add up to.
    """
    for scale, length in enumerate(SCALES) if cuts else ():
        counts = stack[..., scale]
        is_cut = np.zeros(counts.shape, bool)
        for span, cells in cuts:
            since = span[0] - span[0] % length
            is_hit = (block_spans[:, 1] > since) & (block_spans[:, 0] <= span[1])
            is_cut[np.ix_(np.flatnonzero(is_hit), *cells)] = True
        most = np.zeros(counts.shape[1:], stack.dtype)
        if scale:
            clean = counts.max(axis=0, where=~is_cut, initial=0)
            shorter = stack[..., scale - 1].max(axis=0)
            most = np.where(clean >= shorter, clean, shorter * length / SCALES[scale - 1])
        np.minimum(counts, most, out=counts, where=is_cut)


def held_out_excess(stack: np.ndarray, block_length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, its highest block, and the margin under which that would have been a medium
    incident had only the other blocks been learned. Its neighbours may share its cause.
    """
    top = stack.argmax(axis=0)
    others = np.zeros(stack.shape[1:], np.float32)
    for index, block in enumerate(stack):
        np.maximum(others, block * (np.abs(top - index) > 1), out=others)
    excess = stack.max(axis=0) / (ALARMS * np.maximum(others, FLOORS / USUAL_MARGIN))
    excess *= stack.max(axis=0) > SPREADS * others
    return top, excess * (np.array(SCALES) <= block_length)


def margin_for(excesses: np.ndarray, days: float, false_alerts_per_day: float) -> float:
    """How many times its peak a count may be, from each device's worst held-out excess.

    Held-out traffic can show that a margin is too narrow, but seldom that it is too wide.
    """
    least = np.clip(USUAL_MARGIN * (DEFAULT_FALSE_ALERTS / false_alerts_per_day) ** 0.1, 1.25, 4)
    chance = min(false_alerts_per_day * days / max(len(excesses), 1), 0.5)
    needed = threshold_for(excesses, chance) if len(excesses) else 0
    return float(np.clip(needed, least, WIDEST_MARGIN))
