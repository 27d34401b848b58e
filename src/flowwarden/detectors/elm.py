"""(c) The dropout-regularised ELM, and its tuning by mayfly search (Khan et al. 2023)."""

import numpy as np

from flowwarden.detectors.base import FitData, StreamingDetector, hold_out, settings
from flowwarden.detectors.plain.elm_solving import Moments, first_units, random_layer, with_outputs
from flowwarden.detectors.plain.layers import Chain, Stages
from flowwarden.detectors.plain.mayfly_search import SEARCHES, Range, settings_at

VALIDATION_SHARE, VALIDATION_ROWS = 0.25, 5_000


@settings
class DropoutELM(StreamingDetector):
    """Random ReLU units, and output weights that change little when units are dropped.

    Args:
        units: Of the random layer.
        penalty: The weight of the change that dropout would cause.
        keep: The probability that a unit is not dropped.
        ridge: The penalty on the output weights.
    """

    units: int = 512
    penalty: float = 1e-4
    keep: float = 0.5
    ridge: float = 1e-3

    def _start(self, examples: FitData) -> None:
        self.hidden_ = random_layer(examples.every_row, self.units, "relu", self._seed())
        self.moments_ = Moments.empty(self.units, examples.classes)

    def _add(self, examples: FitData) -> None:
        self.moments_.add(self.hidden_, examples.rows, examples.labels, examples.weights)

    def _solve(self) -> Chain:
        return with_outputs(self.hidden_, self.moments_.solve(self.penalty, self.ridge, self.keep))


@settings
class MayflyELM(StreamingDetector):
    """A `DropoutELM` whose units, penalty and ridge are searched for on held-out rows.

    A smaller layer is the start of the largest, so one Gram matrix serves every candidate.
    `best_params_` holds the choice, and `points_` and `losses_` every candidate in turn.

    Args:
        max_units: The largest layer that is tried.
        pairs: Of mayflies.
        generations: Of the search, which tries pairs * (2 + 4 * generations) candidates.
        search: `mayfly`, or `random` at the same cost.
    """

    max_units: int = 1024
    pairs: int = 10
    generations: int = 4
    search: str = "mayfly"

    def _start(self, examples: FitData) -> None:
        random = np.random.default_rng(self._seed())
        largest = min(self.max_units, max(8, len(examples.rows)))
        hidden = random_layer(examples.every_row, largest, "relu", random)
        held = hold_out(examples.labels, VALIDATION_SHARE, VALIDATION_ROWS, random)
        trial = ElmTrial(hidden, examples.only(~held), examples.only(held if held.any() else ~held))
        space = search_space(largest)
        search = SEARCHES[self.search](
            lambda point: trial.loss(**settings_at(point, space)),
            len(space),
            self.pairs,
            self.generations,
            random,
        )
        self.points_, self.losses_ = np.array(search.points), np.array(search.losses)
        self.best_params_ = settings_at(search.best, space)
        self.stages_ = self._leaders(trial, space)
        units = int(self.best_params_["units"])
        self.hidden_ = first_units(hidden, units)
        self.moments_ = Moments.empty(units, examples.classes)

    def _leaders(self, trial: "ElmTrial", space: dict[str, Range]) -> Stages:
        """The best candidate so far: the first one, and then after every `pairs` of them."""
        tried = sorted({1, *range(self.pairs, len(self.losses_) + 1, self.pairs)})
        leaders = [int(self.losses_[:count].argmin()) for count in tried]
        made = {at: trial.classifier(**settings_at(self.points_[at], space)) for at in set(leaders)}
        return Stages("candidate", list(tried), [made[at] for at in leaders])

    def _add(self, examples: FitData) -> None:
        self.moments_.add(self.hidden_, examples.rows, examples.labels, examples.weights)

    def _solve(self) -> Chain:
        best = self.best_params_
        return with_outputs(self.hidden_, self.moments_.solve(best["penalty"], best["ridge"]))


def search_space(max_units: int) -> dict[str, Range]:
    return {
        "units": Range(max(1, max_units // 16), max_units, log=True),
        "penalty": Range(1e-7, 1.0, log=True),
        "ridge": Range(1e-4, 100.0, log=True),
    }


class ElmTrial:
    """Scores a candidate with one solve and one product, without touching the training rows."""

    def __init__(self, hidden: Chain, training: FitData, held: FitData) -> None:
        self.hidden = hidden
        self.moments = Moments.empty(hidden.n_outputs, training.classes)
        self.moments.add(hidden, training.rows, training.labels, training.weights)
        self.values = np.ascontiguousarray(hidden.transform(held.rows).T)
        self.labels, self.targets = held.labels, held.one_hot()
        self.weights = held.relative_weights()

    def classifier(self, units: float, penalty: float, ridge: float) -> Chain:
        weights = self.moments.solve(penalty, ridge, units=int(units))
        return with_outputs(first_units(self.hidden, int(units)), weights)

    def loss(self, units: float, penalty: float, ridge: float) -> float:
        """The error rate. The squared error, worth less than one row, breaks its many ties."""
        weights = self.moments.solve(penalty, ridge, units=int(units))
        outputs = self.values[: int(units)].T @ weights.astype(self.values.dtype)
        squared = float(np.square(outputs - self.targets).mean())
        wrong = float((outputs.argmax(axis=1) != self.labels) @ self.weights)
        return (wrong + squared / (1 + squared)) / len(self.labels)
