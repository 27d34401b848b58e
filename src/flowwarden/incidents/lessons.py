"""What the analyst's labels teach: narrow excuses, and names for attacks.

Lessons depend on nothing but the labels that stand, so undoing a label restores them exactly.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from flowwarden.detectors.plain.online_state import OnlineState
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.parties import is_among, is_local
from flowwarden.incidents.signatures import (
    CELLS,
    Observation,
    Shape,
    Signature,
    names_in,
    shape_of,
    shape_rows,
)
from flowwarden.records import is_mac
from flowwarden.text import is_address

NORMAL = "normal"
HEADROOM = 2.0  # "about this strength": up to this many times what was labelled
RECURRENCE = 300  # seconds; what is normal may happen again this often, so long windows allow more
NEAR = 0.85  # the cosine from which a case counts as one of those that were labelled
CONFIDENT = 0.8
UNITS = 96
ANY_TARGET = ("*",)  # which only a label that names no targets reaches
MAX_SHAPES_A_KIND = 200  # the latest that differ
# A reading that strays trips all these checks, though its incident quotes two at most. Its way
# back trips the last two again, from the other side.
_CHECK_SIGNS = {
    "reading_range": (1,),
    "reading_level": (1,),
    "reading_jump": (1, -1),
    "reading_relation": (1, -1),
}


@dataclass(frozen=True)
class Label:
    kind: str  # NORMAL, or the analyst's name for an attack
    case: Signature
    expires: int | None = None  # traffic time


class Grant(NamedTuple):
    """One thing that a normal label keeps from being reported."""

    subject: str
    feature: str
    amount: float  # a window's value, or the signed distance of anything else from its usual value
    targets: frozenset[str]  # the addresses or networks to which it is limited, if any
    objects: frozenset[str]  # likewise

    def reaches(self, targets: Sequence[str], objects: Sequence[str]) -> bool:
        """A command whose object is not known is on none of those that were named."""
        is_on_object = not self.objects or (bool(objects) and self.objects.issuperset(objects))
        return is_on_object and _are_among(targets, self.targets)


class Lessons:
    def __init__(self, labels: Sequence[Label] = ()) -> None:
        """`labels` come oldest first."""
        self.labels = labels

    @cached_property
    def _excuses(self) -> dict[tuple[str, str], list[tuple[Grant, int | None]]]:
        """By subject and feature, each with the time at which it expires."""
        excuses = defaultdict(list)
        for label in self.labels:
            for excuse in excuses_of(label.case) if label.kind == NORMAL else ():
                excuses[excuse.subject, excuse.feature].append((excuse, label.expires))
        return excuses

    @cached_property
    def _by_source(self) -> dict[str, list[Label]]:
        labels = defaultdict(list)
        for label in self.labels:
            for source in expected_sources(label.case) if label.kind == NORMAL else ():
                labels[source].append(label)
        return labels

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def excused(self) -> list[str]:
        """The addresses that have an allowance for their windows."""
        return sorted({device for device, feature in self._excuses if feature in CELLS})

    def allowance(self, device: str, feature: str, time: int, targets: Sequence[str] = ()) -> float:
        """The value up to which a count of this device towards all these is excused, or 0."""
        standing = self._standing(device, feature, time)
        return max((abs(each.amount) for each in standing if each.reaches(targets, ())), default=0)

    def targets(self, device: str, feature: str, time: int) -> set[str]:
        """Those that are named as the only ones towards which this count is excused."""
        return {target for each in self._standing(device, feature, time) for target in each.targets}

    def excuses(
        self, subject: str, feature: str, observed: float, usual: float | None, time: int
    ) -> bool:
        """For a reason that has no target and no object, such as a sensor's."""
        return self.excuses_deed(Observation(subject, feature, observed, usual), (), time)

    def excuses_deed(self, deed: Observation, targets: Sequence[str], time: int) -> bool:
        """A reading that was too high excuses none that is too low."""
        amount = _amount(deed)
        return any(
            min(each.amount, 0) <= amount <= max(each.amount, 0)
            for each in self._standing(deed.subject, deed.feature, time)
            if each.reaches(targets, deed.objects)
        )

    def covers(self, case: Signature, time: int) -> bool:
        """Whether all that the case gives as its reasons is excused."""
        shown = {finding.subject for finding in case.findings}
        return all(
            self.excuses_deed(deed, case.targets or case.networks or ANY_TARGET, time)
            for deed in replace(case, features={}).deeds
            if deed.subject in shown or not _is_slight(deed)
        )

    def expects(self, source: str, targets: Sequence[str], time: int, or_any: bool) -> bool:
        """Whether counts of this source towards these targets have been called normal.

        With `or_any`, so have counts towards too many targets to name.
        """
        return any(
            (label.expires is None or time < label.expires)
            and (or_any or label.case.targets)
            and _are_among(targets, frozenset(label.case.targets or label.case.networks))
            for label in self._by_source.get(source, ())
        )

    def kind(self, features: Mapping[str, float], out_of_range_names: Iterable[str]) -> str | None:
        """The analyst's name for this attack, if it is clearly one that they have named."""
        if (namer := self._attack_namer) is None:
            return None
        (probabilities,), (nearness,) = namer.judge([shape_of(features, out_of_range_names)])
        is_clear = nearness >= NEAR and probabilities.max() >= CONFIDENT
        return namer.kinds[probabilities.argmax()] if is_clear else None

    def named(self, incident: Incident) -> Incident:
        """Under the analyst's name for it, if any. A bare fact, with no window, has none."""
        if not (incident.features and self._attack_namer):
            return incident
        case = Signature.from_json(incident.to_json())
        kind = self.kind(case.features, case.out_of_range)
        if kind is None or kind == incident.kind:
            return incident
        return replace(incident, kind=kind, detector_kind=incident.kind)

    @cached_property
    def namer(self) -> "LabelNamer | None":
        """Over all the labels, for choosing questions."""
        labels = [label for label in self.labels if label.case.shape]
        return LabelNamer(labels) if labels else None

    @cached_property
    def _attack_namer(self) -> "LabelNamer | None":
        """What is normal for one device says nothing about the name of another's attack."""
        return Lessons([label for label in self.labels if label.kind != NORMAL]).namer

    def _standing(self, subject: str, feature: str, time: int) -> Iterator[Grant]:
        for excuse, expires in self._excuses.get((subject, feature), ()):
            if expires is None or time < expires:
                yield excuse


