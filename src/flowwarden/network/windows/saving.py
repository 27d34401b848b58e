"""The windows in a checkpoint. Fields and features go by name, so that an upgrade keeps them."""

from collections.abc import Mapping, Sequence

import numpy as np

from flowwarden.incidents.window_features import NAMES
from flowwarden.network.windows.upkeep import derive, rows_in_use
from flowwarden.network.windows.window_state import State
from flowwarden.packing import Packed


def pack(state: State) -> Packed:
    """Views of the arrays, to be written out before the next batch."""
    used = rows_in_use(state)
    arrays = {"link_sides": state.link_sides[:, : len(used["links"])]}
    for name, rows in used.items():
        arrays |= columns_of(name, rows) if rows.dtype.names else {name: rows}
    return Packed({"features": NAMES}, arrays)


def restore(state: State, packed: Packed) -> None:
    """Fill a new state."""
    features, arrays = packed.facts["features"], packed.arrays
    fill_columns("clock", state.clock, arrays)
    used = rows_in_use(state)
    for name, rows in used.items():
        if rows.dtype.names:
            fill_columns(name, rows, arrays)
        elif arrays[name].any():
            rows[:] = by_todays_features(arrays[name], features, axis=1)
    state.link_sides[:, : len(used["links"])] = arrays["link_sides"]
    if tuple(features) != NAMES:
        used["sides"]["used"] = used["links"]["used"] = (1 << len(NAMES)) - 1
        used["sides"]["changed"] = used["sides"]["over"] = used["sides"]["far_over"] = 0
    derive(state)


def columns_of(name: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}.{field}": rows[field] for field in rows.dtype.names or ()}


def fill_columns(name: str, rows: np.ndarray, arrays: Mapping[str, np.ndarray]) -> None:
    """A field that was not saved stays as it is."""
    for column, values in columns_of(name, rows).items():
        if column in arrays:
            values[:] = arrays[column]


def by_todays_features(counts: np.ndarray, features: Sequence[str], axis: int) -> np.ndarray:
    """With zeros for the features that `counts` lacks."""
    if tuple(features) == NAMES:
        return counts
    padded = np.insert(counts, len(features), 0, axis)
    places = [features.index(name) if name in features else len(features) for name in NAMES]
    return padded.take(places, axis)
