"""The loop that takes a batch tick by tick, checks the changed windows and closes the old ones.

It returns to its caller only at places that depend on the traffic alone, or with nothing to decide,
so what the caller then reads or changes is the same however the traffic was cut into batches.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from flowwarden.incidents.window_features import HOUR, MINUTE, SCALES, SHAPE
from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.fetching import AHEAD, fetch_start
from flowwarden.network.windows.activity_counts import count_activity
from flowwarden.network.windows.event_counts import PUBLISH, count_event, is_counted
from flowwarden.network.windows.key_index import first_slot
from flowwarden.network.windows.lookup import NAME, PAIR, address_key, clear, key_of, link_key
from flowwarden.network.windows.probe_counts import settle
from flowwarden.network.windows.window_state import (
    CHANGED,
    FLOOD_OF_ADDRESSES,
    FORGED_SECONDS,
    STRAY_SECONDS,
    State,
)
from flowwarden.packets.wire import CACHE_LINE, prefetch
from flowwarden.records import OPENED


@kernel
def _fetch(index: np.ndarray, table: np.ndarray, key: int, seed: int, step: int) -> None:
    slot = first_slot(index, key, seed)
    if step == 1:
        prefetch(table[index[slot]], CACHE_LINE + 1)
    else:
        fetch_start(index[slot:])


@kernel
def fetch_for_activity(state: State, activity: np.ndarray, index: int) -> None:
    seed = state.clock[0].seed
    for step in range(1, 3):
        row = activity[min(index + step * AHEAD, len(activity) - 1)]
        ends = (row.src_high, row.src_low, row.dst_high, row.dst_low, np.int64(row.dst_port))
        link = link_key(ends, row.protocol)
        _fetch(state.link_index, state.links, link, seed, step)
        if row.marks & OPENED:
            client = address_key(row.src_high, row.src_low)
            pair = key_of(PAIR, client, address_key(row.dst_high, row.dst_low))
            _fetch(state.device_index, state.devices, client, seed, step)
            _fetch(state.tally_index, state.tallies, pair, seed, step)


@kernel
def fetch_for_events(state: State, events: np.ndarray, index: int) -> None:
    for step in range(1, 3):
        event = events[min(index + step * AHEAD, len(events) - 1)]
        if event.kind == PUBLISH:
            client = address_key(event.src_high, event.src_low)
            topic = key_of(NAME, client, mix(event.text_hash, PUBLISH))
            _fetch(state.tally_index, state.tallies, topic, state.clock[0].seed, step)


BATCH_DONE, TICK_DONE, CLOSING, SIGHTINGS_FULL, TABLE_FULL = range(5)
SWEPT_AFTER = 1000  # new links; so that months of passers-by do not add up
LENGTHS = np.array(SCALES)


@entry
def advance(
    state: State, activity: np.ndarray, events: np.ndarray, text: np.ndarray, watermark: int
) -> int:
    clock = state.clock[0]
    while True:
        upcoming = watermark
        while clock.next_activity < len(activity):
            row = activity[clock.next_activity]
            if row.tick > clock.tick:
                upcoming = row.tick
                break
            if _is_full(state):
                return TABLE_FULL
            fetch_for_activity(state, activity, clock.next_activity)
            count_activity(state, row)
            clock.next_activity += 1
        while clock.next_event < len(events):
            event = events[clock.next_event]
            if event.tick > clock.tick:
                is_last = clock.next_activity == len(activity)
                upcoming = event.tick if is_last else min(upcoming, event.tick)
                break
            if is_counted(event):
                if _is_full(state):
                    return TABLE_FULL
                if clock.sightings == len(state.sightings):
                    return SIGHTINGS_FULL
                fetch_for_events(state, events, clock.next_event)
                count_event(state, clock.next_event, event, text)
            clock.next_event += 1
        if upcoming <= clock.tick:
            return BATCH_DONE
        if not clock.is_checked:
            settle(state)
            _check(state)
            clock.is_checked = True
            if clock.reports or clock.sightings or clock.tick >= clock.wake:
                return TICK_DONE
        if not _move(state, _next_stop(state, upcoming)):
            return CLOSING
        if _is_sweep_due(state):
            return TABLE_FULL


@kernel
def _is_sweep_due(state: State) -> bool:
    clock = state.clock[0]
    if clock.devices > clock.devices_swept + FLOOD_OF_ADDRESSES:
        return clock.tick >= clock.swept + FORGED_SECONDS
    return (
        clock.links > clock.links_swept + SWEPT_AFTER and clock.tick >= clock.swept + STRAY_SECONDS
    )


@kernel
def _is_full(state: State) -> bool:
    """Whether one more record might not fit, with the tally that each waiting link may need."""
    clock = state.clock[0]
    return (
        clock.devices + 2 > len(state.devices)
        or clock.links + 1 > len(state.links)
        or clock.tallies + 2 * clock.pending + 4 > len(state.tallies)
    )


@kernel
def _check(state: State) -> None:
    """Report the sides that are over a limit, and at a window's end those that are followed."""
    clock, ending = state.clock[0], 0
    for scale in range(MINUTE, SHAPE[1]):
        if clock.followed and clock.tick == clock.starts[scale] + LENGTHS[scale] - 1:
            ending = scale
    which = ending if ending else CHANGED
    for index in range(clock.listed[which]):
        row = state.lists[which, index]
        side = state.sides[row]
        over, far_over = _over(state, row)
        is_news = over & ~side.over or far_over & ~side.far_over
        is_due = is_news or (over and clock.tick >= side.next_report)
        if is_due or 0 < side.followed <= ending:
            state.reports[clock.reports] = row
            clock.reports += 1
        side.over = side.over & ~side.changed | over
        side.far_over = side.far_over & ~side.changed | far_over
        side.used, side.changed = side.used | side.changed, 0
        side.listed &= ~(1 << CHANGED)
    clock.listed[CHANGED] = 0


