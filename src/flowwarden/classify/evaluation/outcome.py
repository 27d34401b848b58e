"""Testing a table model on labelled rows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from flowwarden.classify.rows.labelled_rows import check_class_count
from flowwarden.classify.rows.sampling import Sample
from flowwarden.classify.table_model import TableModel
from flowwarden.classify.training.table_fitting import Labelled
from flowwarden.errors import InputError
from flowwarden.learning.scores import measure
from flowwarden.tables.column_wording import listed
from flowwarden.tables.label_columns import means_normal, normal_classes, with_one_spelling
from flowwarden.text import counted

SAMPLE_CELLS = 200_000
SHUFFLED_CELLS = 30_000_000  # scored in all, to weigh the features


@dataclass(frozen=True)
class Outcome:
    model: TableModel
    metrics: dict[str, Any]
    notes: list[str]
    is_attack: np.ndarray  # in truth
    scores: np.ndarray
    weights: np.ndarray | None
    sample: pl.DataFrame  # of the test rows, with every class in it
    spread: tuple[pl.DataFrame, np.ndarray]  # an even sample, with the model's classes or -1


def score_model(
    model: TableModel,
    batches: Labelled,
    normal: Sequence[str] = (),
    weights: np.ndarray | None = None,
) -> Outcome:
    """`weights` says how many rows each stands for, where the rows are a sample."""
    sample, even, parts, seconds = Sample(0, SAMPLE_CELLS), Sample(0, SAMPLE_CELLS), [], 0.0
    for frame, labels in batches:
        began = time.perf_counter()
        verdicts = model.predict(frame)
        seconds += time.perf_counter() - began
        parts.append(verdicts.with_columns(label=labels, seen=model.trained_on(frame)))
        sample.add(frame, labels)
        even.add(frame, labels.clear(len(labels)))
    every = pl.concat(parts)
    rows = every.drop_nulls("label")
    if rows.is_empty():
        raise InputError("no test row has a label, so there is nothing to score against")
    truth, normal_names = _in_the_model_s_words(rows["label"], model, normal)
    scores = rows["score"].to_numpy()
    metrics = measure(truth, rows["prediction"], normal_names, scores, weights)
    metrics |= {"copies_of_training_rows": rows["seen"].sum(), "predict_seconds": round(seconds, 3)}
    notes = _notes(model, metrics, every.height - rows.height)
    is_attack = ~truth.is_in(normal_names).to_numpy()
    frame, _, numbers = even.finish()
    classes = np.full(every.height, -1)
    indices = {name: index for index, name in enumerate(model.classes)}
    classes[every["label"].is_not_null().to_numpy()] = truth.replace_strict(indices, default=-1)
    spread = frame, classes[numbers]
    return Outcome(model, metrics, notes, is_attack, scores, weights, sample.finish()[0], spread)


def _in_the_model_s_words(
    labels: pl.Series, model: TableModel, wanted: Sequence[str]
) -> tuple[pl.Series, list[str]]:
    """The labels as the model spells them, and the normal ones among them."""
    check_class_count(labels)
    labels = with_one_spelling(labels, model.classes)
    classes = sorted({*labels.unique(), *model.classes})
    named = normal_classes(classes, wanted) if wanted else filter(means_normal, classes)
    synonyms = [name for name in named if name not in model.classes]
    if len(model.normal) == 1:
        return labels.replace(dict.fromkeys(synonyms, model.normal[0])), model.normal
    return labels, [*model.normal, *synonyms]


def _notes(model: TableModel, metrics: dict[str, Any], unlabelled: int) -> list[str]:
    notes = []
    if copies := metrics["copies_of_training_rows"]:
        effect = ", and flatter the figures" if copies > metrics["rows"] / 100 else ""
        notes.append(f"Copies of training rows make up {copies:,} of the test rows{effect}.")
    if unlabelled:
        notes.append(f"Not scored, for want of a label: {counted(unlabelled, 'row')}.")
    if new := [c["class"] for c in metrics["classes"] if c["class"] not in model.classes]:
        notes.append(
            f"Not in training, so they can be caught but never named: {listed(new, 8)}. "
            "Binary accuracy counts them fairly."
        )
    return notes


def features_that_matter(outcome: Outcome, seed: int = 0) -> list[dict[str, Any]]:
    """Each column's share of how far the verdicts move when one column at a time is shuffled."""
    encoder, random = outcome.model.encoder, np.random.default_rng(seed)
    matrix = encoder.transform(outcome.sample)
    size = max(16, SHUFFLED_CELLS // (matrix.shape[1] * len(encoder.columns)))
    matrix = matrix[random.permutation(len(matrix))[: min(size, 1000)]]
    usual = outcome.model.decider.leaning(matrix)
    shifts, sources = {}, np.array(encoder.sources)
    for name in encoder.columns:
        own = np.flatnonzero(sources == name)
        shuffled = matrix.copy()
        shuffled[:, own] = np.roll(matrix[:, own], 1, axis=0)
        shifts[name] = np.abs(outcome.model.decider.leaning(shuffled) - usual).mean()
    total = sum(shifts.values()) or 1
    ranked = sorted(shifts, key=lambda name: -shifts[name])
    return [{"feature": name, "share": float(shifts[name] / total)} for name in ranked]
