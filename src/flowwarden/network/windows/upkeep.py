"""Keeping the tables bounded."""

from collections.abc import Mapping, Sequence

import numpy as np

from flowwarden.incidents.window_features import HOUR, NAMES, SCALES
from flowwarden.network.windows.key_index import chain_all, fill_index
from flowwarden.network.windows.window_state import (
    FAR_AHEAD,
    FEW_DEVICES,
    FLOOD_OF_ADDRESSES,
    FORGED_SECONDS,
    GONE_SECONDS,
    LONG_AGO,
    REMEMBERED_SECONDS,
    STRAY_SECONDS,
    State,
)
from flowwarden.packing import Packed

SAVED = ("clock", "devices", "sides", "counts", "handled", "links", "link_counts", "tallies")


def sweep(state: State) -> None:
    """Free at least half of every table: what never answered goes first, then the oldest.

    A learned device, or one in an open incident, is never dropped.
    """
    clock, used = state.clock[0], rows_in_use(state)
    now = int(clock["tick"])
    devices, links, tallies = used["devices"], used["links"], used["tallies"]
    is_held = (devices["baseline"] > 0) | used["sides"]["followed"].reshape(-1, 2).any(axis=1)
    last = np.where(is_held, FAR_AHEAD, devices["last"])
    is_kept = devices["is_real"] & ~_has_passed_by(devices, now)
    keep_devices = _newest(devices, last, is_kept | is_held, state.devices, now)
    is_flooded = len(devices) > clock["devices_swept"] + FLOOD_OF_ADDRESSES
    if is_flooded:
        came_once = (devices["last"] - devices["first"] < SCALES[0]) & ~devices["is_real"]
        keep_devices[1:] &= ~(came_once & (last < now - FORGED_SECONDS))[1:]
    link_sides = state.link_sides[:, : len(links)]
    keep_links = _newest(links, links["tick"], links["is_answered"], state.links, now)
    keep_links &= keep_devices[link_sides >> 1].all(axis=0)
    keep_links[0] = True
    is_any = np.zeros(len(tallies), bool)
    keep_tallies = _newest(tallies, tallies["tick"], is_any, state.tallies, now)
    if is_flooded:
        probed_once = (tallies["dead"][:, HOUR] == 1) & ~tallies["is_served"]
        keep_tallies[1:] &= ~(probed_once & (tallies["tick"] < now - FORGED_SECONDS))[1:]

    lost = ~keep_links
    np.subtract.at(used["sides"]["open"], link_sides[1, lost], links["open"][lost])
    keep_sides = keep_devices.repeat(2)
    new_rows = np.cumsum(keep_sides) - 1
    kept_sides = new_rows[link_sides[:, keep_links]]
    # Few sides have handled counts, and the memory of the others is best left untouched.
    has_handled = used["sides"]["has_handled"]
    handled = used["handled"][has_handled & keep_sides]
    used["handled"][has_handled] = 0
    used["handled"][new_rows[has_handled & keep_sides]] = handled
    state.link_sides[:, : kept_sides.shape[1]] = kept_sides
    for count, keep, names in (
        ("devices", keep_devices, ("devices",)),
        (None, keep_sides, ("sides", "counts")),
        ("links", keep_links, ("links", "link_counts")),
        ("tallies", keep_tallies, ("tallies",)),
    ):
        for name in names:
            _compact(used[name], keep)
        if count:
            clock[count] = keep.sum()
    clock["swept"], clock["links_swept"] = now, clock["links"]
    clock["devices_swept"] = clock["devices"]
    derive(state)


def _has_passed_by(devices: np.ndarray, now: int) -> np.ndarray:
    """Gone for days, and for far longer than it was here. A small site remembers these too."""
    idle, stay = now - devices["last"], devices["last"] - devices["first"]
    is_crowded = np.count_nonzero(devices["is_real"]) >= FEW_DEVICES
    return is_crowded & (idle > np.maximum(10 * stay, GONE_SECONDS))


def _newest(
    rows: np.ndarray, last: np.ndarray, is_preferred: np.ndarray, table: np.ndarray, now: int
) -> np.ndarray:
    keep = last >= now - np.where(is_preferred, REMEMBERED_SECONDS, STRAY_SECONDS)
    if (extra := len(rows) - len(table) // 2) > 0:
        age = np.clip(now - last, 0, REMEMBERED_SECONDS) + ~is_preferred * (REMEMBERED_SECONDS + 1)
        # The row's number settles ties, so that every machine drops the same.
        keep[np.argpartition(np.arange(len(rows)) - age * len(rows), extra)[:extra]] = False
    keep[0] = True
    return keep


def _compact(rows: np.ndarray, keep: np.ndarray) -> None:
    """Move the kept rows to the front, in their order, and blank the rest."""
    raw = _raw(rows)
    kept = np.flatnonzero(keep)
    if len(kept) == len(rows):
        return
    for start in range(int(keep.argmin()), len(kept), 1 << 10):  # in pieces that fit the cache
        piece = kept[start : start + (1 << 10)]
        raw[start : start + len(piece)] = raw.take(piece, axis=0)
    raw[len(kept) :] = 0


def rewind(state: State) -> None:
    """Let the clock start anywhere. Every window must have been closed."""
    clock, used = state.clock[0], rows_in_use(state)
    clock["tick"] = clock["starts"] = clock["swept"] = LONG_AGO
    used["links"]["tick"] = used["links"]["dead_tick"] = LONG_AGO
    links = used["links"]
    links["lasted"] = np.maximum(links["lasted"], links["last"] - links["first"])
    for name in ("open", "busy", "waiting", "last", "opened", "guesses", "is_guessing"):
        used["links"][name] = 0
    used["sides"]["open"] = used["sides"]["next_report"] = used["sides"]["cleared"] = 0
    _raw(used["tallies"])[:] = 0
    clock["tallies"] = 1
    derive(state)


def rows_in_use(state: State) -> dict[str, np.ndarray]:
    clock = state.clock[0]
    devices, links = clock["devices"], clock["links"]
    sizes = (1, devices, 2 * devices, 2 * devices, 2 * devices, links, links, clock["tallies"])
    return {name: getattr(state, name)[:size] for name, size in zip(SAVED, sizes, strict=True)}


def _raw(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1).view(np.uint8)


def derive(state: State) -> None:
    """Rebuild the indexes, chains and lists."""
    clock, used = state.clock[0], rows_in_use(state)
    for index, name in (
        (state.device_index, "devices"),
        (state.link_index, "links"),
        (state.tally_index, "tallies"),
    ):
        index[:] = 0
        fill_index(index, used[name]["key"].copy(), clock["seed"])
    used["sides"]["latest_link"] = 0
    if clock["links"] > 1:
        chain_all(state.sides, state.links, state.link_sides, clock["links"])
    for which, members in enumerate(state.lists):
        listed = np.flatnonzero(used["sides"]["listed"] >> which & 1)
        members[: len(listed)], clock["listed"][which] = listed, len(listed)
    pending = np.flatnonzero(used["links"]["due"])
    state.pending[: len(pending)], clock["pending"] = pending, len(pending)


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
    indexes = [features.index(name) if name in features else len(features) for name in NAMES]
    return padded.take(indexes, axis)
