"""Nearest neighbours: the semi-supervised ELM's graph, and the noise check (Gao et al. 2021)."""

import numpy as np

from flowwarden.detectors.plain.scorer import blocks

REFERENCE_ROWS = 2048  # of each class, so that the noise check's cost is linear
OUTLIER_PERCENTILE = 99


def nearest(
    rows: np.ndarray, among: np.ndarray, count: int, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Indices and squared distances, (rows, count). `own` is each row's index `among`, or -1."""
    middle = among.mean(axis=0)
    rows, among = rows - middle, among - middle
    partial = rows @ (-2 * among.T)
    partial += np.einsum("ij,ij->i", among, among)
    every = np.arange(len(rows))
    partial[every[own >= 0], own[own >= 0]] = np.inf
    indices, squared = np.empty((len(rows), count), np.intp), np.empty((len(rows), count))
    for rank in range(count):  # for a few neighbours, faster than a partition
        found = indices[:, rank] = partial.argmin(axis=1)
        partial[every, found] = np.inf
        differences = rows - among[found]
        squared[:, rank] = np.einsum("ij,ij->i", differences, differences)
    return indices, squared


def edges(rows: np.ndarray, neighbours: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's neighbours and the weights exp(-d² / (2 mean d²))."""
    indices, squared = nearest(rows, rows, min(neighbours, len(rows) - 1), np.arange(len(rows)))
    return indices, np.exp(-squared * squared.size / max(2 * squared.sum(), 1e-30))


def roughness(rows: np.ndarray, values: np.ndarray, neighbours: int) -> np.ndarray:
    """valuesᵀ Λ values, for the Laplacian Λ of the rows' symmetric graph, which is never built."""
    indices, weights = edges(rows, neighbours)
    mutual = (indices[indices] == np.arange(len(rows))[:, None, None]).any(axis=2)
    weights[mutual] /= 2  # listed from both ends
    degrees = weights.sum(axis=1) + np.bincount(indices.ravel(), weights.ravel(), len(rows))
    values = values - values.mean(axis=0)  # Λ ignores a constant, but rounding does not
    pulls = degrees.astype(values.dtype)[:, None] * values
    pulls -= (2 * weights.astype(values.dtype)[:, None] @ values[indices])[:, 0]
    product = values.T @ pulls
    return (product + product.T) / 2


def distances_to_class(
    rows: np.ndarray, members: np.ndarray, asked: np.ndarray, neighbours: int
) -> np.ndarray:
    """The mean distance from each asked row to its nearest members, itself left out.

    `members` and `asked` index `rows`. NaN where the class has a single member.
    """
    reference = members[:: -(-len(members) // REFERENCE_ROWS)]
    count, means = min(neighbours, len(reference) - 1), np.full(len(asked), np.nan)
    index = np.full(len(rows), -1)
    index[reference] = np.arange(len(reference))
    for block in blocks(len(asked) if count else 0, 512):
        _, squared = nearest(rows[asked[block]], rows[reference], count, index[asked[block]])
        means[block] = np.sqrt(squared).mean(axis=1)
    return means


def outliers(rows: np.ndarray, labels: np.ndarray, neighbours: int = 5) -> np.ndarray:
    """Which rows are further from their class's nearest rows than 99% of that class."""
    flagged = np.zeros(len(rows), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        distances = distances_to_class(rows, members, members, neighbours)
        # "higher" flags nothing in a class too small to have a hundredth.
        flagged[members] = distances > np.percentile(distances, OUTLIER_PERCENTILE, method="higher")
    return flagged
