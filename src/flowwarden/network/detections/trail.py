"""What has been reported of a side while it is part of an incident.

Reports thin out as an attack goes on, so that a long one costs little. A feature that newly passes
a limit is still reported at once.
"""

from dataclasses import dataclass, field

from flowwarden.incidents.window_features import MINUTE, SCALES
from flowwarden.network.finding import Measure

LONGEST_GAP = 16  # seconds; after that, only the ends of windows are reported
EXCUSED_GAP = 4  # The windows do not know where a label's allowance ends.
WINDOWS_BEFORE_LONGER = 4


@dataclass
class Trail:
    case: str = ""
    gap: int = 1  # seconds until the next report
    scale: int = MINUTE  # at whose ends it is reported
    found: int = 0  # the tick of its latest finding
    measures: dict[int, Measure] = field(default_factory=dict)
    untold: set[int] = field(default_factory=set)  # features that have grown since then
    excused: set[int] = field(default_factory=set)  # features that a label covers
    of_a_crowd: set[int] = field(default_factory=set)  # features with too many sources to list
    chances: dict[str, float] = field(default_factory=dict)  # the classifier's latest

    def thin_out(self) -> None:
        longer = 2 * self.gap if self.gap < LONGEST_GAP else 2 * SCALES[-1]
        self.gap = EXCUSED_GAP if self.excused else longer

    def choose_scale(self, tick: int) -> None:
        measures = self.measures.values()
        age = 0 if self.excused else tick - max(measure.first_tick for measure in measures)
        self.scale = MINUTE
        for scale in range(MINUTE + 1, len(SCALES)):
            is_old_enough = age >= WINDOWS_BEFORE_LONGER * SCALES[scale]
            if is_old_enough and any(m.peak[scale] > m.limit[scale] for m in measures):
                self.scale = scale
