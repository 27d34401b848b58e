"""(a) Stacked restricted Boltzmann machines under four heads (Elsaeidy et al. 2019)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import validate_data

from flowwarden.detectors.base import FLOATS, Detector, FitData, Seeded, settings
from flowwarden.detectors.baselines import SVM, RandomForest
from flowwarden.detectors.feed_forward import FFNN, AutoFFNN
from flowwarden.detectors.plain.boltzmann import Machine, paper_momentum
from flowwarden.detectors.plain.descent import Schedule
from flowwarden.detectors.plain.layers import Chain, Layer, Scale
from flowwarden.detectors.plain.prototypes import k_means
from flowwarden.detectors.plain.scorer import Scorer, require
from flowwarden.packing import Packed

HEADS = {
    "ffnn": FFNN(),
    "auto-ffnn": AutoFFNN(),
    "random-forest": RandomForest(),
    "svm": SVM(kernel="linear"),
}


@settings
class _Stacking(Seeded):
    """A stack of RBMs.

    Args:
        layers: How many RBMs.
        units: Hidden units of each.
        rate: The learning rate.
        batch: Rows in each step of descent.
        epochs: Passes over the rows. With None, as many as make `updates`, from 1 to 500.
        updates: The budget of steps of descent, where `epochs` is None.
    """

    layers: int = 1
    units: int = 50
    rate: float = 1e-3
    batch: int = 100
    epochs: int | None = None
    updates: int = 10_000

    def _fit_stack(self, rows: np.ndarray, visible: str = "gaussian") -> list[Scorer]:
        """One machine at a time, each on the rescaled output of the one before."""
        random = np.random.default_rng(self._seed())
        schedule = Schedule(self.epochs, self.batch, self.updates)
        steps: list[Scorer] = []
        for _ in range(self.layers):
            if steps:
                rows = steps[-1].transform(rows)
            scale = Scale.z_score(rows) if visible == "gaussian" else Scale.min_max(rows)
            rows = scale.transform(rows)
            machine = Machine.start(scale.n_inputs, self.units, visible, random)
            steps += [scale, machine.train(rows, schedule, paper_momentum(self.rate), random)]
        return steps


@settings
class StackedRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Stacking):
    """RBMs trained one upon another. `transform` gives the top one's hidden probabilities.

    Args:
        visible: `gaussian` or `bernoulli` visible units.
    """

    visible: str = "gaussian"

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        require(self.layers > 0, "a stack needs a layer")
        rows = validate_data(self, X, dtype=FLOATS)
        self.stack_ = Chain(tuple(self._fit_stack(rows, self.visible)))
        self._n_features_out = self.stack_.n_outputs
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        rows = self._rows(X)
        return self.stack_.transform(rows)

    def pack(self) -> Packed:
        return self.stack_.pack()


@settings
class RBMClassifier(Detector, _Stacking):
    """A head on Gaussian-Bernoulli RBMs, which unlabelled rows train too; 0 layers is the baseline.

    Args:
        head: `ffnn`, `auto-ffnn`, `random-forest`, `svm`, or one of these estimators.
        attack_groups: Above 1, k-means splits each attack class into this many groups. The head
            learns the groups, and a class's probability is the sum over its own.
        normal: The class that is not split; with None, the largest.
    """

    head: str | Detector = "ffnn"
    attack_groups: int = 1
    normal: object = None

    def _fit(self, examples: FitData) -> Chain:
        head = HEADS.get(self.head) if isinstance(self.head, str) else self.head
        require(head is not None, f"the head must be one of {', '.join(HEADS)}")
        steps = self._fit_stack(examples.every_row)
        codes = Chain(tuple(steps)).transform(examples.rows) if steps else examples.rows
        groups, owners = self._regroup(examples)
        head = clone(head).set_params(random_state=self._seed())
        head.fit(codes, groups, examples.weights)
        if hasattr(head, "stages_") and len(owners) == examples.classes:
            self.stages_ = head.stages_.after(*steps)
        steps += head.scorer().steps
        if len(owners) > examples.classes:
            sums = np.eye(examples.classes)[owners]
            steps.append(Layer(sums, np.zeros(examples.classes), "identity"))
        return Chain(tuple(steps))

    def _regroup(self, examples: FitData) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group, and each group's class."""
        groups = examples.labels * self.attack_groups
        if self.attack_groups > 1:
            largest = self.classes_[np.bincount(examples.labels).argmax()]
            normal = largest if self.normal is None else self.normal
            rows = Scale.z_score(examples.rows).transform(examples.rows)
            for label in np.flatnonzero(self.classes_ != normal):
                inside = examples.labels == label
                centres = k_means(rows[inside], self.attack_groups, self._seed())
                groups[inside] += centres.nearest(rows[inside])
        found, groups = np.unique(groups, return_inverse=True)
        return groups, found // self.attack_groups
