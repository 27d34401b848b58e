"""The five methods as one, which Sherubha et al. (2023) propose as their next step."""

from sklearn.base import clone

from flowwarden.detectors.base import Detector, FitData, settings
from flowwarden.detectors.detector_names import PAPERS, make_detector
from flowwarden.detectors.plain.committee import Committee
from flowwarden.detectors.plain.layers import Chain


@settings
class Ensemble(Detector):
    """The mean of several detectors' probabilities. `members_` holds them, fitted.

    Args:
        members: Our estimators; with None, the five papers' methods as they come.
    """

    members: tuple[Detector, ...] | None = None

    def _fit(self, examples: FitData) -> Chain:
        seed = self._seed()
        members = self.members or map(make_detector, PAPERS)
        self.members_ = [clone(member).set_params(random_state=seed) for member in members]
        for member in self.members_:
            member.classes_, member.n_features_in_ = self.classes_, examples.rows.shape[1]
            member.scorer_ = member._fit(examples)
        return Chain((Committee(tuple(member.scorer() for member in self.members_)),))