@kernel
def _over(state: State, row: int) -> tuple[int, int]:
    """The features that changed in this tick and are over their limit, and their higher one."""
    side, baseline = state.sides[row], state.devices[row >> 1].baseline
    over, far_over, left = 0, 0, side.changed
    while left:
        feature = trailing_zeros(left)
        left &= left - 1
        for scale in range(SHAPE[1]):
            count = state.counts[row, feature, scale]
            if side.has_handled:
                count -= state.handled[row, feature, scale]
            if count > state.limits[baseline, row & 1, feature, scale]:
                over |= 1 << feature
                if count > state.higher_limits[baseline, row & 1, feature, scale]:
                    far_over |= 1 << feature
                if scale == 0:
                    side.last_burst = state.clock[0].tick
    return over, far_over


@kernel
def _next_stop(state: State, upcoming: int) -> int:
    """Empty ticks are skipped, but for those in which something falls due."""
    clock = state.clock[0]
    stop = clock.tick + 1 if clock.pending else min(upcoming, max(clock.wake, clock.tick + 1))
    minute_end = clock.starts[MINUTE] + LENGTHS[MINUTE] - 1
    if clock.tick == minute_end:  # A longer window may end in a minute that has no traffic.
        minute_end += LENGTHS[MINUTE]
    return min(stop, minute_end) if clock.followed and clock.listed[HOUR] else stop


@kernel
def _move(state: State, tick: int) -> bool:
    """Close the windows that end before `tick`; False if the caller must first take some."""
    clock = state.clock[0]
    for scale in range(SHAPE[1]):
        if tick < clock.starts[scale] + LENGTHS[scale]:
            continue  # After a pause, a longer one may still be half closed.
        while clock.listed[scale]:
            if clock.closed == len(state.closed):
                return False
            clock.listed[scale] -= 1
            _close(state, state.lists[scale, clock.listed[scale]], scale)
        if scale == MINUTE:
            clock.doubtful_sightings = 0
        clock.starts[scale] = tick - tick % LENGTHS[scale]
    clock.tick, clock.is_checked = tick, False
    return True


@kernel
def _close(state: State, row: int, scale: int) -> None:
    clock, side, device = state.clock[0], state.sides[row], state.devices[row >> 1]
    if clock.closed_scales >> scale & 1 and (device.is_real or device.baseline):
        closed = state.closed[clock.closed]
        closed.start, closed.role, closed.scale = clock.starts[scale], row & 1, scale
        closed.key, closed.high, closed.low = device.key, device.high, device.low
        closed.baseline = device.baseline
        for feature in range(SHAPE[0]):
            closed.counts[feature] = state.counts[row, feature, scale]
        clock.closed += 1
    clear(state.counts[row], side.used, scale)
    if side.has_handled:
        clear(state.handled[row], side.used, scale)
    side.listed &= ~(1 << scale)
    if scale == MINUTE:
        side.new_links, side.is_crowded = 0, False
        for budget in range(len(side.sightings)):
            side.sightings[budget] = 0
