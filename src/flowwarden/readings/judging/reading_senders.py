"""Who sent the reading that a finding is about."""

import numpy as np

from flowwarden.readings.readings import Check, Readings
from flowwarden.records import EventKind
from flowwarden.text import SECOND

_ENDS = ("src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port", "from_client")
_REVERSED = [2, 3, 0, 1, 5, 4, 6]


def are_written(events: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """Which of these events are values that a master wrote to a point."""
    return (events["kind"][indexes] == EventKind.POLLED_VALUE) & events["from_client"][indexes]


class Senders:
    """`indexes` has each reading's index among `events`."""

    def __init__(self, sensors: int) -> None:
        # From earlier batches: each sensor's latest sender, and its latest writer and value.
        self._senders, self._writers = np.zeros((2, sensors, len(_ENDS)), np.uint64)
        self._written = np.full(sensors, np.nan)

    def of(
        self, readings: Readings, events: np.ndarray, indexes: np.ndarray, findings: np.ndarray
    ) -> list[list[int]]:
        """A relation's finding is about the latest reading of its sensor.

        A controller that gives back what was written to it is not the value's source.
        """
        reading, related = findings["origin"].astype(np.int64), findings["check"] == Check.RELATION
        if related.any():
            reading[related] = _latest(readings, findings[related])
        sensors = findings["sensor"]
        ends, writers, values = (
            self._senders[sensors],
            self._writers[sensors],
            self._written[sensors],
        )
        ends[reading >= 0] = _ends(events[indexes[reading[reading >= 0]]])
        if (is_written := are_written(events, indexes)).any():
            writes = readings.where(is_written)
            write = _latest(writes, findings)
            writers[write >= 0] = _ends(events[indexes[is_written][write[write >= 0]]])
            values[write >= 0] = writes.value[write[write >= 0]]
        ends = np.where((values == findings["seen"])[:, None], writers, ends)
        return [row if row[0] or row[1] else [] for row in ends.tolist()]

    def remember(self, readings: Readings, events: np.ndarray, indexes: np.ndarray) -> None:
        sensors, last = self._last_of_each(readings, np.arange(len(indexes)))
        self._senders[sensors] = _ends(events[indexes[last]])
        sensors, last = self._last_of_each(readings, np.flatnonzero(are_written(events, indexes)))
        self._writers[sensors] = _ends(events[indexes[last]])
        self._written[sensors] = readings.value[last]

    def _last_of_each(self, readings: Readings, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        last = np.full(len(self._written), -1)
        np.maximum.at(last, readings.sensor[among], among)
        return np.flatnonzero(last >= 0), last[last >= 0]


def _latest(readings: Readings, findings: np.ndarray) -> np.ndarray:
    """For each finding, its sensor's last reading up to its moment's tick; -1 if there is none."""
    count = len(readings.time) + 1
    keys = np.sort(np.r_[-1, readings.sensor.astype(np.int64) * count + np.arange(count - 1)])
    ends = np.searchsorted(readings.time // SECOND, findings["moment"] // SECOND, "right")
    found = keys[np.searchsorted(keys, findings["sensor"].astype(np.int64) * count + ends) - 1]
    return np.where(found // count == findings["sensor"], found % count, -1)


def _ends(events: np.ndarray) -> np.ndarray:
    """Addresses and ports, the sender's first; and 1 if the sender is the client."""
    ends = np.stack([events[name].astype(np.uint64) for name in _ENDS], axis=1)
    return np.where(events["from_client"][:, None], ends, ends[:, _REVERSED])
