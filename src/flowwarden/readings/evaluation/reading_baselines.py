"""Isolation Forest, PCA and the nearest neighbour on the same readings, each calibrated."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from flowwarden.learning.calibration import threshold_for
from flowwarden.readings.inputs.aligned_rows import MAX_RELATED, Aligner
from flowwarden.readings.inputs.sensor_table import SensorTable

FALSE_ALARMS = 0.01
SMOOTHED = 6  # rows
MIN_ROWS = 50
_FIT_ROWS, _NEIGHBOURS = 50_000, 8_000
Scorer = Callable[[np.ndarray], np.ndarray]


def _isolation_forest(rows: np.ndarray) -> Scorer:
    forest = IsolationForest(random_state=0).fit(rows)
    return lambda new: -forest.score_samples(new)


def _pca(rows: np.ndarray) -> Scorer:
    """The squared distance from the components that hold 95% of the variance."""
    pca = PCA(svd_solver="full").fit(rows)
    shares = np.cumsum(np.nan_to_num(pca.explained_variance_ratio_))
    kept = pca.components_[: min(int(np.searchsorted(shares, 0.95)) + 1, rows.shape[1] - 1)]
    return lambda new: np.square(new - new @ kept.T @ kept).sum(axis=1)


def _nearest_neighbour(rows: np.ndarray) -> Scorer:
    index = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(
        rows[:: len(rows) // _NEIGHBOURS + 1]
    )
    return lambda new: index.kneighbors(new)[0][:, 0]


BASELINES = {
    "Isolation Forest": _isolation_forest,
    "PCA": _pca,
    "Nearest neighbour": _nearest_neighbour,
}


def as_matrix(table: SensorTable, names: Sequence[str], step: int) -> tuple[np.ndarray, np.ndarray]:
    """Row times, and (rows, sensors) in which each reading stands until the next."""
    names = names[:MAX_RELATED]
    aligner = Aligner(np.arange(len(names)), np.full(len(names), np.inf), table.grain(step))
    parts = [
        aligner.align(readings, np.zeros(len(readings.time), np.uint8))
        for readings in table.readings(table.numbers_in(names))
    ]
    return np.concatenate([p.time for p in parts]), np.hstack([p.values for p in parts]).T


def baseline_flags(normal: np.ndarray, judged: np.ndarray) -> dict[str, np.ndarray]:
    """Fitted to three quarters of the normal rows, with the threshold set on the last."""
    known = np.isfinite(normal).any(axis=0) & np.isfinite(judged).any(axis=0)
    if len(normal) < MIN_ROWS or not known.any():
        return {}
    scaler, cut = StandardScaler().fit(normal[:, known]), 3 * len(normal) // 4
    normal, judged = (np.nan_to_num(scaler.transform(rows[:, known])) for rows in (normal, judged))
    flags = {}
    for name, fit in BASELINES.items():
        score = fit(normal[: cut : cut // _FIT_ROWS + 1])
        threshold = threshold_for(_smoothed(score(normal[cut:])), FALSE_ALARMS)
        flags[name] = _smoothed(score(judged)) > threshold
    return flags


def cross_fitted_flags(rows: np.ndarray, is_normal: np.ndarray) -> dict[str, np.ndarray]:
    """With no training table: each half is judged by the normal rows of the other."""
    first = np.arange(len(rows)) < len(rows) // 2
    early, late = (baseline_flags(rows[is_normal & ~half], rows[half]) for half in (first, ~first))
    return {name: np.r_[early[name], late[name]] for name in early if name in late}


def _smoothed(scores: np.ndarray) -> np.ndarray:
    return pl.Series(scores).rolling_mean(SMOOTHED, min_samples=1).to_numpy()
