"""What a trained detector makes of rows, and which of a row's columns weighed most."""

import numpy as np
import polars as pl

from flowwarden.classify.table_model import UNKNOWN_ATTACK
from flowwarden.classify.training.deciders import Single
from flowwarden.classify.training.panel import attack_odds
from flowwarden.network.classifiers.carried_detectors import CarriedDetector
from flowwarden.network.classifiers.fitting_rows import columns_read
from flowwarden.network.classifiers.flagged_runs import UNFLAGGED
from flowwarden.network.detections.facts import quoted
from flowwarden.tables.column_wording import column_key

MAX_WEIGHED = 3
LEAST_WEIGHT = 0.1  # of the heaviest


class RowJudge:
    def __init__(self, detector: CarriedDetector) -> None:
        self.model, self.columns = detector.model, columns_read(detector.model, detector.kind)
        self.classes, self._decider = self.model.classes, self.model.decider
        encoder = self.model.encoder
        spelled = {column_key(name): name for name in self.columns}
        self._names = np.array([spelled[column_key(name)] for name in encoder.columns])
        # For each of the table's columns, which of the matrix's come from it.
        self._masks = np.array(encoder.columns)[:, None] == np.array(encoder.sources)

    def class_name(self, verdict: int) -> str:
        return self.classes[verdict] if verdict >= 0 else UNKNOWN_ATTACK

    def verdicts(self, matrix: np.ndarray) -> np.ndarray:
        """Each row's class of attack, or UNFLAGGED."""
        classes, _ = self._decider.decide(matrix)
        return np.where((classes >= 0) & (classes < self._decider.normal_count), UNFLAGGED, classes)

    def chances(self, matrix: np.ndarray) -> np.ndarray:
        assert isinstance(self._decider, Single)
        return self._decider.classifier.probabilities(matrix)

    def learn(self, rows: np.ndarray, names: list[str]) -> None:
        """Be the trained detector with these answers added, and no earlier ones."""
        trained, update = self.model.decider, self.model.update
        assert update and isinstance(trained, Single)
        self.classes = list(dict.fromkeys([*self.model.classes, *names]))
        labels = np.array([self.classes.index(name) for name in names], int)
        classifier = update.applied(trained.classifier, rows, labels)
        self._decider = trained.taught(classifier, rows, labels)

    def heaviest(self, row: np.ndarray, table: pl.DataFrame, at: int) -> str:
        """`row` is the table's row `at`, encoded.

        Each column is tried as a normal row has it, and alone in a normal row.
        """
        usual = self.model.usual_row
        usual = np.zeros_like(row) if usual is None else usual
        masks = self._masks[differs := (self._masks & (row != usual)).any(axis=1)]
        if not len(masks):
            return ""
        tried = np.vstack([row, usual, np.where(masks, usual, row), np.where(masks, row, usual)])
        suspicion = self._suspicion(tried)
        without, alone = suspicion[2:].reshape(2, -1)
        weights = (suspicion[0] - without) + (alone - suspicion[1])
        names = self._names[differs].tolist()
        return ", ".join(
            f"{names[index]} {_spelled(table[names[index]][at])}"
            for index in np.argsort(-weights, kind="stable")[:MAX_WEIGHED]
            if weights[index] > max(LEAST_WEIGHT * weights.max(), 0)
        )

    def _suspicion(self, matrix: np.ndarray) -> np.ndarray:
        if isinstance(self._decider, Single):
            return attack_odds(self.chances(matrix), self._decider.normal_count)
        return self._decider.decide(matrix)[1]


def _spelled(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return quoted(str(value))
