"""How often a detector flags a site's normal rows, by client."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.packing import Packed

# One client's rows in one period. `run` adds the flagged ones of the period before.
NOTE = np.dtype([(name, "i8") for name in ("high", "low", "tick", "rows", "flagged", "run")])
_CLIENT = np.dtype([(name, "i8") for name in ("key", "rows", "flagged", "longest_run")])
LEAST_ROWS = 20  # from which a rate is measured
MAX_NOTES = 200_000  # for each detector
BORROWED_ROWS = 10  # A client's rate begins as if it had so many rows at the site's.


class LearningPeriod(NamedTuple):
    """What a model is being made from."""

    end: int  # the tick
    seconds: int  # of traffic, gaps aside
    # The first and last tick of each left-out incident of which an address was a source.
    suspect_spans: Callable[[str], Sequence[tuple[int, int]]]


@dataclass
class NormalRates:
    clients: np.ndarray = field(default_factory=lambda: np.empty(0, _CLIENT))  # in order of key

    @classmethod
    def of(cls, notes: np.ndarray, keys: np.ndarray) -> Self:
        distinct, client = np.unique(keys, return_inverse=True)
        clients = np.zeros(len(distinct), _CLIENT)
        clients["key"] = distinct
        for name in ("rows", "flagged"):
            np.add.at(clients[name], client, notes[name])
        np.maximum.at(clients["longest_run"], client, notes["run"])
        return cls(clients)

    @property
    def rows(self) -> int:
        return int(self.clients["rows"].sum())

    @property
    def share(self) -> float:
        return int(self.clients["flagged"].sum()) / self.rows

    def of_clients(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each one's share of flagged rows and its longest run. A stranger has the site's."""
        clients = self.clients
        indexes = clients["key"].searchsorted(keys).clip(max=len(clients) - 1)
        is_known = clients["key"][indexes] == keys
        shares = (clients["flagged"] + BORROWED_ROWS * self.share) / (
            clients["rows"] + BORROWED_ROWS
        )
        runs = clients["longest_run"]
        return (
            np.where(is_known, shares[indexes], self.share),
            np.where(is_known, runs[indexes], runs.max()),
        )

    def pack(self) -> Packed:
        return pack_state(self)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        rates = unpack_state(packed, cls())
        flagged, rows = rates.clients["flagged"], rates.clients["rows"]
        if rates.rows <= 0 or ((flagged < 0) | (flagged > rows)).any():
            raise ValueError("a detector's rates are impossible")
        return rates


def within_limit(notes: np.ndarray) -> np.ndarray:
    """A client's periods with nothing flagged become one. If that is not enough, the oldest go."""
    if len(notes) <= MAX_NOTES:
        return notes
    quiet = notes[notes["run"] == 0]
    _, firsts, client = np.unique(quiet[["high", "low"]], return_index=True, return_inverse=True)
    folded = quiet[firsts]
    folded["rows"] = np.bincount(client, quiet["rows"])
    folded = folded[np.argsort(folded["rows"], kind="stable")[-MAX_NOTES // 4 :]]
    return np.concatenate([folded, notes[notes["run"] > 0][-MAX_NOTES // 2 :]])
