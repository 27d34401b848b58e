"""Nearest neighbours within a block of rows."""

import numpy as np


def nearest_others(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each row's nearest other rows, and their squared distances: (rows, count)."""
    count = min(count, len(rows) - 1)
    centred = rows - rows.mean(axis=0)
    lengths = np.einsum("ij,ij->i", centred, centred)
    partial = centred @ (-2 * centred.T)
    partial += lengths
    np.fill_diagonal(partial, np.inf)
    every = np.arange(len(rows))
    indices = np.empty((len(rows), count), np.intp)
    for rank in range(count):  # for a few neighbours, faster than a partition
        indices[:, rank] = partial.argmin(axis=1)
        partial[every, indices[:, rank]] = np.inf
    return indices, np.square(rows[indices] - rows[:, None]).sum(axis=2, dtype=np.float64)


def laplacian(rows: np.ndarray, neighbours: int) -> np.ndarray:
    """Λ of the symmetric nearest-neighbour graph; σ² is the mean squared length of an edge."""
    indices, squared = nearest_others(rows, neighbours)
    matrix = np.zeros((len(rows), len(rows)))
    if squared.size:
        weights = np.exp(-squared / max(2 * squared.mean(), 1e-30))
        own = np.arange(len(rows))[:, None]
        matrix[own, indices] = matrix[indices, own] = -weights
        np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrix
