"""From notes to a site's model, leaving out the attacks that happened meanwhile."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from flowwarden.errors import InputError
from flowwarden.incidents.window_features import (
    CLIENT,
    FEATURES,
    IS_JUDGED,
    MINUTE,
    NAMES,
    OPEN_CONNECTIONS,
    ROLES,
    SCALES,
    SERVER,
    visible,
)
from flowwarden.network.addresses import Networks
from flowwarden.network.baselines import peaks as blocks
from flowwarden.network.baselines.episodes import Episode, sort_episodes
from flowwarden.network.baselines.site_model import Origin, SiteModel
from flowwarden.network.baselines.site_notes import SiteNotes
from flowwarden.network.baselines.site_profiles import ProfileBuilder
from flowwarden.network.baselines.window_scorers import Namer, Novelty
from flowwarden.network.habit_table import HabitTable
from flowwarden.network.windows.windows import Windows
from flowwarden.records import SourceInfo, address_text
from flowwarden.text import DAY_SECONDS, SECOND, duration, now, rfc3339

SHORTEST_LEARNING = 180  # seconds, counted in started minutes

# A server's bursts are its clients' doing.
CAN_STAND_OUT = IS_JUDGED & np.array([[[True]] * len(FEATURES), [[f.is_failure] for f in FEATURES]])


def _mostly_clean(episodes: list[Episode], spans: np.ndarray) -> set[int]:
    """The keys of the parties that have no episode in at least half of the blocks."""
    hits: dict[int, np.ndarray] = {}
    for episode in episodes:
        is_hit = (spans[:, 1] > episode.start) & (spans[:, 0] <= episode.end)
        for key in episode.sources + episode.targets:
            hits[key] = hits.get(key, is_hit) | is_hit
    return {key for key, is_hit in hits.items() if is_hit.mean() <= 0.5}


def _with_explained(episode: Episode) -> list[int]:
    """Its features, and those that count the same traffic, as connections do refused logins."""
    if episode.is_of_a_crowd:  # It may never end.
        return episode.indexes
    explained = {name for index in episode.indexes for name in FEATURES[index].explains}
    return sorted({*episode.indexes, *(NAMES.index(name) for name in explained if name in NAMES)})


@dataclass
class SiteBuilder:
    notes: SiteNotes
    source: SourceInfo
    episodes: list[Episode]
    inside: Networks
    habits: HabitTable
    left_out: list[Episode] = field(default_factory=list)
    exceptions: list[Episode] = field(default_factory=list)
    devices: ProfileBuilder = field(init=False)

    def build(
        self,
        windows: Windows,
        name_of: Callable[[str], str],
        namer: Namer,
        false_alerts_per_day: float,
    ) -> SiteModel:
        notes = self.notes
        notes.fold()
        if notes.seconds < SHORTEST_LEARNING or not notes.peaks.blocks:
            raise InputError(
                f"too little traffic to learn from: under {duration(SHORTEST_LEARNING - 60)} "
                "of it; record at least ten minutes, and better a few days"
            )
        starts, stack = notes.peaks.stacked(len(notes.roster))
        spans = np.column_stack([starts, starts + notes.peaks.length])
        self._leave_out_episodes(stack, spans)
        self._leave_out_odd_blocks(stack, spans)
        self.devices = ProfileBuilder(notes, windows, self.inside, self.left_out, self.habits)
        rows = self.devices.rows
        if not len(rows):
            raise InputError(
                "too little traffic to learn from: no device was active for more than a moment, "
                "attacks aside; record the site's ordinary traffic for longer"
            )
        seconds = min(notes.seconds, int(spans[-1, 1] - spans[0, 0]))
        _, excess = blocks.held_out_excess(stack, notes.peaks.length)
        excesses = (excess[rows] * CAN_STAND_OUT).max(axis=(1, 2, 3))
        firsts = {episode.cause: episode.text for episode in reversed(self.exceptions)}
        origin = Origin(
            self.source.name,
            sorted(map(str, self.source.sees)),
            inputs=[],
            created=now(),
            start=max(int(notes.roster["first"][rows].min()), int(starts[0])),
            end=int(notes.roster["last"][rows].max()) + 1,
            seconds=seconds,
            false_alerts_per_day=false_alerts_per_day,
            left_out=list(dict.fromkeys(episode.text for episode in self.left_out)),
            learned_as_normal=list(dict.fromkeys(firsts.values())),
        )
        return SiteModel(
            self._peaks(stack, rows, seconds),
            blocks.margin_for(excesses, seconds / DAY_SECONDS, false_alerts_per_day),
            self.devices.profiles(name_of),
            self._novelty(rows, seconds, false_alerts_per_day),
            namer,
            origin,
            visitors=self.devices.visitors(),
        )

    def _leave_out_episodes(self, stack: np.ndarray, spans: np.ndarray) -> None:
        self.left_out, self.exceptions = sort_episodes(self.episodes, spans, self.notes.seconds)
        cuts = [(e, CLIENT, e.sources, _with_explained(e)) for e in self.left_out]
        cuts += [(e, SERVER, e.targets, _with_explained(e)) for e in self.left_out]
        # An attack also raises counts that stay too small to be noticed. So its parties lose them
        # all, if enough of their time is left to give them a range.
        clean, every_feature = _mostly_clean(self.left_out, spans), list(range(len(FEATURES)))
        cuts += [
            (episode, role, [key for key in keys if key in clean], every_feature)
            for episode, role, keys, features in cuts
            if features
        ]
        # An exception is its source's alone: the target goes on expecting no such thing of others.
        cuts += [
            (e, SERVER, e.targets, [index for index in e.indexes if FEATURES[index].kinds])
            for e in self.exceptions
            if not e.is_of_a_crowd
        ]
        placed = [
            ((episode.start - 1, episode.end + 2), (self._rows_of(keys), [role], features))
            for episode, role, keys, features in cuts
            if features and keys
        ]
        blocks.leave_out(stack, spans, placed)

    def _leave_out_odd_blocks(self, stack: np.ndarray, spans: np.ndarray) -> None:
        """What was no incident for an unknown device may still be far from this one's habit."""
        if len(stack) < blocks.FEWEST_BLOCKS:
            return
        top, excess = blocks.held_out_excess(stack, self.notes.peaks.length)
        # Its habit is known only if it was there for most of the time.
        is_present = stack.any(axis=(2, 3, 4)).sum(axis=0) >= blocks.FEWEST_BLOCKS
        is_odd = (excess * CAN_STAND_OUT > blocks.USUAL_MARGIN) & is_present[:, None, None, None]
        odd: dict[tuple[int, int, int], set[int]] = {}
        for row, role, feature, scale in np.argwhere(is_odd[1:]).tolist():
            block = int(top[row + 1, role, feature, scale])
            odd.setdefault((row + 1, role, block), set()).add(feature)
        cuts: list[blocks.Cut] = []
        for (row, role, block), features in odd.items():
            member, (start, end) = self.notes.roster[row], spans[block].tolist()
            names = [NAMES[feature] for feature in sorted(features)]
            text = (
                f"{rfc3339(start * SECOND)[:19]}Z: {address_text(member['high'], member['low'])}, "
                f"as a {ROLES[role]}, was far above its habit in {', '.join(names)}."
            )
            cuts.append(((start - 1, end), ([row], [role], sorted(features))))
            self.left_out.append(Episode("", text, start, end, [], [], names, False))
        blocks.leave_out(stack, spans, cuts)

    def _peaks(self, stack: np.ndarray, rows: np.ndarray, seconds: int) -> np.ndarray:
        highest = stack.max(axis=0)
        own = highest[rows]
        for episode in self.exceptions:  # Row 0 is what any other address may borrow.
            for role, keys in ((CLIENT, episode.sources), (SERVER, episode.targets)):
                highest[self._rows_of(keys)[:, None], role, episode.indexes] = 0
        peaks = np.concatenate([highest.max(axis=0, keepdims=True), own])
        is_level = np.arange(len(NAMES))[:, None] == OPEN_CONNECTIONS
        # A window that is longer than the learning has never been seen full.
        stretch = np.where(is_level, 1, np.maximum(2 * np.array(SCALES) / seconds, 1))
        peaks = np.maximum.accumulate(peaks * stretch, axis=-1)
        return np.where(visible(self.source), peaks, np.nan).astype(np.float32)

    def _rows_of(self, keys: list[int]) -> np.ndarray:
        return np.unique(self.notes.rows_of(np.array(keys, np.int64)))

    def _novelty(self, rows: np.ndarray, seconds: int, budget: float) -> dict[str, Novelty]:
        sample, roster = self.notes.sample, self.notes.roster
        is_kept = np.isin(sample["key"], roster["key"][rows])
        for episode in self.left_out if len(sample) else ():
            is_during = (sample["start"] > episode.start - 60) & (sample["start"] <= episode.end)
            is_kept &= ~(is_during & np.isin(sample["key"], episode.sources + episode.targets))
        sample = sample[is_kept]
        sample = sample[np.lexsort((sample["key"], sample["start"]))]
        chance = min(budget * seconds / DAY_SECONDS / roster["minutes"][rows].sum(), 0.01)
        is_visible = visible(self.source)[:, MINUTE]
        fitted = {
            name: Novelty.fit(
                sample["counts"][sample["role"] == role].astype(float), is_visible, chance
            )
            for role, name in enumerate(ROLES)
        }
        return {name: novelty for name, novelty in fitted.items() if novelty}
