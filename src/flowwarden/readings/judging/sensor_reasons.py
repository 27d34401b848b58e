"""The evidence against one sensor from one check, and its wording."""

from dataclasses import dataclass, field

import numpy as np

from flowwarden.incidents.incident import Reason
from flowwarden.readings.inputs.polled_points import is_point
from flowwarden.readings.readings import Check
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.text import all_of, counted

MAX_POINTS = 160
Point = tuple[int, float, float, float]
FEATURES = {check: f"reading_{check.name.lower()}" for check in Check}


@dataclass
class SensorEvidence:
    sensor: int
    check: int
    relation: int  # or -1
    weight: float = 0  # the sum of its findings' strengths
    grave: int = 0  # findings
    # Of the strongest finding:
    strength: float = 0
    score: float = 0
    seen: float = 0
    expected: float = 0
    publisher: list[int] = field(default_factory=list)  # as `Senders` gives it, if known
    time: int = 0
    # Every `stride`th of the `quoted` readings.
    points: list[Point] = field(default_factory=list)
    quoted: int = 0
    stride: int = 1

    def quote(self, point: Point) -> None:
        if self.quoted % self.stride == 0:
            self.points.append(point)
        self.quoted += 1
        if len(self.points) > MAX_POINTS:
            self.points, self.stride = self.points[::2], 2 * self.stride

    def reason(self, model: SensorModel) -> Reason:
        name, check = model.names[self.sensor], Check(self.check)
        series = [(time, seen, low, high) for time, seen, low, high in self.points]
        kind = "novelty" if check == Check.RELATION else "range"
        text = f"{name} {self._words(model)}."
        return Reason(FEATURES[check], self.seen, self.expected, text, kind, name, series=series)

    def _words(self, model: SensorModel) -> str:
        limit = model.limits[self.sensor]
        seen, expected = _apart(self.seen, self.expected)
        low, high = _apart(limit["low"], limit["high"])
        # A controller's point may have been written as well as read.
        read, reads = ("was", "is") if is_point(model.names[self.sensor]) else ("read", "reads")
        usually = f"it usually {reads} {low}" + (f" to {high}" if low != high else "")
        match self.check:
            case Check.RANGE if self.seen == 0:
                return f"{read} exactly 0; {usually}"
            case Check.RANGE:
                return f"{read} {seen}; {usually}"
            case Check.JUMP:
                return f"jumped from {expected} to {seen}, far more than it ever moves at once"
            case Check.LEVEL:
                return f"has stayed near {seen} for longer than ever; its usual level is {expected}"
            case Check.FROZEN:
                readings = counted(self.score * limit["run"], "reading")
                return f"is frozen: {seen} for {readings}; {usually} and keeps changing"
            case Check.REPLAY:
                readings = counted(self.score * limit["echo"], "reading")
                return f"is replaying its past: {readings}, up to {seen}, repeat earlier ones"
        return f"{read} {seen} where {expected} was expected from {self._witnesses(model)}"

    def _witnesses(self, model: SensorModel) -> str:
        relations = model.relations
        assert relations
        shares = relations.predictor.sensitivity(len(relations.members))[self.relation]
        target = relations.predictor.targets[self.relation]
        shares[target] = 0
        best = [i for i in np.argsort(-shares, kind="stable")[:3] if shares[i] > shares.max() / 50]
        names = [model.names[relations.members[i]] for i in best] or ["its own past"]
        return all_of(names)


def _apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with enough digits to show how they differ."""
    size, gap = max(abs(first), abs(second)), abs(first - second)
    digits = int(np.clip(np.log10(size / gap) + 3, 4, 12)) if gap else 6
    first, second = (0 if abs(number) < size / 10**digits else number for number in (first, second))
    return f"{float(f'{first:.{digits}g}'):,.12g}", f"{float(f'{second:.{digits}g}'):,.12g}"
