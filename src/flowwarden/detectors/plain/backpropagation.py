"""Feed-forward networks trained by back-propagation."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise

import numpy as np

from flowwarden.detectors.plain.descent import Optimiser, Schedule
from flowwarden.detectors.plain.layers import Chain, Layer, Stages

STAGES = 25
SLOPES = {"relu": lambda output: output > 0, "sigmoid": lambda output: output * (1 - output)}


class Network:
    """The loss is cross-entropy, on a softmax or a sigmoid output."""

    def __init__(
        self,
        sizes: Sequence[int],
        activations: Sequence[str],
        random: np.random.Generator,
        dtype: type = np.float32,
    ) -> None:
        self.random = random
        self.stages = Stages("epoch", [], [])
        # The layers are views of one vector, so that an optimiser's step is a few calls.
        self.parameters: np.ndarray = np.zeros(sum((i + 1) * o for i, o in pairwise(sizes)), dtype)
        self._gradient = np.zeros_like(self.parameters)
        self.layers = _views(self.parameters, sizes, activations)
        self._changes = _views(self._gradient, sizes, activations)
        for layer in self.layers:
            shape = layer.weights.shape
            layer.weights[:] = random.normal(0, np.sqrt(2 / sum(shape)), shape)

    def gradient(self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of the mean weighted loss."""
        values = [rows]
        for layer in self.layers:
            values.append(layer.transform(values[-1]))
        error = (values.pop() - targets) * (weights / len(rows))[:, None]
        for depth in reversed(range(len(self.layers))):
            np.matmul(values[depth].T, error, out=self._changes[depth].weights)
            error.sum(axis=0, out=self._changes[depth].bias)
            if depth:
                error = error @ self.layers[depth].weights.T
                error *= SLOPES[self.layers[depth - 1].activation](values[depth])
        return self._gradient

    def train(
        self,
        rows: np.ndarray,
        targets: np.ndarray,
        schedule: Schedule,
        optimiser: Optimiser,
        weights: np.ndarray | None = None,
    ) -> list[Layer]:
        weights = np.ones(len(rows)) if weights is None else weights
        parts = [np.asarray(part, self.parameters.dtype) for part in (rows, targets, weights)]
        epochs, per_epoch = schedule.size(len(rows))
        # Closer together at the start, where the loss falls fastest.
        kept = set(np.ceil(np.linspace(0, 1, STAGES + 1) ** 2 * epochs * per_epoch).tolist())
        for update, (epoch, batch) in enumerate(schedule.batches(len(rows), self.random), 1):
            gradient = self.gradient(*(part.take(batch, axis=0) for part in parts))
            optimiser.step(self.parameters, gradient, epoch)
            if update in kept:
                self.stages.steps.append(update / per_epoch)
                self.stages.classifiers.append(Chain(deepcopy(tuple(self.layers))))
        return self.layers


def _views(vector: np.ndarray, sizes: Sequence[int], activations: Sequence[str]) -> list[Layer]:
    layers = []
    for (inputs, outputs), activation in zip(pairwise(sizes), activations, strict=True):
        matrix, vector = np.split(vector, [(inputs + 1) * outputs])
        matrix = matrix.reshape(inputs + 1, outputs)
        layers.append(Layer(matrix[:-1], matrix[-1], activation))
    return layers
