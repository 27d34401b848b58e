"""(e): the closed-form autoencoder; and the prototypes that stand beside it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_t
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

from flowwarden.detectors import AutoencoderNB
from flowwarden.detectors.plain.closed_form import INVERSES, Autoencoder, Training
from flowwarden.detectors.plain.layers import ACTIVATIONS
from flowwarden.detectors.plain.prototypes import Prototypes


@pytest.fixture
def flat(random):
    """12 features with only three ways to vary."""
    return random.uniform(size=(800, 3)) @ random.normal(size=(3, 12))


@pytest.mark.parametrize("name", INVERSES)
def test_each_inverse_undoes_its_activation(name):
    values = np.linspace(-1.5, 1.5, 31)
    assert_allclose(INVERSES[name](ACTIVATIONS[name](values.copy())), values, atol=1e-12)


def test_the_decoder_is_ridge_regression_and_the_encoder_orthonormal(flat):
    (level,) = Autoencoder.fit(flat, [4], Training(noise=0, ridge=0.01)).steps
    scaled = level.scale.transform(flat)
    ridge = Ridge(0.01).fit(level.transform(flat), np.log(scaled / (1 - scaled)))
    assert_allclose(level.decoder.weights, ridge.coef_.T, atol=1e-6)
    assert_allclose(level.decoder.bias, ridge.intercept_, atol=1e-6)
    assert_allclose(level.encoder.weights.T @ level.encoder.weights, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("activation", INVERSES)
@pytest.mark.parametrize("noise_kind", ["masking", "gaussian"])
def test_a_stack_reconstructs_usual_rows_and_not_shuffled_ones(
    activation, noise_kind, flat, random, reloaded
):
    how = Training(activation, noise=0.02, noise_kind=noise_kind)
    autoencoder = reloaded(Autoencoder.fit(flat, (8, 4), how))
    assert np.square(autoencoder.reconstruct(flat) - flat).mean() < 0.2 * flat.var(axis=0).mean()
    shuffled = random.permuted(flat, axis=0)
    assert autoencoder.errors(shuffled).mean() > 4 * autoencoder.errors(flat).mean()


def test_a_value_far_past_the_range_is_novel_and_named(flat):
    autoencoder, row = Autoencoder.fit(flat, (6,)), flat[[flat[:, 5].argmax()]].copy()
    row[0, 5] += 1000
    assert autoencoder.errors(row)[0] > 1000 * autoencoder.errors(flat).max()
    assert autoencoder.feature_errors(row).argmax() == 5


@pytest.mark.parametrize("decorrelate", [False, True])
def test_posteriors_are_gaussian_nbs_at_equal_smoothing(decorrelate, blobs):
    rows, labels = blobs
    detector = AutoencoderNB(decorrelate=decorrelate, gaussians=1, smoothing=0.01).fit(rows, labels)
    codes = detector.encoder_.transform(rows)
    expected = GaussianNB(var_smoothing=0.01).fit(codes, labels).predict_proba(codes)
    assert_allclose(detector.predict_proba(rows), expected, atol=1e-9)
    assert np.allclose(np.corrcoef(codes.T), np.eye(codes.shape[1]), atol=1e-6) == decorrelate


def test_a_mixture_sums_the_gaussians_of_a_class(blobs, reloaded):
    rows, labels = blobs
    detector = AutoencoderNB(gaussians=3).fit(rows, labels)
    bayes, codes = detector.bayes_, detector.encoder_.transform(rows)
    parts = zip(bayes.class_prior_, bayes.theta_, bayes.var_ + detector.floor_, strict=True)
    each = [p * multivariate_t(mean, np.diag(v), df=30).pdf(codes) for p, mean, v in parts]
    expected = np.reshape(each, (3, 3, -1)).sum(axis=1).T
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(reloaded(detector).probabilities(rows), expected, atol=1e-4)


def test_a_class_of_many_kinds_needs_several_gaussians(random):
    squares = random.integers(4, size=(3000, 2))
    rows, labels = squares + random.normal(0, 0.1, (3000, 2)), squares.sum(axis=1) % 2
    one, many = (AutoencoderNB(gaussians=n).fit(rows[:2000], labels[:2000]) for n in (1, 64))
    assert one.score(rows[2000:], labels[2000:]) < 0.7
    assert many.score(rows[2000:], labels[2000:]) > 0.97


def test_distances_are_scipys_also_far_from_zero(flat, reloaded):
    rows = (flat + 1000).astype(np.float32)
    prototypes = reloaded(Prototypes.fit(rows, 50))
    assert len(prototypes.centres) == 50
    assert_allclose(prototypes.distances(rows), cdist(rows, prototypes.centres).min(axis=1), 1e-4)


def test_a_rare_kind_of_row_gets_a_prototype_and_copies_share_one(random):
    rows = np.vstack([random.normal(size=(3000, 4)), np.full((2, 4), 40)])
    assert Prototypes.fit(rows, 32).distances(rows[-1:]) == 0
    assert len(Prototypes.fit(rows[[0, 1, 0, 1, 1]], 32).centres) == 2
