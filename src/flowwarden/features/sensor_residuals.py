"""How far each sensor is from what its relations expect, at once and over the last rows."""

import numpy as np

from flowwarden.features.sensor_readings import CONTEXT, FINDING, Record
from flowwarden.jit import entry, kernel

# The views of a residual: itself, two running means, and the running mean of its size.
VIEWS = 4
_FAST, _SLOW, _SIZE = np.float32(1 / 3), np.float32(1 / 12), np.float32(1 / 6)
_CLIP = np.float32(1.5)  # of the first view's limit: one wild row is not a lasting fault
_CAP = np.float32(1.1)  # of their limits: so the means let go soon after a gross fault ends
_STAY = np.float32(0.7)  # of the limits: what keeps a flagged relation flagged
_GRAVE = np.float32(1.5)

_STATE = np.dtype(
    [
        *((name, "f4") for name in ("fast", "slow", "size")),
        *((name, "i4") for name in ("streak", "unquoted")),
    ]
)


@entry
def weighted_sums(inputs: np.ndarray, terms: tuple, out: np.ndarray) -> None:
    """out[relation] += weight * inputs[first] * inputs[second], for each term."""
    relations, firsts, seconds, weights = terms
    for term in range(len(weights)):
        total, weight = out[relations[term]], weights[term]
        first, second = inputs[firsts[term]], inputs[seconds[term]]
        for row in range(min(len(total), len(first), len(second))):
            total[row] += weight * first[row] * second[row]


def views(residuals: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """(relations, views, rows), for setting limits. `clips` are the first view's limits."""
    out = np.zeros((len(residuals), VIEWS, residuals.shape[1]), np.float32)
    _views(residuals, clips.astype(np.float32), np.zeros(len(residuals), _STATE), out)
    return out


@entry
def _views(residuals: np.ndarray, clips: np.ndarray, states: np.ndarray, out: np.ndarray) -> None:
    for relation in range(len(residuals)):
        state = states[relation]
        for row in range(residuals.shape[1]):
            residual = residuals[relation, row]
            if not np.isnan(residual):
                _smooth(state, residual, _CLIP * clips[relation])
                out[relation, 0, row], out[relation, 1, row] = abs(residual), abs(state.fast)
                out[relation, 2, row], out[relation, 3, row] = abs(state.slow), state.size


@kernel
def _smooth(state: Record, residual: float, clip: float) -> None:
    clipped = min(max(residual, -clip), clip)
    state.fast += _FAST * (clipped - state.fast)
    state.slow += _SLOW * (clipped - state.slow)
    state.size += _SIZE * (abs(clipped) - state.size)


class Flagger:
    """Flags the relations whose residuals pass their limits, (relations, views)."""

    def __init__(self, limits: np.ndarray) -> None:
        self._limits = np.ascontiguousarray(limits, np.float32)
        self._states = np.zeros(len(limits), _STATE)

    def flag(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's highest score, and findings whose times are row numbers.

        Quoted rows may be from earlier calls, and then have negative numbers.
        """
        scores = np.zeros(residuals.shape[1], np.float32)
        findings = np.empty(residuals.size + CONTEXT * len(residuals), FINDING)
        found = _flag(residuals, self._limits, self._states, scores, findings)
        return scores, findings[:found].copy()

    def flagged(self) -> np.ndarray:
        return np.flatnonzero(self._states["streak"])


@entry
def _flag(
    residuals: np.ndarray,
    limits: np.ndarray,
    states: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
) -> int:
    found, one = 0, np.float32(1)
    for relation in range(len(residuals)):
        state, own, line = states[relation], limits[relation], residuals[relation]
        clip, scale = _CLIP * own[0], (one / own[0], one / own[1], one / own[2], one / own[3])
        for row in range(min(len(line), len(scores))):
            if np.isnan(line[row]):
                state.unquoted = min(state.unquoted + 1, CONTEXT)
                continue
            _smooth(state, line[row], clip)
            now = abs(line[row]) * scale[0]
            lasting = max(abs(state.fast) * scale[1], abs(state.slow) * scale[2])
            score = max(now, lasting, state.size * scale[3])
            scores[row] = max(scores[row], score)
            if (score > 1 or state.streak) and _stays_flagged(state, own, score):
                found = _report(out, found, state, (relation, row, score, now))
            else:
                state.unquoted = min(state.unquoted + 1, CONTEXT)
    return found


@kernel
def _stays_flagged(state: Record, limits: np.ndarray, score: float) -> bool:
    state.fast = min(max(state.fast, -_CAP * limits[1]), _CAP * limits[1])
    state.slow = min(max(state.slow, -_CAP * limits[2]), _CAP * limits[2])
    state.size = min(state.size, _CAP * limits[3])
    state.streak = state.streak + 1 if score > _STAY else 0
    return state.streak > 0


@kernel
def _report(out: np.ndarray, found: int, state: Record, flag: tuple) -> int:
    relation, row, score, now = flag
    for back in range(state.unquoted + 1):
        finding = out[found + back]
        finding.moment, finding.time, finding.origin = row, row - back, relation
        finding.score = score if back == 0 else 0
        finding.streak, finding.grave = state.streak, now >= _GRAVE
    found += state.unquoted + 1
    state.unquoted = 0
    return found
