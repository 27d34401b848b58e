"""What to ask the analyst: groups of look-alikes, and those whose answer would teach the most."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowwarden.incidents.lessons import NEAR, Label, Lessons
from flowwarden.incidents.signatures import CELLS, Signature, case_rows
from flowwarden.learning.label_noise import suspects
from flowwarden.learning.queries import choose_queries
from flowwarden.learning.regrouping import find_groups

RADIUS = 0.3  # No member is further from its group's most typical one.
MAX_GROUPS_A_KIND = 16
UNNAMED = "unusual"
_TRUST_IN_A_NAME = 0.8  # that the detector gave, against 0.5 where it gave none


@dataclass
class Group:
    members: list[int]  # indexes of cases, the most typical first
    why: str = ""


def group_look_alikes(cases: Sequence[Signature], kinds: Sequence[str]) -> list[Group]:
    """The k-means regrouping of Elsaeidy et al. (2019), within each of the detector's kinds."""
    families = defaultdict(list)
    for index, (case, kind) in enumerate(zip(cases, kinds, strict=True)):
        families[kind, _particulars(case, kind)].append(index)
    rows = case_rows(cases)
    return [
        Group([indexes[member] for member in members])
        for indexes in families.values()
        for members in _regroup(rows[indexes])
    ]


def _particulars(case: Signature, kind: str) -> tuple[frozenset, ...]:
    """What look-alikes must share: targets, and facts such as a command with its objects.

    A reading is only like one of the same sensor, whereas any device can flood.
    """
    if kind == "sensor-anomaly":
        return (frozenset(finding.subject for finding in case.findings),)
    facts = (each for each in case.findings if each.feature not in CELLS)
    targets = frozenset(case.targets or case.networks)
    return targets, frozenset((f.feature, frozenset(f.objects)) for f in facts)


def _regroup(rows: np.ndarray) -> list[list[int]]:
    rows = rows[:, rows.any(axis=0)] if rows.any() else rows
    count = min(len(_tight_groups(rows)), MAX_GROUPS_A_KIND)
    nearest = (
        find_groups(rows, count).nearest(rows) if 1 < count < len(rows) else np.zeros(len(rows))
    )
    clusters = [np.flatnonzero(nearest == cluster) for cluster in np.unique(nearest)]
    # One answer labels a whole group, so a cluster that k-means left wide is cut up.
    return [
        cluster[group].tolist() for cluster in clusters for group in _tight_groups(rows[cluster])
    ]


def _tight_groups(rows: np.ndarray) -> list[np.ndarray]:
    """Groups within `RADIUS` of their first member, from the middle of the rows outwards."""
    left = np.argsort(np.linalg.norm(rows - rows.mean(axis=0), axis=1), kind="stable")
    groups = []
    while len(left):
        is_near = np.linalg.norm(rows[left] - rows[left[0]], axis=1) <= RADIUS
        groups.append(left[is_near])
        left = left[~is_near]
    return groups


def choose_groups(
    cases: Sequence[Signature], kinds: Sequence[str], lessons: Lessons, count: int
) -> list[Group]:
    """Up to `count` varied groups, the most doubtful first; among equals, the largest."""
    if not cases:
        return []
    groups = sorted(group_look_alikes(cases, kinds), key=lambda group: -len(group.members))
    typical = [cases[group.members[0]] for group in groups]
    is_named = np.array([kinds[group.members[0]] != UNNAMED for group in groups])
    taught, nearness = np.zeros((len(groups), 0)), np.zeros(len(groups))
    if lessons.namer:
        taught, nearness = lessons.namer.judge([case.shape for case in typical])
    is_near = nearness >= NEAR
    # Near a label, the ELM's opinion counts. Elsewhere it is the detector's kind against any other.
    trust = np.where(is_named, _TRUST_IN_A_NAME, 0.5)
    opinions = np.column_stack(
        [taught * is_near[:, None], trust * ~is_near, (1 - trust) * ~is_near]
    )
    chosen = choose_queries(opinions, case_rows(typical), count).tolist()
    for index in chosen:
        groups[index].why = _why(
            lessons, taught[index] if is_near[index] else None, is_named[index]
        )
    return [groups[index] for index in chosen]


def _why(lessons: Lessons, chances: np.ndarray | None, is_named: bool) -> str:
    if chances is None or lessons.namer is None:
        return "Nothing like it is labelled yet" if is_named else "Nobody has a name for it yet"
    likely = [lessons.namer.kinds[k] for k in np.argsort(-chances)[:2] if chances[k] > 0.15]
    return f"It is like cases labelled {' and cases labelled '.join(likely) or 'otherwise'}"


def contradictions(labels: Sequence[Label]) -> dict[int, str]:
    """By index, the labels that lie among those of another kind, and that kind."""
    kinds = np.array([label.kind for label in labels])
    if len(set(kinds)) < 2:
        return {}
    rows = case_rows([label.case for label in labels])
    found = {}
    for index in np.flatnonzero(suspects(rows, kinds)).tolist():
        distances = np.linalg.norm(rows - rows[index], axis=1)
        distances[kinds == kinds[index]] = np.inf
        if distances.min() <= RADIUS:
            found[index] = str(kinds[distances.argmin()])
    return found
