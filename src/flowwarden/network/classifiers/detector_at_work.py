"""One trained detector on traffic: rows go in, and findings come out."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

from flowwarden.incidents.lessons import Lessons
from flowwarden.network.classifiers.carried_detectors import CarriedDetector
from flowwarden.network.classifiers.classifier_findings import question_finding, run_finding
from flowwarden.network.classifiers.doubted_rows import Doubts, answers, as_features, row_name
from flowwarden.network.classifiers.row_verdicts import RowJudge
from flowwarden.network.classifiers.run_counter import RunCounter
from flowwarden.network.finding import Finding
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.packing import Packed
from flowwarden.records import RowsToJudge, end_to_end, taken

# A finding, and what says which columns weighed most: that is costly, and many are never joined.
Unweighed = tuple[Finding, Callable[[], str]]
_THREADS = ThreadpoolController()


class DetectorAtWork:
    def __init__(self, detector: CarriedDetector, is_learning: bool) -> None:
        self.runs = RunCounter(detector, is_learning)
        self.judged = 0  # rows
        self.lacking: list[str] = []  # its columns that the source has not shown
        self._judge, self._doubts = RowJudge(detector), Doubts()
        self._lessons: Lessons | None = None

    @property
    def detector(self) -> CarriedDetector:
        return self.runs.detector

    def teach(self, lessons: Lessons | None) -> None:
        """It asks only where there are lessons, however few: elsewhere nobody could answer."""
        model = self.detector.model
        if lessons is not self._lessons and model.update:
            labels, width = lessons.labels if lessons else (), len(model.encoder.sources)
            self._judge.learn(*answers(labels, self.detector.key, width, model.classes))
            self._lessons = lessons

    def findings(self, parts: Sequence[RowsToJudge]) -> list[Unweighed]:
        encoder = self.detector.model.encoder
        tables = [part.table(part.heads["place"], self._judge.columns) for part in parts]
        lacking = [encoder.lacking(table) for table in tables]
        self.lacking = next(filter(None, lacking), self.lacking)
        whole = [index for index in range(len(parts)) if not lacking[index]]
        if not whole:
            return []
        heads = end_to_end(*(parts[index].heads for index in whole))
        table = pl.concat([tables[index] for index in whole], how="diagonal_relaxed")
        if (np.diff(heads["tick"]) < 0).any():  # as when one recording is laid over another
            order = np.argsort(heads["tick"], kind="stable")
            heads, table = taken(heads, order), table[order]
        self.judged += len(heads)
        matrix = encoder.transform(table)
        with _THREADS.limit(limits=1, user_api="blas"):  # The other core is reading packets.
            return [*self._of_runs(heads, table, matrix), *self._questions(heads, table, matrix)]

    def _of_runs(
        self, heads: np.ndarray, table: pl.DataFrame, matrix: np.ndarray
    ) -> Iterator[Unweighed]:
        verdicts = self._judge.verdicts(matrix)
        for news, usual in self.runs.count(heads, verdicts):
            row = int(news["row"])
            name = self._judge.class_name(verdicts[row])
            finding = run_finding(self.detector, heads[row], news, name, usual)
            yield finding, partial(self._weighed, table, matrix, row)

    def _questions(
        self, heads: np.ndarray, table: pl.DataFrame, matrix: np.ndarray
    ) -> Iterator[Unweighed]:
        if self._lessons is None or heads["tick"][-1] < self._doubts.next_tick:
            return
        chances = self._judge.chances(matrix)
        for row in self._doubts.chosen(heads["tick"], matrix, chances):
            guesses = dict(zip(self._judge.classes, chances[row].tolist(), strict=True))
            name = row_name(matrix[row])
            finding = question_finding(self.detector, heads[row], name, guesses)
            finding.features |= as_features(self.detector.key, matrix[row])
            yield finding, partial(self._weighed, table, matrix, row)

    def _weighed(self, table: pl.DataFrame, matrix: np.ndarray, row: int) -> str:
        with _THREADS.limit(limits=1, user_api="blas"):
            return self._judge.heaviest(matrix[row], table, row)

    def pack(self) -> Packed:
        packed = Packed()
        packed.put("runs", self.runs.pack())
        packed.put("doubts", pack_state(self._doubts))
        return packed

    def restore(self, packed: Packed) -> None:
        self.runs.restore(packed.part("runs"))
        self._doubts = unpack_state(packed.part("doubts"), Doubts())
