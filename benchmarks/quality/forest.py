"""The baseline: an Isolation Forest for each device, on flow rows."""

import itertools
import subprocess
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as columns
from sklearn.ensemble import IsolationForest

import flowwarden
from benchmarks.measure import WORK
from benchmarks.quality.data import ATTACKS, Site
from flowwarden.incidents.evidence_table import HOLD

Rows = tuple[np.ndarray, np.ndarray]  # start in seconds, and features
NFSTREAM = WORK / "nfstream" / "bin" / "python"
SEEDS = range(5)
_EXPORT = """import sys, nfstream
flows = nfstream.NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0, n_meters=1)
flows.to_csv(sys.argv[2])"""


@cache
def our_rows(path: Path) -> Rows:
    flows = flowwarden.read_flows(path)
    features = flows.select(columns.numeric() | columns.boolean()).drop("src_port", "vlan")
    return flows["start"].dt.epoch("ms").to_numpy() / 1000, _matrix(features)


@cache
def nfstream_rows(path: Path) -> Rows:
    export = WORK / "quality" / "nfstream.csv"
    subprocess.run([NFSTREAM, "-c", _EXPORT, path, export], check=True)
    flows = pl.read_csv(export, infer_schema_length=None)
    measured = columns.starts_with("bidirectional_", "src2dst_", "dst2src_")
    features = flows.select(measured - columns.contains("_seen_"), "protocol", "dst_port")
    return flows["bidirectional_first_seen_ms"].to_numpy() / 1000, _matrix(features)


def _matrix(features: pl.DataFrame) -> np.ndarray:
    return features.cast(pl.Float64).fill_null(0).to_numpy()


def false_incidents(
    sites: list[Site], rows: Callable[[Path], Rows], found: int
) -> dict[str, list[int]]:
    """For each scaling and seed, the fewest with which forests find `found` of the laid attacks."""
    scalings = {"as they are": np.asarray, "logarithms": lambda x: np.log1p(np.abs(x))}
    return {
        name: [
            _fewest([_choices(site, rows, scale, seed) for site in sites], found) for seed in SEEDS
        ]
        for name, scale in scalings.items()
    }


def _choices(
    site: Site, rows: Callable[[Path], Rows], scale: Callable, seed: int
) -> list[tuple[int, int]]:
    """(attacks found, false incidents) at each threshold that is worth trying.

    One flow over the threshold finds an attack. Addresses are no features, so it finds it in
    every role.
    """
    forest = IsolationForest(random_state=seed).fit(scale(rows(site.learned)[1]))
    starts, features = rows(site.scanned)
    scores = -forest.score_samples(scale(features))
    peaks: Counter[float] = Counter()
    for attack in (attack for attack in ATTACKS if attack.is_counted):
        distinct = np.unique(rows(attack.path)[1], axis=0)
        peaks[-forest.score_samples(scale(distinct)).min()] += len(attack.roles)
    return [
        (sum(n for peak, n in peaks.items() if peak >= limit), _grouped(starts[scores >= limit]))
        for limit in (np.inf, *peaks)
    ]


def _grouped(times: np.ndarray) -> int:
    """As our incidents are: a device's alerts are one until `HOLD` seconds pass without any."""
    return int((np.diff(np.sort(times), prepend=-np.inf) > HOLD).sum())


def _fewest(choices: list[list[tuple[int, int]]], found: int) -> int:
    """Each device gets its own threshold, chosen with hindsight."""
    totals = (np.sum(choice, axis=0) for choice in itertools.product(*choices))
    return int(min(false for hits, false in totals if hits >= found))
