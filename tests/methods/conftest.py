import numpy as np
import pytest

from flowwarden.detectors.scorers import load_scorer
from flowwarden.packing import Packed


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def blobs(random):
    """600 rows of 8 features, in three classes of unequal size that barely overlap."""
    labels = random.choice(3, 600, p=[0.6, 0.3, 0.1])
    return 2 * random.normal(size=(3, 8))[labels] + random.normal(size=(600, 8)), labels


@pytest.fixture
def reloaded():
    return lambda saved: load_scorer(Packed.from_bytes(saved.pack().to_bytes()))
