import numpy as np
import polars as pl
import pytest

import flowwarden

CENTRES = {"normal": (6, 0, 2), "flood": (9, 3, 2), "scan": (3, 0, 5), "exfiltration": (6, 6, -1)}


def traffic(seed=0, **counts):
    """Rows of well-separated classes, labelled by construction."""
    random = np.random.default_rng(seed)
    labels = np.repeat(list(counts), list(counts.values()))
    logs = np.array([CENTRES[name] for name in labels]) + random.normal(0, 0.3, (len(labels), 3))
    columns = dict(zip(("bytes", "rate", "ports"), np.exp(logs).round(3).T, strict=True))
    service = random.choice(["mqtt", "http"], len(labels))
    return pl.DataFrame(columns | {"service": service, "label": labels})


@pytest.fixture(scope="session")
def table():
    return traffic(normal=400, flood=100, scan=100)


@pytest.fixture(scope="session")
def model(table):
    return flowwarden.train(table)
