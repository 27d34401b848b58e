"""The feed-forward heads of Elsaeidy et al. (2019)."""

from itertools import product

import numpy as np

from flowwarden.detectors.base import Detector, FitData, hold_out, settings
from flowwarden.detectors.plain.backpropagation import Network
from flowwarden.detectors.plain.descent import Momentum, Schedule
from flowwarden.detectors.plain.layers import Chain, Scale


@settings
class FFNN(Detector):
    """One sigmoid layer and a softmax.

    Args:
        units: Of the hidden layer.
        rate: The learning rate.
        momentum: The share of each step that carries over to the next.
        epochs: Passes over the rows. With None, as many as make `updates`, from 1 to 500.
        updates: The budget of steps of descent, where `epochs` is None.
    """

    units: int = 50
    rate: float = 0.3
    momentum: float = 0.2
    epochs: int | None = None
    updates: int = 10_000

    def _fit(self, examples: FitData) -> Chain:
        scale = Scale.z_score(examples.rows)
        sizes = scale.n_inputs, self.units, examples.classes
        network = Network(sizes, ("sigmoid", "softmax"), np.random.default_rng(self._seed()))
        layers = network.train(
            scale.transform(examples.rows),
            examples.one_hot(),
            Schedule(self.epochs, updates=self.updates),
            Momentum(self.rate, self.momentum),
            examples.relative_weights(),
        )
        self.stages_ = network.stages.after(scale)
        return Chain((scale, *layers))


@settings
class AutoFFNN(Detector):
    """The `FFNN` of the grid that is most accurate on held-out rows after a short training.

    Args:
        units: The sizes of hidden layer to try.
        rates: The learning rates to try.
        momenta: The momenta to try.
        epochs: Passes over the rows. With None, as many as make `updates`, from 1 to 500.
        updates: The budget of steps of descent, where `epochs` is None. Each trial gets a tenth of
            it.
    """

    units: tuple[int, ...] = (50, 100)
    rates: tuple[float, ...] = (0.2, 0.5, 0.8)
    momenta: tuple[float, ...] = (0.2, 0.5, 0.8)
    epochs: int | None = None
    updates: int = 10_000

    def _fit(self, examples: FitData) -> Chain:
        seed = self._seed()
        held = hold_out(examples.labels, 0.25, 10_000, np.random.default_rng(seed))
        training, validation = examples.only(~held), examples.only(held)

        def hits(candidate: dict) -> float:
            trial = FFNN(**candidate, epochs=self.epochs, updates=self.updates // 10)
            answers = trial._fit(training).probabilities(validation.rows).argmax(axis=1)
            return float((answers == validation.labels) @ validation.relative_weights())

        grid: list[dict] = [
            {"units": units, "rate": rate, "momentum": momentum, "random_state": seed}
            for units, rate, momentum in product(self.units, self.rates, self.momenta)
        ]
        self.best_params_: dict = max(grid, key=hits)
        best = FFNN(**self.best_params_, epochs=self.epochs, updates=self.updates)
        classifier = best._fit(examples)
        self.stages_ = best.stages_
        return classifier
