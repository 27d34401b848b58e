"""Sorting attacks that nobody has named into kinds, by k-means (Elsaeidy et al. 2019)."""

import numpy as np

from flowwarden.detectors.plain.prototypes import Prototypes, k_means
from flowwarden.detectors.plain.scorer import Seed


def find_groups(attacks: np.ndarray, count: int, seed: Seed = 0) -> Prototypes:
    """Up to `count` groups of scaled attack rows; `nearest(rows)` assigns rows to them."""
    return k_means(attacks, count, seed)


def regroup(rows: np.ndarray, is_attack: np.ndarray, groups: Prototypes) -> np.ndarray:
    """0 for a normal row, and from 1 up the group of an attack."""
    return np.where(is_attack, 1 + groups.nearest(rows), 0)
