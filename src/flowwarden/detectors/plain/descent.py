"""Mini-batches and the optimisers that the RBMs and networks share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from flowwarden.detectors.plain.scorer import blocks

MAX_EPOCHS = 500


class Optimiser(Protocol):
    def step(self, parameters: np.ndarray, gradient: np.ndarray, epoch: int) -> None:
        """Moves the parameters against the gradient, which it may overwrite."""


@dataclass
class Momentum:
    rate: float
    momentum: float
    early_momentum: float | None = None  # in the first five epochs
    velocity: np.ndarray | float = 0.0

    def step(self, parameters: np.ndarray, gradient: np.ndarray, epoch: int) -> None:
        early = self.early_momentum if epoch < 5 else None
        gradient *= self.rate
        self.velocity *= self.momentum if early is None else early
        self.velocity += gradient
        parameters -= self.velocity


@dataclass
class Adam:
    """Adam, or with `nesterov` Nadam at a constant first decay."""

    rate: float = 1e-3
    nesterov: bool = False
    decays: tuple[float, float] = (0.9, 0.999)
    steps: int = field(default=0, init=False)
    mean: np.ndarray | float = field(default=0.0, init=False)
    square: np.ndarray | float = field(default=0.0, init=False)

    def step(self, parameters: np.ndarray, gradient: np.ndarray, epoch: int) -> None:
        first, second = self.decays
        self.steps += 1
        self.mean += (1 - first) * (gradient - self.mean)
        self.square += (1 - second) * (gradient * gradient - self.square)
        if self.nesterov:
            direction = self.mean * (first / (1 - first ** (self.steps + 1)))
            direction += gradient * ((1 - first) / (1 - first**self.steps))
        else:
            direction = self.mean / (1 - first**self.steps)
        parameters -= (
            self.rate * direction / (np.sqrt(self.square / (1 - second**self.steps)) + 1e-8)
        )


@dataclass(frozen=True)
class Schedule:
    epochs: int | None = None  # None: as many as make `updates`, from 1 to 500
    batch: int = 100
    updates: int = 10_000

    def size(self, count: int) -> tuple[int, int]:
        """The epochs over this many rows, and the updates in each."""
        updates = -(-count // self.batch)
        within_budget = min(MAX_EPOCHS, max(1, self.updates // updates))
        return within_budget if self.epochs is None else self.epochs, updates

    def batches(self, count: int, random: np.random.Generator) -> Iterator[tuple[int, np.ndarray]]:
        """The epoch and the row indices of each update.

        Meanwhile BLAS keeps to one thread: products this small are slower when shared out.
        """
        with _libraries().limit(limits=1, user_api="blas"):
            for epoch in range(self.size(count)[0]):
                order = random.permutation(count)
                for block in blocks(count, self.batch):
                    yield epoch, order[block]


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
