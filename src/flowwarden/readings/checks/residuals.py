"""How far each sensor is from what its relations expect, at once and over the last rows."""

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.readings.readings import CONTEXT, FINDING

# The views of a residual: itself, two running means, and the running mean of its size.
VIEWS = 4
_FAST, _SLOW, _SIZE = np.float32(1 / 3), np.float32(1 / 12), np.float32(1 / 6)
_CLIP = np.float32(1.5)  # of the first view's limit: one wild row is not a lasting fault
_CAP = np.float32(1.1)  # of their limits: so the means let go soon after a gross fault ends
_STAY = np.float32(0.7)  # of the limits: what keeps a flagged relation flagged
_GRAVE = np.float32(1.5)
_ONE = np.float32(1)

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


def peaks_of(residuals: np.ndarray, clips: np.ndarray, block: int) -> np.ndarray:
    """(relations, views, blocks): the highest value in each `block` rows, for setting limits."""
    out = np.zeros((len(residuals), VIEWS, residuals.shape[1] // block), np.float32)
    _peaks(residuals, _CLIP * clips.astype(np.float32), block, out)
    return out


@entry
def _peaks(residuals: np.ndarray, clips: np.ndarray, block: int, out: np.ndarray) -> None:
    zero = np.float32(0)
    for relation in range(len(residuals)):
        means, clip = (zero, zero, zero), clips[relation]
        for number in range(out.shape[2]):
            now = fast = slow = size = zero
            for residual in residuals[relation, number * block : (number + 1) * block]:
                if not np.isnan(residual):
                    means = _smoothed(means, residual, clip)
                    now, fast = max(now, abs(residual)), max(fast, abs(means[0]))
                    slow, size = max(slow, abs(means[1])), max(size, means[2])
            for view, peak in enumerate((now, fast, slow, size)):
                out[relation, view, number] = peak


@kernel
def _smoothed(means: tuple, residual: float, clip: float) -> tuple:
    fast, slow, size = means
    clipped = min(max(residual, -clip), clip)
    return (
        (_ONE - _FAST) * fast + _FAST * clipped,
        (_ONE - _SLOW) * slow + _SLOW * clipped,
        (_ONE - _SIZE) * size + _SIZE * abs(clipped),
    )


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
    found = 0
    for relation in range(len(residuals)):
        state, own, line = states[relation], limits[relation], residuals[relation]
        clip, scale = _CLIP * own[0], (_ONE / own[0], _ONE / own[1], _ONE / own[2], _ONE / own[3])
        means, streak, quoted = (state.fast, state.slow, state.size), state.streak, -state.unquoted
        for row in range(min(len(line), len(scores))):
            if np.isnan(line[row]):
                continue
            means = _smoothed(means, line[row], clip)
            now = abs(line[row]) * scale[0]
            score = max(
                now, abs(means[0]) * scale[1], abs(means[1]) * scale[2], means[2] * scale[3]
            )
            scores[row] = max(scores[row], score)
            streak = streak + 1 if score > (_STAY if streak else _ONE) else 0
            if streak:
                means, first = _capped(means, own), max(quoted, row - CONTEXT)
                found = _report(out, found, (relation, first, row), (score, now, streak))
                quoted = row + 1
        state.fast, state.slow, state.size = means
        state.streak, state.unquoted = streak, min(len(line) - quoted, CONTEXT)
    return found


@kernel
def _capped(means: tuple, limits: np.ndarray) -> tuple:
    fast, slow, size = _CAP * limits[1], _CAP * limits[2], _CAP * limits[3]
    return min(max(means[0], -fast), fast), min(max(means[1], -slow), slow), min(means[2], size)


@kernel
def _report(out: np.ndarray, found: int, where: tuple, verdict: tuple) -> int:
    """The flagged row, after those since `first`, which are only quoted."""
    relation, first, flagged = where
    score, now, streak = verdict
    for row in range(first, flagged + 1):
        finding = out[found + row - first]
        finding.moment, finding.time, finding.origin = flagged, row, relation
        finding.score = score if row == flagged else 0
        finding.streak, finding.grave = streak, now >= _GRAVE
    return found + flagged + 1 - first