def excuses_of(case: Signature) -> Iterator[Grant]:
    """All that calling this case normal excuses."""
    for deed in case.deeds:
        limits = target_limit(case, deed), frozenset(deed.objects)
        for feature, times in _spoken_for(deed.feature):
            yield Grant(deed.subject, feature, times * excused_amount(deed), *limits)


def expected_sources(case: Signature) -> list[str]:
    """Those whose presence and calls are excused too, since their counts are."""
    has_counts = case.features.keys() & CELLS
    return [each for each in case.covered if each in case.sources] if has_counts else []


def excused_amount(deed: Observation) -> float:
    return HEADROOM * _amount(deed)


def target_limit(case: Signature, deed: Observation) -> frozenset[str]:
    """The only targets towards which a deed is excused; none stands for any."""
    if case.any_target or deed.subject in case.targets:
        return frozenset()
    if len(case.targets) == 1 and case.targets[0] in re.split("[ ,]|^[a-z_]+:", deed.feature):
        return frozenset()  # It holds for that target alone anyway.
    if case.networks and deed.subject in case.sources:
        is_limited = deed.feature in CELLS or all(map(is_local, case.networks))
        return frozenset(case.networks if is_limited else ())
    return _limiting(case.targets, deed.feature in CELLS)


def _are_among(targets: Sequence[str], limit: frozenset[str]) -> bool:
    return not limit or all(is_among(target, limit) for target in targets)


@lru_cache(maxsize=1024)
def _limiting(targets: tuple[str, ...], is_count: bool) -> frozenset[str]:
    """A fact about an outside peer names its domain or network, whose addresses change."""
    if not all(is_address(target) or is_mac(target) for target in targets):  # but sensors
        return frozenset()
    return frozenset(targets if is_count or all(map(is_local, targets)) else ())


def _is_slight(deed: Observation) -> bool:
    return deed.feature in CELLS and deed.observed <= CELLS[deed.feature].floor


def _spoken_for(feature: str) -> list[tuple[str, float]]:
    """The features that a deed excuses, with its own, and how many times its amount in each."""
    if feature in _CHECK_SIGNS:
        return [(name, sign) for name, signs in _CHECK_SIGNS.items() for sign in signs]
    return [(feature, 1), *(_repeats(feature) if feature in CELLS else ())]


@cache
def _repeats(feature: str) -> list[tuple[str, float]]:
    """The other windows of a feature that this one speaks for, and how often it fits in each."""
    cell = CELLS[feature]
    period = max(cell.seconds, RECURRENCE)
    same = {name: other for name, other in CELLS.items() if other.behaviour == cell.behaviour}
    # How a minute's count falls into shorter windows is chance.
    shorter = [name for name, other in same.items() if other.seconds < cell.seconds <= 60]
    longer = [name for name, other in same.items() if cell.is_count and other.seconds > period]
    return [(name, 1) for name in shorter] + [(n, same[n].seconds / period) for n in longer]


def _amount(deed: Observation) -> float:
    return deed.observed if deed.feature in CELLS else deed.observed - (deed.usual or 0)


class LabelNamer:
    """The online ELM of Gao et al. (2021), over the shapes of the labelled cases."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self.kinds = sorted({label.kind for label in labels})
        kept = [_latest_shapes(labels, kind) for kind in self.kinds]
        shapes = [shape for of_kind in kept for shape in of_kind]
        self._names = names_in(shapes)
        self._rows = shape_rows(shapes, self._names)
        self._classes = np.repeat(np.arange(len(kept)), list(map(len, kept)))
        # Scaled by a few labels alone, the least difference between them would look like the most.
        span = np.vstack([np.eye(len(self._names) + 1, len(self._names)), self._rows])
        state = OnlineState.start(span, len(self.kinds), UNITS)
        state.learn(self._rows, self._classes)
        self._classifier = state.solve()

    def judge(self, shapes: Sequence[Shape]) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities (shapes, kinds), and the cosine to the likeliest kind's nearest label."""
        rows = shape_rows(shapes, self._names)
        probabilities = self._classifier.probabilities(rows)
        is_of_kind = probabilities.argmax(axis=1)[:, None] == self._classes
        return probabilities, (rows @ self._rows.T * is_of_kind).max(axis=1)


def _latest_shapes(labels: Sequence[Label], kind: str) -> list[Shape]:
    distinct: dict[frozenset, Shape] = {}
    for label in reversed(labels):
        if label.kind == kind and len(distinct) < MAX_SHAPES_A_KIND:
            shape = label.case.shape
            distinct.setdefault(frozenset((n, round(w, 2)) for n, w in shape.items()), shape)
    return list(distinct.values())
