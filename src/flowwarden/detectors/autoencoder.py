"""(e) The closed-form autoencoder, alone and under naive Bayes (Sherubha et al. 2023)."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.validation import validate_data

from flowwarden.detectors.base import FLOATS, FitData, Seeded, StreamingDetector, settings
from flowwarden.detectors.baselines import plain_bayes
from flowwarden.detectors.plain.closed_form import Autoencoder, Training
from flowwarden.detectors.plain.heads import Mixture
from flowwarden.detectors.plain.layers import Chain, Layer
from flowwarden.detectors.plain.prototypes import Prototypes
from flowwarden.detectors.plain.scorer import require
from flowwarden.packing import Packed

SMOOTHINGS = (1e-9, 1e-3, 1e-2, 1e-1)
MIXTURE_SMOOTHING = 0.1
ROWS_PER_GAUSSIAN = 20


@settings
class _Encoding(Seeded):
    """A stack of closed-form autoencoders.

    Args:
        widths: The units of each level, outermost first.
        activation: `sigmoid` or `sine`.
        noise: The share of values masked, or the deviation of Gaussian noise. 0 gives the plain
            multilayer autoencoder.
        noise_kind: `masking` or `gaussian`.
        rounds: How often each level's decoder and encoder are solved in turn.
        ridge: The penalty on the decoder's weights.
    """

    widths: tuple[int, ...] = (32, 16)
    activation: str = "sigmoid"
    noise: float = 0.1
    noise_kind: str = "masking"
    rounds: int = 10
    ridge: float = 1e-3

    def _fit_autoencoder(self, rows: np.ndarray, narrowing: int = 1) -> None:
        how = Training(self.activation, self.rounds, self.ridge, self.noise, self.noise_kind)
        self.autoencoder_ = Autoencoder.fit(
            rows, self.widths, replace(how, narrowing=narrowing), self._seed()
        )


@settings
class ClosedFormAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Encoding):
    """The autoencoder of Sherubha et al. (2023), solved in closed form.

    `transform` gives the code, and `score_samples` is lower for odder rows.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._fit_autoencoder(validate_data(self, X, dtype=FLOATS))
        self._n_features_out = self.autoencoder_.n_outputs
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        rows = self._rows(X)
        return self.autoencoder_.transform(rows)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        rows = self._rows(X)
        return -self.autoencoder_.errors(rows)

    def pack(self) -> Packed:
        return self.autoencoder_.pack()


@settings
class AutoencoderNB(StreamingDetector, _Encoding):
    """Gaussian naive Bayes on the innermost code of a `ClosedFormAutoencoder`.

    Unlabelled rows train the encoder.

    Args:
        decorrelate: Turn the code so that its units are nearly independent within a class, as naive
            Bayes assumes.
        gaussians: The most for each class, placed by k-means. The paper has 1, which fits a class
            of many kinds of row badly, as normal traffic is.
        smoothing: What is added to each variance. With one Gaussian it is scikit-learn's
            `var_smoothing`, and None picks the most accurate of four on the training rows. With
            more it is a share of their mean variance, and None is a tenth.
    """

    decorrelate: bool = True
    gaussians: int = 64
    smoothing: float | None = None

    def _start(self, examples: FitData) -> None:
        self._fit_autoencoder(examples.every_row, narrowing=0)  # A narrow table has none to spare.
        self.encoder_ = Chain((self.autoencoder_,))
        fair = examples.only(np.arange(0, len(examples.rows), len(examples.rows) // 20_000 + 1))
        require(len(fair.rows), "the first chunk has no labelled row")
        codes = self.encoder_.transform(fair.rows).astype(np.float64)
        if self.decorrelate:
            turn = _decorrelation(codes, fair.labels)
            self.encoder_, codes = Chain((self.autoencoder_, turn)), turn.transform(codes)
        self.centres_ = [self._centres(codes, fair.labels == k) for k in range(examples.classes)]
        self.starts_ = np.cumsum([0, *(len(own.centres) for own in self.centres_)])
        # Kept apart, since scikit-learn would work it out anew from every chunk.
        self.floor_ = self._floor(codes, fair)
        self.bayes_ = GaussianNB(var_smoothing=0)

    def _centres(self, codes: np.ndarray, inside: np.ndarray) -> Prototypes:
        count = min(self.gaussians, inside.sum() // ROWS_PER_GAUSSIAN)
        if count < 2:
            return Prototypes(codes[:1])
        return Prototypes.fit(codes[inside], count, rounds=10, seed=self._seed())

    def _gaussian_of(self, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        found = self.starts_[labels]
        for label in np.unique(labels):
            found[labels == label] += self.centres_[label].nearest(codes[labels == label])
        return found

    def _floor(self, codes: np.ndarray, fair: FitData) -> float | np.ndarray:
        if self.gaussians > 1:
            within = _less_means(codes, self._gaussian_of(codes, fair.labels)).var(axis=0)
            share = MIXTURE_SMOOTHING if self.smoothing is None else self.smoothing
            return share * (within + 1e-6 * codes.var(axis=0).max())

        def accuracy(smoothing: float) -> float:
            bayes = GaussianNB(var_smoothing=smoothing).fit(codes, fair.labels, fair.weights)
            answers = plain_bayes(bayes).transform(codes).argmax(axis=1)
            return float(np.average(bayes.classes_[answers] == fair.labels, weights=fair.weights))

        smoothing = max(SMOOTHINGS, key=accuracy) if self.smoothing is None else self.smoothing
        return smoothing * codes.var(axis=0).max()

    def _add(self, examples: FitData) -> None:
        if len(examples.rows):
            codes = self.encoder_.transform(examples.rows).astype(np.float64)
            found = self._gaussian_of(codes, examples.labels)
            self.bayes_.partial_fit(codes, found, np.arange(self.starts_[-1]), examples.weights)

    def _solve(self) -> Chain:
        bayes = plain_bayes(self.bayes_, self.floor_)
        head = Mixture.of(bayes, self.starts_[:-1]) if self.gaussians > 1 else bayes
        return Chain((*self.encoder_.steps, head))


def _less_means(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    within = codes.copy()
    for group in np.unique(groups):
        within[groups == group] -= codes[groups == group].mean(axis=0)
    return within


def _decorrelation(codes: np.ndarray, labels: np.ndarray) -> Layer:
    """The axes along which both the whole covariance and that within classes are diagonal."""
    centred, within = codes - codes.mean(axis=0), _less_means(codes, labels)
    floor = 1e-8 * np.eye(codes.shape[1])
    _, axes = eigh(centred.T @ centred / len(codes), within.T @ within / len(codes) + floor)
    return Layer(axes, -codes.mean(axis=0) @ axes, "identity")
