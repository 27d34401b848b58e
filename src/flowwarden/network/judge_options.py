"""How a judge is to work, and when one that learns renews its ranges."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS
from flowwarden.network.addresses import SiteScope
from flowwarden.network.detection import Detection
from flowwarden.network.knowledge import EVIDENCE


@dataclass(frozen=True)
class JudgeOptions:
    learning: bool = False
    is_told_normal: bool = False  # as `learn` is, whose input the user vouches for
    false_alerts_per_day: float = DEFAULT_FALSE_ALERTS
    learns_readings: bool = True  # They are judged only by a model, so `scan` has no use for them.
    names: Mapping[str, str] = field(default_factory=dict)  # the user's, by address
    site: SiteScope = field(default_factory=SiteScope)
    detections: Sequence[Detection] = ()  # Each replaces the registered one of its name, if any.
    evidence: Set[str] = EVIDENCE  # Benchmarks leave some out, to measure what each adds.
