"""What holds for every detector."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

from flowwarden import detectors
from flowwarden.detectors.detector_names import DETECTORS, make_detector
from flowwarden.errors import InputError

# Less work than the defaults, since each estimator is fitted some hundred times.
SMALL = {
    "updates": 150,
    "trees": 5,
    "rounds": 5,
    "pairs": 2,
    "generations": 1,
    "max_units": 64,
    "size": 2,
    "rates": (0.5,),
    "momenta": (0.5,),
    "members": (detectors.DropoutELM(units=64), detectors.NaiveBayes()),
}


def small(estimator):
    return estimator.set_params(**{k: v for k, v in SMALL.items() if k in estimator.get_params()})


@pytest.mark.parametrize("name", detectors.__all__)
def test_scikit_learns_checks(name):
    unlike = {"check_sample_weight_equivalence_on_dense_data": "scaling counts each row once"}
    estimator = small(getattr(detectors, name)())
    results = check_estimator(estimator, on_skip=None, expected_failed_checks=unlike)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("name", DETECTORS)
def test_it_learns_from_partly_labelled_rows_and_loads_the_same(name, blobs, reloaded):
    rows, labels = blobs[0].astype(np.float32), blobs[1]
    given = np.where(np.arange(600) < 400, labels, -1)
    detector = small(make_detector(name, 3)).fit(rows, given)
    assert list(detector.classes_) == [0, 1, 2]
    assert detector.score(rows[400:], labels[400:]) > 0.75
    probabilities = reloaded(detector).probabilities(rows)
    assert_array_equal(probabilities, detector.predict_proba(rows))
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    again = small(make_detector(name, 3)).fit(rows, given)
    assert again.pack().to_bytes() == detector.pack().to_bytes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", DETECTORS)
def test_a_lone_row_a_constant_column_and_a_wild_value(name, blobs):
    rows, labels = blobs[0][:80].astype(np.float32), blobs[1][:80].copy()
    rows[:, 0], labels[0] = 7, 3
    detector = small(make_detector(name)).fit(rows, labels)
    rows[1] = 1e30
    probabilities = detector.predict_proba(rows)
    assert probabilities.shape == (80, 4)
    assert np.isfinite(probabilities).all()


@pytest.mark.parametrize("name", DETECTORS)
def test_heavy_rows_outvote_light_ones(name):
    """Each row is there twice, with opposite labels, so only the weights tell."""
    rows = np.tile(np.random.default_rng(0).normal(size=(150, 3)), (2, 1))
    truth = rows[:150, 0] > 0
    labels, weights = np.r_[truth, ~truth].astype(int), np.repeat([1, 0.01], 150)
    for given, wanted in ((weights, truth), (weights[::-1], ~truth)):
        detector = small(make_detector(name)).fit(rows, labels, sample_weight=given)
        assert detector.score(rows[:150], wanted) > 0.7


@pytest.mark.parametrize("name", ["elm", "online-elm", "autoencoder-nb", "elm-committee"])
def test_a_weight_is_so_many_copies(name, blobs):
    rows, labels = blobs
    counts = np.random.default_rng(0).integers(0, 4, 400)
    weighted, copied = (small(make_detector(name)).fit(rows[:200], labels[:200]) for _ in range(2))
    weighted.partial_fit(rows[200:], labels[200:], sample_weight=counts)
    copied.partial_fit(rows[200:].repeat(counts, axis=0), labels[200:].repeat(counts))
    assert_allclose(weighted.predict_proba(rows), copied.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("name", ["StackedRBM", "ClosedFormAutoencoder"])
def test_a_transformer_names_its_outputs(name, blobs):
    transformer = small(getattr(detectors, name)()).set_output(transform="polars")
    columns = transformer.fit_transform(blobs[0]).columns
    assert columns == list(transformer.get_feature_names_out())
    assert columns[0] == f"{name.lower()}0"


def test_naive_bayes_still_ranks_rows_of_which_it_is_certain():
    rows = np.r_[np.linspace(0, 1, 20), np.linspace(9, 10, 20)][:, None]
    bayes = make_detector("naive-bayes").fit(rows, np.arange(40) // 20)
    doubts = bayes.predict_proba(np.float32([[9], [20], [500]]))[:, 0]
    assert 1e-9 > doubts[0] > doubts[1] > doubts[2] > 1e-30


def test_one_class_and_an_unknown_name_are_refused(blobs):
    with pytest.raises(InputError, match="1 class"):
        make_detector("elm").fit(blobs[0], np.where(blobs[1], 0, -1))
    with pytest.raises(InputError, match="choose from rbm"):
        make_detector("xgboost")


def test_the_seed_matters(blobs):
    one, other = (make_detector("elm", seed).fit(*blobs).pack().to_bytes() for seed in (0, 1))
    assert one != other


@pytest.mark.parametrize("name", ["mayfly-elm", "online-elm", "autoencoder-nb", "elm-committee"])
def test_partial_fit_continues_a_fit_however_the_rest_is_cut(name, blobs):
    rows, labels = blobs
    whole, pieces = (small(make_detector(name)).fit(rows[:200], labels[:200]) for _ in range(2))
    before = whole.predict_proba(rows)
    whole.partial_fit(rows[200:], labels[200:])
    for piece in np.array_split(np.arange(200, 600), 7):
        pieces.partial_fit(rows[piece], labels[piece])
    assert_allclose(pieces.predict_proba(rows), whole.predict_proba(rows), atol=1e-5)
    assert not np.array_equal(before, whole.predict_proba(rows))
    with pytest.raises(InputError, match="not among the classes"):
        whole.partial_fit(rows[:1], [9])


def test_plain_fitting_and_scoring_import_nothing_heavy():
    code = """
import pkgutil, sys, importlib
import flowwarden.detectors.plain as plain, flowwarden.detectors.detector_names
import flowwarden.detectors.scorers
from flowwarden.learning import label_noise
from flowwarden.learning import queries
from flowwarden.learning import regrouping
for module in pkgutil.iter_modules(plain.__path__):
    importlib.import_module(f"{plain.__name__}.{module.name}")
print(sorted({"sklearn", "scipy", "lightgbm", "numba", "polars"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs/reference/methods.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)
    assert (names["answers"] == load_digits().target).mean() > 0.75
    assert 4 <= names["tuned"].leaves <= 64
    assert all(f"`{name}`" in manual for name in DETECTORS)
