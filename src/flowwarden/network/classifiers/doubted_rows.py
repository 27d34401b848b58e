"""The online ELM asks about rows that it doubts, and learns the answers (Gao et al. 2021).

A question is a `low` incident that holds its row, so Review, labels and undo are the usual ones.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from flowwarden.incidents.lessons import NORMAL, Label
from flowwarden.network.classifiers.classifier_findings import kind_of_class

DOUBTED_BELOW = 0.8  # the probability of the likeliest class
FIRST_QUESTIONS, QUESTION_EVERY = 5, 3600  # at once, and then one in so many seconds
MAX_REMEMBERED = 200  # rows that were asked about
MAX_ANSWERS = 1000  # the latest
ALIKE_WITHIN = 1.0  # the distance between two rows, in standard deviations


@dataclass
class Doubts:
    asked: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
    rested: int = 0  # the tick from which it may ask `FIRST_QUESTIONS` at once again

    @property
    def next_tick(self) -> int:
        return self.rested - (FIRST_QUESTIONS - 1) * QUESTION_EVERY

    def chosen(self, ticks: np.ndarray, matrix: np.ndarray, chances: np.ndarray) -> Iterator[int]:
        """The doubted rows, as far as the budget goes, that are unlike those asked before."""
        indexes = np.flatnonzero((chances.max(axis=1) < DOUBTED_BELOW) & (ticks >= self.next_tick))
        for row in self.asked:
            indexes = _unlike(row, matrix, indexes)
        while len(indexes):
            index = int(indexes[0])
            self.rested = max(self.rested, int(ticks[index])) + QUESTION_EVERY
            self.asked = np.vstack([*self.asked[1 - MAX_REMEMBERED :], matrix[index]])
            yield index
            indexes = _unlike(matrix[index], matrix, indexes[ticks[indexes] >= self.next_tick])


def _unlike(row: np.ndarray, matrix: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    return indexes[np.linalg.norm(matrix[indexes] - row, axis=1) > ALIKE_WITHIN]


def row_name(row: np.ndarray) -> str:
    return hashlib.sha256(row.tobytes()).hexdigest()[:8]


def as_features(key: str, row: np.ndarray) -> dict[str, float]:
    """The encoded row, under names that only this detector knows."""
    return {f"row.{key}.{index}": value for index, value in enumerate(row.tolist())}


def answers(
    labels: Sequence[Label], key: str, width: int, classes: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """The rows of this detector's answered questions, and each one's class."""
    names = list(as_features(key, np.zeros(width)))
    own = [label for label in labels if names[0] in label.case.features][-MAX_ANSWERS:]
    rows = [[label.case.features.get(name, 0) for name in names] for label in own]
    spelled = {kind_of_class(name): name for name in classes} | {NORMAL: classes[0]}
    return (
        np.array(rows, np.float32).reshape(-1, width),
        [spelled.get(label.kind, label.kind) for label in own],
    )
