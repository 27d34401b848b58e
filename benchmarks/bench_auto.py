"""How well `auto` detects, beside LightGBM and the distance to the nearest normal row.

Each figure is a mean over the seeds. By part: `python -m benchmarks.bench_auto known|unseen`.
"""

import sys
from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.neighbors import NearestNeighbors

from benchmarks.measure import DATA, print_table
from flowwarden.classify.rows.encoding import TableEncoder
from flowwarden.classify.rows.labelled_rows import Rows, labelled_rows
from flowwarden.classify.training.auto import fit_detecting
from flowwarden.classify.training.panel import attack_odds
from flowwarden.classify.training.single import fit_single
from flowwarden.classify.training.table_fitting import examples_of
from flowwarden.detectors.detector_names import make_detector
from flowwarden.learning.calibration import threshold_for
from flowwarden.learning.splits import hold_out

SEEDS = range(5)
RATE = 0.01
ATTACK_ROWS = 1000  # of each class, at most, in training
TABLES = {
    "WUSTL-EHMS": ("wustl-ehms", None),
    "CICIoT2023": ("ciciot2023", "label_multiclass"),
    "NSL-KDD": ("nsl-kdd/KDDTrain+_20Percent.txt.xz", None),
    "CICIDS2017": ("cicids2017/hif_cicids2017_sample.csv.xz", None),
    "CICIDS2017, corrected": ("cicids2017-improved", None),
}
FAMILIES = {
    "CICIDS2017, corrected": ("Botnet", "DoS", "^Infiltration$", "Patator", "Portscan", "Web"),
    "WUSTL-EHMS": ("Data Alteration", "Spoofing"),
    "CICIoT2023": ("DoS", "Mirai", "Recon", "Spoofing", "BruteForce", "Web|Uploading|Malware"),
}


@cache
def table(name: str) -> Rows:
    path, label = TABLES[name]
    return labelled_rows(DATA / "tables" / path, label)


def parted(name: str, seed: int) -> tuple[Rows, Rows]:
    rows, random = table(name), np.random.default_rng(seed)
    classes = rows.class_numbers()
    held = hold_out(classes, rows.groups, 0.3, seed, rows.times)
    taken = ~held
    for number in range(len(rows.normal), classes.max() + 1):
        taken[random.permutation(np.flatnonzero(~held & (classes == number)))[ATTACK_ROWS:]] = False
    return rows.where(taken), rows.where(held)


def figures(training: Rows, normal: Rows, attacks: Rows, seed: int) -> list[float]:
    """Each detector's recall at `RATE` of the test's normal rows; then `auto` at its threshold."""
    encoder = TableEncoder.fit(training.features)
    examples = examples_of(training, encoder)
    tested = [encoder.transform(rows.features) for rows in (normal, attacks)]
    auto, _ = fit_detecting(examples, RATE, seed)
    boosted = fit_single(make_detector("lightgbm", seed), examples, RATE, seed).classifier
    nearest = NearestNeighbors(n_neighbors=1).fit(examples.matrix[examples.is_normal])
    verdicts = [auto.decide(rows) for rows in tested]
    scores = (
        [score for _, score in verdicts],
        [attack_odds(boosted.probabilities(rows)) for rows in tested],
        [nearest.kneighbors(rows)[0] for rows in tested],
    )
    recalls = [(high > threshold_for(low.ravel(), RATE)).mean() for low, high in scores]
    return [*recalls, *((classes != 0).mean() for classes, _ in reversed(verdicts))]


def known(name: str, seed: int) -> list[float]:
    training, test = parted(name, seed)
    is_normal = test.labels.is_in(test.normal).to_numpy()
    return figures(training, test.where(is_normal), test.where(~is_normal), seed)


def unseen(name: str, family: str, seed: int) -> list[float]:
    (training, test), rows = parted(name, seed), table(name)
    return figures(
        training.where(~training.labels.str.contains(family).to_numpy()),
        test.where(test.labels.is_in(test.normal).to_numpy()),
        rows.where(rows.labels.str.contains(family).to_numpy()),
        seed,
    )


def line(title: str, runs: np.ndarray) -> list[str]:
    """`runs` is (seeds, figures)."""
    *recalls, false_alarms = runs.mean(axis=0)
    span = f"{runs[:, 0].min():.3f} to {runs[:, 0].max():.3f}"
    return [title, *(f"{recall:.3f}" for recall in recalls), f"{false_alarms:.1%}", span]


HEADER = "auto", "LightGBM", "Nearest", "auto at its threshold", "False alarms", "auto's seeds"


def known_attacks(*names: str) -> None:
    lines = (line(n, np.array([known(n, seed) for seed in SEEDS])) for n in names or TABLES)
    print_table(("Known attacks", *HEADER), list(lines))


def unseen_attacks(*names: str) -> None:
    for name in names or FAMILIES:
        runs = np.array([[unseen(name, f, seed) for seed in SEEDS] for f in FAMILIES[name]])
        lines = [*map(line, FAMILIES[name], runs), line("mean", runs.mean(axis=0))]
        print_table((f"Left out of {name}", *HEADER), lines)


PARTS: dict[str, Callable[..., None]] = {"known": known_attacks, "unseen": unseen_attacks}


def main() -> None:
    if not (DATA / "tables").is_dir():
        print(f"No public tables in {DATA}; set FLOWWARDEN_DATA.")
        return
    for part in PARTS.values():
        part()


if __name__ == "__main__":
    PARTS[sys.argv[1]](*sys.argv[2:])
