"""A known conversation whose sizes, rhythm or duration have changed.

A shape is what a channel did in one period, as logarithms. A conversation keeps a few prototypes,
and a shape is strange when it is well above each of them. Less of everything is no news.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from math import dist, expm1, hypot, inf

from flowwarden.incidents.evidence_table import LOW, Evidence, Join
from flowwarden.network.conversations.channel import Channel
from flowwarden.network.conversations.channel_state import PERIOD, SHAPE_UNITS
from flowwarden.text import DAY_SECONDS, duration

Shape = list[float]
MAX_PROTOTYPES = 32
ALIKE = 0.5  # A shape this near a prototype adds none.
SHORTEST_LEARNING = 0.9 * DAY_SECONDS  # or a night's job would be strange
CHANGED_CONVERSATION = Evidence(
    "changed_conversation",
    "A usual conversation is larger or busier than ever for `periods` periods of ten minutes in a "
    "row. `distance` is by how much, on a logarithmic scale. It needs a day of learning.",
    severity=(None, None, LOW),
    join=Join.DEVICE,
    hold=3 * PERIOD,
    thresholds={"periods": 3, "distance": 1.2},  # An update or a reconnection is over sooner.
)
MAX_RUNS = 10_000
_WORDS = (
    "connections",
    "bytes sent",
    "bytes received",
    "packets sent",
    "seconds with traffic",
    "seconds on one connection",
)


def with_shapes(prototypes: Sequence[Shape], shapes: list[Shape]) -> Sequence[Shape]:
    """One more than the most stands for a conversation of every shape."""
    for shape in shapes:
        if len(prototypes) <= MAX_PROTOTYPES and _distance(shape, prototypes) > ALIKE:
            prototypes = [*prototypes, shape]
    return prototypes


def _distance(shape: Shape, prototypes: Sequence[Shape]) -> float:
    return min(map(dist, prototypes, repeat(shape)), default=inf)


@dataclass
class StrangeRuns:
    # By channel: its latest strange period, and how many came in a row.
    runs: dict[int, tuple[int, int]] = field(default_factory=dict)

    def is_recent(self, channel: Channel) -> bool:
        """Whether it has been strange for under a day. After that its new shape is learned."""
        return 0 < self.runs.get(channel.key, (0, 0))[1] * PERIOD < DAY_SECONDS

    def change(self, channel: Channel, prototypes: Sequence[Shape], row: Evidence) -> str:
        """What has changed for long enough, in words; or nothing."""
        key, period, shape = channel.key, channel.last_period, channel.shape
        if not 0 < len(prototypes) <= MAX_PROTOTYPES:
            return ""
        latest, count = self.runs.pop(key, (0, 0))
        if _distance(shape, prototypes) <= row["distance"]:  # Nearly all are so near.
            return ""
        excesses = [[max(a - b, 0) for a, b in zip(shape, p, strict=True)] for p in prototypes]
        excess = min(excesses, key=lambda each: hypot(*each))
        if hypot(*excess) <= row["distance"] or len(self.runs) >= MAX_RUNS:
            return ""
        count = count + 1 if period == latest + 1 else 1
        self.runs[key] = period, count
        if count < row["periods"]:
            return ""
        index = excess.index(max(excess))
        now, usual = (
            expm1(x) * SHAPE_UNITS[index] for x in (shape[index], shape[index] - max(excess))
        )
        return (
            f"for {duration(count * PERIOD)}: {now:,.0f} {_WORDS[index]} in {duration(PERIOD)}, "
            f"where the most alike of its usual periods has {usual:,.0f}"
        )
