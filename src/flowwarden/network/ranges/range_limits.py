"""A model's ranges, and the evidence table's thresholds, as limits for one kind of source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowwarden.incidents.window_features import (
    CLIENT,
    CONNECTIONS,
    FEATURES,
    IS_JUDGED,
    MINUTE,
    NEVER,
    SERVER,
    UNANSWERED,
    Feature,
    visible,
)
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.records import SourceInfo

SHORT = slice(MINUTE + 1)  # of the scales. Over longer ones, one client's retries add up.


@dataclass
class Limits:
    """Each is (baselines, roles, features, scales)."""

    usual: np.ndarray
    low: np.ndarray  # above this, a count is worth knowing
    medium: np.ndarray  # and above this, worth waking someone
    is_learned: np.ndarray  # on this site
    is_visible: np.ndarray  # (features, scales)


def suspect_anywhere(rows: Sequence[Feature]) -> np.ndarray:
    """(roles, features, scales). A server may have any number of clients, but not of failures."""
    return np.array(
        [
            [row.anywhere if role == CLIENT or row.is_failure else NEVER for row in rows]
            for role in (CLIENT, SERVER)
        ]
    )


def limits_of(model: SiteModel, source: SourceInfo, rows: Sequence[Feature]) -> Limits:
    """`rows` are the features, as the site has tuned them."""
    is_on, has_floor, alarms, spreads = np.array(
        [(r.severity is not None, r.is_failure or r.has_own_floor, r.alarm, r.spread) for r in rows]
    ).T[..., None]
    floors, anywhere = np.array([row.floor for row in rows]), suspect_anywhere(rows)
    is_learned = ~np.isnan(model.peaks) & model.knows_site
    usual, is_visible = np.nan_to_num(model.peaks), visible(source)
    # With nothing learned here, only failures and what is suspect anywhere count.
    least = np.where(is_learned | (has_floor > 0), floors, anywhere)
    least[1:, SERVER, UNANSWERED, SHORT] *= _load(model, rows[UNANSWERED])
    is_judged = IS_JUDGED & is_visible & (is_on > 0)
    low = np.where(is_judged, np.maximum(least, model.margin * usual), np.inf)
    low[0] = np.minimum(low[0], np.where(np.isfinite(low[0]), anywhere, np.inf))
    # A range that is borrowed, or under a day old, is too weak a reason to wake anyone.
    is_mature = np.array([False, *(profile.is_mature for profile in model.profiles)])
    alarming = np.minimum(np.maximum(low * alarms, usual * spreads), anywhere)
    medium = np.where(is_learned & is_mature[:, None, None, None], alarming, anywhere)
    return Limits(usual, low, np.maximum(low, medium), is_learned, is_visible)


def _load(model: SiteModel, row: Feature) -> np.ndarray:
    """(profiles, 1): the share of the floors that holds for each learned server.

    A controller with one client is overwhelmed by what a web server would not notice.
    """
    connections = model.peaks[1:, SERVER, CONNECTIONS, MINUTE, None]
    share = np.clip(row["times_usual"] * connections / row.floor[MINUTE], row["least_share"], 1)
    return np.where(np.isnan(share) | row.has_own_floor, 1, share)


def within_what_is_suspect(model: SiteModel, earlier: SiteModel) -> np.ndarray:
    """Its peaks, lowered until no limit is past what is suspect anywhere, unless it was before.

    So a range that nobody vouched for cannot creep past that level, however slowly it grows.
    """
    anywhere = suspect_anywhere(FEATURES)
    ceilings = np.tile(anywhere, (len(model.peaks), 1, 1, 1))
    before = {profile.address: row for row, profile in enumerate(earlier.profiles, 1)}
    for row, profile in enumerate(model.profiles, 1):
        if old := before.get(profile.address):
            ceilings[row] = np.fmax(anywhere, earlier.margin * earlier.peaks[old])
    return np.minimum(model.peaks, ceilings / model.margin).astype(np.float32)
