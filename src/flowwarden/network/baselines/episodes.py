"""Incidents during the learning, and which of them become exceptions."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from flowwarden.incidents.window_features import NAMES

MAX_EPISODES = 2000
THROUGHOUT = 1 / 3  # of the time
RECURRING = 4  # episodes of one cause, if they are spread over half the blocks


@dataclass
class Episode:
    cause: str  # the same when it recurs
    text: str
    start: int  # ticks
    end: int
    sources: list[int]  # keys
    targets: list[int]
    features: list[str]
    may_be_normal: bool  # if it turns out to be there throughout
    is_of_a_crowd: bool = False  # An exception is then the target's, and not the sources'.
    habits: list[list[str]] = field(default_factory=list)  # the keys of the rows that it was about
    facts: list[list[str]] = field(default_factory=list)  # the subject and feature of each reason

    @property
    def indexes(self) -> list[int]:
        return [NAMES.index(name) for name in self.features if name in NAMES]


def add_episode(episodes: list[Episode], new: Episode) -> None:
    """Where there are too many, the oldest one that recurs is joined to its successor."""
    episodes.append(new)
    if len(episodes) <= MAX_EPISODES:
        return
    earlier: dict[str, int] = {}
    for index, episode in enumerate(episodes):
        if (before := earlier.setdefault(episode.cause, index)) != index:
            old = episodes.pop(before)
            episode.start = min(episode.start, old.start)
            episode.may_be_normal &= old.may_be_normal
            episode.habits += [each for each in old.habits if each not in episode.habits]
            for name in ("sources", "targets", "features"):
                setattr(episode, name, sorted({*getattr(episode, name), *getattr(old, name)}))
            return
    del episodes[0]


def sort_episodes(
    episodes: list[Episode], blocks: np.ndarray, seconds: int
) -> tuple[list[Episode], list[Episode]]:
    """Those to leave out, and those that are there throughout. `blocks` has starts and ends."""
    by_cause = defaultdict(list)
    for episode in episodes:
        if episode.end >= blocks[0, 0]:
            by_cause[episode.cause].append(episode)
    left_out: list[Episode] = []
    throughout: list[Episode] = []
    for same in by_cause.values():
        lasted = sum(episode.end - episode.start for episode in same)
        is_hit = [any(e.start < end and start <= e.end for e in same) for start, end in blocks]
        recurs = len(same) >= RECURRING and np.mean(is_hit) >= 0.5
        is_normal = recurs or lasted > THROUGHOUT * seconds
        is_normal = is_normal and all(episode.may_be_normal for episode in same)
        (throughout if is_normal else left_out).extend(same)
    return left_out, throughout
