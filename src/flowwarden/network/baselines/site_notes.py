"""What is noted while a site is learned, in bounded memory however long that takes."""

from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from flowwarden.incidents.window_features import MINUTE, NAMES
from flowwarden.network.baselines.episodes import Episode
from flowwarden.network.baselines.peaks import Peaks, restored_block
from flowwarden.network.windows.upkeep import by_todays_features, columns_of, fill_columns
from flowwarden.network.windows.window_state import CLOSED, FEW_DEVICES, GONE_SECONDS
from flowwarden.packing import Packed
from flowwarden.records import end_to_end

MAX_LEARNED = 1 << 14  # addresses
MAX_SAMPLE = 20_000  # minutes, for novelty
LONGEST_PAUSE = 3600  # Without any traffic for longer, the capture had a gap.
FOLDED_TOGETHER = 1 << 14  # closed windows
# `heard` and `pause` count the minutes in which the site was heard.
MEMBER = np.dtype(
    [("high", "u8"), ("low", "u8")]
    + [(name, "i8") for name in ("key", "first", "last", "minutes", "heard", "pause")]
)


@dataclass
class SiteNotes:
    roster: np.ndarray = field(default_factory=lambda: np.zeros(1, MEMBER))  # row 0: all others
    peaks: Peaks = field(default_factory=Peaks)
    sample: np.ndarray = field(default_factory=lambda: np.zeros(0, CLOSED))
    episodes: list[Episode] = field(default_factory=list)
    heard: int = 0
    latest: int = 0
    seconds: int = 0
    _waiting: list[np.ndarray] = field(default_factory=list)

    def add_windows(self, closed: np.ndarray) -> None:
        self._waiting.append(closed)
        if len(self._waiting) >= 256 or sum(map(len, self._waiting)) >= FOLDED_TOGETHER:
            self.fold()

    def fold(self) -> None:
        """Take in the windows that have waited, since many at once cost little more than one."""
        closed, self._waiting = end_to_end(self.sample[:0], *self._waiting), []
        if not len(closed):
            return
        rows = self._enrol(closed)
        self.peaks.add(rows, closed)
        oldest = min(self.peaks.blocks)
        self.episodes = [episode for episode in self.episodes if episode.end >= oldest]
        is_minute = closed["scale"] == MINUTE
        if is_minute.any():
            self._note_presence(rows[is_minute], closed["start"][is_minute])
            sample = end_to_end(self.sample, closed.compress(is_minute))
            recent = np.flatnonzero(sample["start"] >= oldest)
            lots = (sample["key"] + 2 * sample["start"] + sample["role"]) * -0x61C8864680B583EB
            self.sample = sample.take(recent[np.argsort(lots[recent])[:MAX_SAMPLE]])

    def forget_since(self, tick: int) -> None:
        """For a rollback. The block that holds the tick goes too."""
        peaks = self.peaks
        peaks.blocks = {
            at: block for at, block in peaks.blocks.items() if at + peaks.length <= tick
        }
        self.sample = self.sample[self.sample["start"] < tick]

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        order = np.argsort(self.roster["key"])
        rows = order[np.searchsorted(self.roster["key"][order], keys) % len(order)]
        return rows * (self.roster["key"][rows] == keys)

    def _enrol(self, closed: np.ndarray) -> np.ndarray:
        if len(self.roster) >= MAX_LEARNED:
            self._drop_idle_members(idle_for=0)
        elif len(self.roster) >= FEW_DEVICES:
            self._drop_idle_members(GONE_SECONDS // 60)
        keys, firsts, which = np.unique(closed["key"], return_index=True, return_inverse=True)
        firsts = np.sort(firsts[self.rows_of(keys) == 0])
        strangers = closed.take(firsts[: MAX_LEARNED - len(self.roster)])
        members = np.zeros(len(strangers), MEMBER)
        for name in ("key", "high", "low"):
            members[name] = strangers[name]
        self.roster = end_to_end(self.roster, members)
        return self.rows_of(keys)[which]

    def _drop_idle_members(self, idle_for: int) -> None:
        idle, minutes = self.heard - self.roster["heard"], self.roster["minutes"]
        is_kept = (minutes == 0) | (idle < np.maximum(10 * minutes, idle_for))
        is_kept[0] = True
        if idle_for and is_kept.mean() > 0.9:
            return
        self.roster = self.roster[is_kept]
        self.peaks.keep(is_kept)

    def _note_presence(self, rows: np.ndarray, starts: np.ndarray) -> None:
        steps = np.diff(starts, prepend=self.latest)
        heard = self.heard + np.cumsum(steps != 0)
        self.seconds += int(np.where((steps < 0) | (steps > LONGEST_PAUSE), 60, steps).sum())
        self.heard, self.latest = int(heard[-1]), int(starts[-1])

        _, once = np.unique(rows << 32 | heard, return_index=True)
        rows, starts, heard, roster = rows[once], starts[once], heard[once], self.roster
        is_first = np.diff(rows, prepend=-1) != 0
        is_new = is_first & (roster["minutes"][rows] == 0)
        before = np.where(is_first, roster["heard"][rows], np.roll(heard, 1))
        roster["first"][rows[is_new]] = starts[is_new]
        np.maximum.at(roster["pause"], rows, (heard - before) * ~is_new)
        np.maximum.at(roster["heard"], rows, heard)
        np.maximum.at(roster["last"], rows, starts + 59)
        np.add.at(roster["minutes"], rows, 1)

    def pack(self) -> Packed:
        self.fold()
        facts = {
            "episodes": [asdict(episode) for episode in self.episodes],
            "counts": [self.heard, self.latest, self.seconds],
            "length": self.peaks.length,
            "features": NAMES,
        }
        arrays = columns_of("roster", self.roster) | columns_of("sample", self.sample)
        packed = Packed(facts, arrays)
        blocks = {str(start): block.view("<u8") for start, block in self.peaks.blocks.items()}
        packed.put("blocks", Packed({}, blocks))
        return packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        facts, arrays, features = packed.facts, dict(packed.arrays), packed.facts["features"]
        arrays["sample.counts"] = by_todays_features(arrays["sample.counts"], features, axis=1)
        roster = np.zeros(len(arrays["roster.key"]), MEMBER)
        sample = np.zeros(len(arrays["sample.key"]), CLOSED)
        fill_columns("roster", roster, arrays)
        fill_columns("sample", sample, arrays)
        blocks = {
            int(start): restored_block(block, features)
            for start, block in packed.part("blocks").arrays.items()
        }
        return cls(
            roster,
            Peaks(facts["length"], blocks),
            sample,
            [Episode(**episode) for episode in facts["episodes"]],
            *facts["counts"],
        )
