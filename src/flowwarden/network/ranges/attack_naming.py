"""Which attack a window is: the classifier chooses among those that its counts can point to."""

from dataclasses import dataclass
from operator import gt

import numpy as np

from flowwarden.incidents.incident import Reason
from flowwarden.incidents.window_features import (
    BREAK_INS,
    FEATURES,
    MINUTE,
    NAMES,
    ROLES,
    SHAPE,
    cell_name,
)
from flowwarden.network.finding import LOW, UNUSUAL, Measure
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.ranges import range_wording
from flowwarden.network.windows.windows import Side

SUPPORTING = [index for index, feature in enumerate(FEATURES) if not feature.roles]
CELL_NAMES = [
    np.array([[cell_name(role, f, s) for s in range(SHAPE[1])] for f in range(SHAPE[0])], object)
    for role in range(len(ROLES))
]


@dataclass
class Naming:
    kind: str
    lead: Measure
    reasons: list[Reason]

    @property
    def is_attack(self) -> bool:
        return self.kind != UNUSUAL


def named_cells(role: int, counts: np.ndarray) -> dict[str, float]:
    is_used = counts > 0
    return dict(zip(CELL_NAMES[role][is_used].tolist(), counts[is_used].tolist(), strict=True))


def name_attack(
    knowledge: Knowledge, side: Side, counts: np.ndarray, measures: list[Measure]
) -> Naming:
    """`counts` has NaN for what the source cannot see."""
    ranked = sorted(measures, key=lambda m: (m.feature != BREAK_INS, -m.level, -m.strength))
    pointing = [m for m in ranked if m.level > LOW and FEATURES[m.feature].kinds]
    pointing = pointing or [m for m in ranked if FEATURES[m.feature].is_failure]
    candidates = [kind for measure in pointing for kind in FEATURES[measure.feature].kinds]
    reasons = [
        range_wording.supporting_reason(side, feature)
        for feature in SUPPORTING
        if any(map(gt, counts[feature].tolist(), FEATURES[feature].floor))
    ]

    kind = candidates[0] if candidates else UNUSUAL
    if len(set(candidates)) > 1 and "kind" in knowledge.evidence:
        chances = knowledge.model.namer.chances(counts)
        kind = max(candidates, key=lambda candidate: chances.get(candidate, 0))
        if kind != candidates[0]:  # It is credited only where the counts alone say otherwise.
            reasons.append(range_wording.kind_reason(side.address, kind, chances[kind]))
    leads = [measure for measure in pointing if kind in FEATURES[measure.feature].kinds] or ranked
    said_better = range_wording.implied_by(leads)
    lead = next(measure for measure in leads if NAMES[measure.feature] not in said_better)

    novelty = knowledge.novelty.get(ROLES[side.role])
    if novelty and not candidates and novelty.is_new(side.counts[None, :, MINUTE])[0]:
        minute = side.counts[:, MINUTE]
        reasons.append(range_wording.novelty_reason(side.address, side.role, minute, novelty))
    return Naming(kind, lead, reasons)
