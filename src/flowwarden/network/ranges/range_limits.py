"""A model's ranges as limits for one kind of source."""

from dataclasses import dataclass

import numpy as np

from flowwarden.incidents.window_features import (
    ALARMS,
    CLIENT,
    FEATURES,
    FLOORS,
    IS_JUDGED,
    NEVER,
    SERVER,
    SPREADS,
    visible,
)
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.records import SourceInfo

IS_FAILURE = np.array([[feature.is_failure] for feature in FEATURES])
ANYWHERE = np.array(
    [
        [f.anywhere if role == CLIENT or f.is_failure else NEVER for f in FEATURES]
        for role in (CLIENT, SERVER)
    ]
)


@dataclass
class Limits:
    """Each is (baselines, roles, features, scales)."""

    usual: np.ndarray
    low: np.ndarray  # above this, a count is worth knowing
    medium: np.ndarray  # and above this, worth waking someone
    is_learned: np.ndarray  # on this site
    is_visible: np.ndarray  # (features, scales)


def limits_of(model: SiteModel, source: SourceInfo) -> Limits:
    is_learned = ~np.isnan(model.peaks) & model.knows_site
    usual = np.nan_to_num(model.peaks)
    # With nothing learned here, only failures and what is suspect anywhere count.
    least = np.where(is_learned | IS_FAILURE, FLOORS, ANYWHERE)
    is_visible = visible(source)
    low = np.where(IS_JUDGED & is_visible, np.maximum(least, model.margin * usual), np.inf)
    low[0] = np.minimum(low[0], np.where(np.isfinite(low[0]), ANYWHERE, np.inf))
    alarming = np.maximum(low * ALARMS, usual * SPREADS)
    medium = np.where(is_learned, np.minimum(alarming, ANYWHERE), ANYWHERE)
    medium[0] = ANYWHERE  # A borrowed range is too weak a reason to wake anyone.
    return Limits(usual, low, np.maximum(low, medium), is_learned, is_visible)


def within_what_is_suspect(model: SiteModel, earlier: SiteModel) -> np.ndarray:
    """Its peaks, lowered until no limit is past what is suspect anywhere, unless it was before.

    So a range that nobody vouched for cannot creep past that level, however slowly it grows.
    """
    ceilings = np.tile(ANYWHERE, (len(model.peaks), 1, 1, 1))
    before = {profile.address: row for row, profile in enumerate(earlier.profiles, 1)}
    for row, profile in enumerate(model.profiles, 1):
        if old := before.get(profile.address):
            ceilings[row] = np.fmax(ANYWHERE, earlier.margin * earlier.peaks[old])
    return np.minimum(model.peaks, ceilings / model.margin).astype(np.float32)
