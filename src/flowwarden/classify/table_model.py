"""A model of rows: an encoder, a decider and the names of the classes."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from flowwarden.classify.rows.encoding import TableEncoder
from flowwarden.classify.training.deciders import DECIDERS, Decider, Single
from flowwarden.classify.training.examples import row_marks
from flowwarden.detectors.plain.layers import Stages
from flowwarden.detectors.plain.online_update import OnlineUpdate
from flowwarden.detectors.plain.scorer import require
from flowwarden.detectors.scorers import load_scorer
from flowwarden.learning.model_file import Model
from flowwarden.packing import Packed
from flowwarden.tables.table_reading import Table, as_frame

UNKNOWN_ATTACK = "unknown-attack"
PIECE_CELLS = 1 << 21
MAX_THREADS = 8


@dataclass(frozen=True)
class TrainingHistory:
    """How training went, for a report's curves. It is not saved."""

    stages: dict[str, Stages]  # of each part that learns step by step
    rows: np.ndarray  # some of the training rows, encoded
    classes: np.ndarray


@dataclass(eq=False)
class TableModel(Model):
    """What `train` returns. `classes` lists the normal classes first; `facts` is its history."""

    encoder: TableEncoder
    decider: Decider
    classes: list[str]  # the normal ones first
    training_marks: np.ndarray  # `row_marks` of the training rows, to notice them among test rows
    facts: dict[str, Any]  # where it came from
    usual_row: np.ndarray | None = None  # the median of the normal ones, encoded
    update: OnlineUpdate | None = None  # of an online ELM
    history: TrainingHistory | None = None

    kind = "table"

    @property
    def normal(self) -> list[str]:
        """The classes that are not attacks."""
        return self.classes[: self.decider.normal_count]

    @property
    def threshold(self) -> float:
        """The score above which a row is an attack."""
        return float(self.decider.alarm.scores(np.array(self.decider.alarm.threshold)))

    def predict(self, table: Table) -> pl.DataFrame:
        """`prediction`, `is_attack` and `score` for each row, in order."""
        frame = as_frame(table)
        return pl.concat(verdicts for _, verdicts in self.predict_batches([frame]))

    def predict_batches(
        self, frames: Iterable[pl.DataFrame]
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Pieces of the frames, in order, each with its predictions."""
        step = max(256, PIECE_CELLS // len(self.encoder.sources))
        pieces = (f.slice(start, step) for f in frames for start in range(0, f.height or 1, step))
        threads = min(os.cpu_count() or 1, MAX_THREADS)
        waiting: deque[tuple[pl.DataFrame, Future[pl.DataFrame]]] = deque()
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            for piece in pieces:
                waiting.append((piece, pool.submit(self._predict, piece)))
                if len(waiting) > 2 * threads:
                    done, verdicts = waiting.popleft()
                    yield done, verdicts.result()
            yield from ((done, verdicts.result()) for done, verdicts in waiting)

    def _predict(self, frame: pl.DataFrame) -> pl.DataFrame:
        matrix = self.encoder.transform(frame)
        classes, scores = self.decider.decide(matrix) if len(matrix) else np.empty((2, 0), int)
        return pl.DataFrame(
            {
                "prediction": pl.Series([*self.classes, UNKNOWN_ATTACK]).gather(classes),
                "is_attack": (classes < 0) | (classes >= self.decider.normal_count),
                "score": scores.astype(float).round(4),
            }
        )

    def trained_on(self, frame: pl.DataFrame) -> np.ndarray:
        """Marks the rows of which training saw a copy."""
        marks = row_marks(self.encoder.transform(frame))
        indexes = np.searchsorted(self.training_marks, marks) % len(self.training_marks)
        return self.training_marks[indexes] == marks

    def describe(self) -> dict[str, object]:
        about = {name.replace("_", " "): value for name, value in self.facts.items() if value}
        return about | {"threshold": round(self.threshold, 4), "features": self.encoder.columns}

    def pack(self) -> Packed:
        packed = Packed(
            {"classes": self.classes, "normal": len(self.normal), "about": self.facts},
            {"training_marks": self.training_marks},
        )
        packed.put("encoder", self.encoder.pack())
        packed.put("decider", self.decider.pack())
        if self.usual_row is not None:
            packed.arrays["usual_row"] = self.usual_row
        if self.update:
            packed.put("update", self.update.pack())
        return packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        encoder = TableEncoder.unpack(packed.part("encoder"))
        classes = [str(name) for name in packed.facts["classes"]]
        normal, marks = int(packed.facts["normal"]), packed.arrays["training_marks"]
        if not 0 < normal <= len(classes) or marks.ndim != 1 or not marks.size:
            raise ValueError("the model's parts do not fit together")
        part = packed.part("decider")
        sizes = len(encoder.sources), len(classes), normal
        decider = DECIDERS[part.facts["kind"]].unpack(part, *sizes)
        usual = packed.arrays.get("usual_row")
        update = load_scorer(packed.part("update")) if "update" in packed.facts else None
        require(usual is None or usual.shape == sizes[:1], "the usual row does not fit")
        if update:
            require(
                isinstance(decider, Single) and update.fits(decider.classifier), "no online ELM"
            )
        return cls(encoder, decider, classes, marks, dict(packed.facts["about"]), usual, update)
