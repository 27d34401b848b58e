"""Several classifiers that vote, and measures of their doubt (Gao et al. 2021)."""

from dataclasses import dataclass

import numpy as np

from flowwarden.detectors.plain.scorer import Scorer, require


@dataclass(eq=False)
class Committee(Scorer):
    members: tuple[Scorer, ...]

    kind = "committee"

    @property
    def n_inputs(self) -> int:
        return self.members[0].n_inputs

    @property
    def n_outputs(self) -> int:
        return self.members[0].n_outputs

    def opinions(self, rows: np.ndarray) -> np.ndarray:
        """(members, rows, classes)"""
        return np.stack([member.transform(rows) for member in self.members])

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return self.opinions(rows).mean(axis=0)

    def check(self) -> None:
        shapes = {(member.n_inputs, member.n_outputs) for member in self.members}
        require(len(shapes) == 1, "a committee's members differ in shape")


def entropy(opinions: np.ndarray) -> np.ndarray:
    """Of the mean opinion. Like the measures below: (members, rows, classes) to (rows,)."""
    return _entropy(opinions.mean(axis=0))


def vote_entropy(opinions: np.ndarray) -> np.ndarray:
    return entropy(opinions.argmax(axis=2)[..., None] == np.arange(opinions.shape[2]))


def disagreement(opinions: np.ndarray) -> np.ndarray:
    """The members' mean Kullback-Leibler divergence from their mean."""
    return np.maximum(entropy(opinions) - _entropy(opinions).mean(axis=0), 0)


def margin(opinions: np.ndarray) -> np.ndarray:
    """1 less the lead of the likeliest class over the next."""
    ranked = np.sort(opinions.mean(axis=0), axis=1)
    return 1 - ranked[:, -1] + (ranked[:, -2] if ranked.shape[1] > 1 else 0)


def _entropy(shares: np.ndarray) -> np.ndarray:
    return -(shares * np.log(np.maximum(shares, 1e-30))).sum(axis=-1)
