"""Restricted Boltzmann machines with binary hidden units, trained by one-step divergence."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from flowwarden.detectors.plain.descent import Momentum, Optimiser, Schedule
from flowwarden.detectors.plain.layers import Layer, sigmoid
from flowwarden.detectors.plain.scorer import Scorer, Seed, require

VISIBLE_MEANS = {"gaussian": "identity", "bernoulli": "sigmoid"}


def paper_momentum(rate: float = 1e-3) -> Momentum:
    return Momentum(rate, 0.9, early_momentum=0.5)


@dataclass(eq=False)
class Machine(Scorer):
    """Gaussian visible units expect z-scored rows, and Bernoulli ones rows in [0, 1]."""

    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    visible: str = "gaussian"

    kind = "rbm"
    axes: ClassVar = {"weights": "io", "visible_bias": "i", "hidden_bias": "o"}

    @classmethod
    def start(
        cls, features: int, units: int = 50, visible: str = "gaussian", seed: Seed = 0
    ) -> Self:
        require(visible in VISIBLE_MEANS, "visible units are gaussian or bernoulli")
        weights = np.random.default_rng(seed).normal(0, 0.01, (features, units))
        return cls(weights, np.zeros(features), np.zeros(units), visible)

    def train(
        self,
        rows: np.ndarray,
        schedule: Schedule | None = None,
        optimiser: Optimiser | None = None,
        seed: Seed = 0,
    ) -> Self:
        schedule, optimiser = schedule or Schedule(), optimiser or paper_momentum()
        random = np.random.default_rng(seed)
        divergence = Divergence(self, min(schedule.batch, len(rows)))
        for epoch, batch in schedule.batches(len(rows), random):
            gradient = divergence.gradient(rows.take(batch, axis=0), random)
            optimiser.step(divergence.parameters, gradient, epoch)
        learned = divergence.parameters
        require(np.isfinite(learned).all(), "the RBM diverged; scale the rows or lower the rate")
        self.weights = learned[:-1, :-1].copy()
        self.visible_bias, self.hidden_bias = learned[:-1, -1].copy(), learned[-1, :-1].copy()
        return self

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """p(h = 1 | v)"""
        return Layer(self.weights, self.hidden_bias, "sigmoid").transform(rows)

    def reconstruct(self, rows: np.ndarray) -> np.ndarray:
        down = Layer(self.weights.T, self.visible_bias, VISIBLE_MEANS[self.visible])
        return down.transform(self.transform(rows))

    def free_energy(self, rows: np.ndarray) -> np.ndarray:
        hidden = np.logaddexp(0, rows @ self.weights + self.hidden_bias).sum(axis=1)
        if self.visible == "gaussian":
            return 0.5 * np.square(rows - self.visible_bias).sum(axis=1) - hidden
        return -(rows @ self.visible_bias) - hidden

    def check(self) -> None:
        super().check()
        require(self.visible in VISIBLE_MEANS, "unknown visible units")


class Divergence:
    """The CD-1 gradient. Each side has one more unit, always on, whose weights are the biases.

    With the data stacked on its reconstruction, one product then gives the whole gradient.
    """

    def __init__(self, machine: Machine, batch: int) -> None:
        self.is_bernoulli = machine.visible == "bernoulli"
        self.parameters = np.block(
            [[machine.weights, machine.visible_bias[:, None]], [machine.hidden_bias, 0]]
        ).astype(np.float32)
        self._visible = np.ones((2 * batch, self.parameters.shape[0]), np.float32)
        self._hidden = np.ones((2 * batch, self.parameters.shape[1]), np.float32)

    def gradient(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        count = len(rows)
        visible, hidden = self._visible[: 2 * count], self._hidden[: 2 * count]
        data, dream = visible[:count], visible[count:]
        awake, asleep = hidden[:count], hidden[count:]
        data[:, :-1] = rows
        sigmoid(np.matmul(data, self.parameters, out=awake))[:, -1] = 1
        np.less(random.random(awake.shape, np.float32), awake, out=asleep)
        np.matmul(asleep, self.parameters.T, out=dream)
        (sigmoid(dream) if self.is_bernoulli else dream)[:, -1] = 1
        sigmoid(np.matmul(dream, self.parameters, out=asleep))[:, -1] = 1
        awake *= -1 / count
        asleep *= 1 / count
        return visible.T @ hidden
