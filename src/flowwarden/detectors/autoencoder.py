"""(e) The closed-form autoencoder, alone and under naive Bayes (Sherubha et al. 2023)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.validation import validate_data

from flowwarden.detectors.base import FLOATS, Examples, Seeded, StreamingDetector, settings
from flowwarden.detectors.baselines import plain_bayes
from flowwarden.detectors.plain.autoencoder import Autoencoder, Training
from flowwarden.detectors.plain.layers import Chain
from flowwarden.packing import Packed


@settings
class _Encoding(Seeded):
    widths: tuple[int, ...] = (32, 16)
    activation: str = "sigmoid"  # or "sine"
    noise: float = 0.1  # 0 gives the plain multilayer autoencoder
    noise_kind: str = "masking"  # or "gaussian"
    rounds: int = 10
    ridge: float = 1e-3

    def _fit_autoencoder(self, rows: np.ndarray) -> None:
        how = Training(self.activation, self.rounds, self.ridge, self.noise, self.noise_kind)
        self.autoencoder_ = Autoencoder.fit(rows, self.widths, how, self._seed())


@settings
class ClosedFormAutoencoder(TransformerMixin, _Encoding):
    """`transform` gives the code, and `score_samples` is lower for odder rows."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._fit_autoencoder(validate_data(self, X, dtype=FLOATS))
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
    """Gaussian naive Bayes on the innermost code. Unlabelled rows train the encoder."""

    smoothing: float = 1e-9

    def _start(self, examples: Examples) -> None:
        self._fit_autoencoder(examples.every_row)
        self.bayes_ = GaussianNB(var_smoothing=self.smoothing)

    def _add(self, examples: Examples) -> None:
        if len(examples.rows):
            codes = self.autoencoder_.transform(examples.rows).astype(np.float64)
            self.bayes_.partial_fit(codes, examples.labels, np.arange(examples.classes))

    def _solve(self) -> Chain:
        return Chain((self.autoencoder_, plain_bayes(self.bayes_)))
