"""(b) The hybrid weighted deep belief network of DeepIoT.IDS, and its baselines (Maseer et al.)."""

import numpy as np

from flowwarden.detectors.base import Detector, FitData, settings
from flowwarden.detectors.plain.backpropagation import Network
from flowwarden.detectors.plain.boltzmann import Machine
from flowwarden.detectors.plain.descent import Adam, Schedule
from flowwarden.detectors.plain.layers import Chain, Layer, Scale
from flowwarden.detectors.plain.online_state import balanced_weights
from flowwarden.detectors.plain.scorer import Scorer

MIN_VARIANCE = 1e-6


@settings
class WeightedDBN(Detector):
    """The hybrid weighted deep belief network of Maseer et al.

    Layers are pre-trained with Adam, on unlabelled rows too, under a class-weighted Nadam head.

    Args:
        layers: How many are pre-trained.
        units: Of each layer.
        layer_kind: `gaussian`; or, for the paper's baselines, `bernoulli` or `autoencoder`.
        head_units: Of the head's hidden layer.
        weighted: Weigh every class alike, which teaches the head rare classes.
        restore_priors: Take out again the weighted head's expectation that all classes are as
            common.
        rate: The learning rate.
        batch: Rows in each step of descent.
        epochs: Passes over the rows. With None, as many as make `updates`, from 1 to 500.
        updates: The budget of steps of descent, where `epochs` is None. Each layer gets a tenth of
            it.
    """

    layers: int = 3
    units: int = 100
    layer_kind: str = "gaussian"
    head_units: int = 78
    weighted: bool = True
    restore_priors: bool = True
    rate: float = 1e-3
    batch: int = 128
    epochs: int | None = None
    updates: int = 20_000

    def _fit(self, examples: FitData) -> Chain:
        random = np.random.default_rng(self._seed())
        scale = Scale.min_max(examples.every_row)
        pretrain = self._encoders if self.layer_kind == "autoencoder" else self._machines
        features = Chain((scale, *pretrain(scale.transform(examples.every_row), random)))
        codes = features.transform(examples.rows)
        rescale = _whitening(codes)
        weights = balanced_weights(np.bincount(examples.labels, examples.weights)) ** self.weighted
        sizes = rescale.n_inputs, self.head_units, examples.classes
        network = Network(sizes, ("relu", "softmax"), random)
        head = network.train(
            rescale.transform(codes),
            examples.one_hot(),
            Schedule(self.epochs, self.batch, self.updates),
            Adam(self.rate, nesterov=True),
            weights[examples.labels] * examples.relative_weights(),
        )
        if self.restore_priors:
            for *_, last in (head, *(stage.steps for stage in network.stages.classifiers)):
                assert isinstance(last, Layer)
                last.bias -= np.log(weights)
        self.stages_ = network.stages.after(*features.steps, *rescale.steps)
        return Chain((*features.steps, *rescale.steps, *head))

    def _machines(self, rows: np.ndarray, random: np.random.Generator) -> list[Scorer]:
        steps: list[Scorer] = []
        for _ in range(self.layers):
            if steps and self.layer_kind == "gaussian":
                steps.append(Scale.z_score(rows))
                rows = steps[-1].transform(rows)
            machine = Machine.start(rows.shape[1], self.units, self.layer_kind, random)
            steps.append(machine.train(rows, self._pretraining(), Adam(self.rate), random))
            rows = machine.transform(rows)
        return steps

    def _encoders(self, rows: np.ndarray, random: np.random.Generator) -> list[Scorer]:
        sizes = [rows.shape[1], *[self.units] * (2 * self.layers - 1), rows.shape[1]]
        network = Network(sizes, ["relu"] * (len(sizes) - 2) + ["sigmoid"], random)
        return [*network.train(rows, rows, self._pretraining(), Adam(self.rate))[: self.layers]]

    def _pretraining(self) -> Schedule:
        return Schedule(self.epochs, self.batch, self.updates // 10)


def _whitening(codes: np.ndarray) -> Chain:
    """A linear map, so the head can express no more than before. But the top units nearly repeat
    one another, and without it descent hardly finds the small differences that mark rare classes.
    """
    scale = Scale.z_score(codes)
    scaled = scale.transform(codes[:: len(codes) // 50_000 + 1]).astype(np.float64)
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    return Chain(
        (scale, Layer(axes / np.sqrt(variances + MIN_VARIANCE), 0 * variances, "identity"))
    )
