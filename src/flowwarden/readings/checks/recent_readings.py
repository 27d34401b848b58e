"""Each sensor's recent past, which learning and checking follow alike. It is never saved."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.readings.readings import Record

MAX_DECIMALS = 9
POWERS = 10.0 ** np.arange(MAX_DECIMALS + 1)
LEVEL_READINGS = 16
_DECIMALS_EPOCH = 32  # changes, after which a coarser spelling is believed
_PASSAGES = 1 << 17
_ODD = 0x5851F42D4C957F2D

TRAIL = np.dtype(
    [
        ("count", "i8"),
        ("time", "i8"),
        ("last", "f8"),
        ("level", "f8"),  # a running mean
        ("run", "i8"),  # equal readings in a row
        ("changes", "i8"),
        ("passage", "i8"),  # a hash of the last four different readings
        ("lag", "i8"),  # how many changes ago the latest passage was first read
        ("echo_start", "i8"),
        ("echo", "i8"),  # for how many changes the readings have repeated earlier ones
        ("epoch_left", "i4"),
        ("epoch_decimals", "u1"),
        ("decimals", "u1"),  # to which recent readings were written
    ],
    align=True,
)


def new_passages() -> np.ndarray:
    """Where passages were read, for all sensors together: about the last half million readings."""
    return np.zeros(_PASSAGES, np.int64)


@kernel
def follow(trail: Record, time: int, value: float, bits: int) -> bool:
    """Take in one reading, whose bits are `bits`. Returns whether it differs from the last."""
    changed = trail.count == 0 or value != trail.last
    trail.count += 1
    share = 1 / LEVEL_READINGS if trail.count >= LEVEL_READINGS else 1 / trail.count
    trail.level += share * (value - trail.level)
    trail.run = 1 if changed else trail.run + 1
    trail.time, trail.last = time, value
    if changed:
        trail.changes += 1
        trail.passage = (trail.passage << 16) ^ (bits * _ODD >> 48 & 0xFFFF)
    return changed


@kernel
def decimals_of(value: float, least: int, most: int) -> int:
    while least < most:
        scaled = value * POWERS[least]
        if abs(scaled - np.rint(scaled)) <= 1e-7 * abs(scaled):  # float32's error is no digit
            break
        least += 1
    return least


@kernel
def follow_decimals(trail: Record, most: int) -> None:
    """After a change."""
    if trail.epoch_left == 0:
        trail.decimals, trail.epoch_decimals = trail.epoch_decimals, 0
        trail.epoch_left = _DECIMALS_EPOCH
    trail.epoch_left -= 1
    if trail.epoch_decimals < most:
        trail.epoch_decimals = decimals_of(trail.last, int(trail.epoch_decimals), most)
        trail.decimals = max(trail.decimals, trail.epoch_decimals)


@kernel
def follow_echo(trail: Record, sensor: int, passages: np.ndarray) -> None:
    """After a change. One passage in four is looked up, chosen by its value, so copies agree."""
    if trail.passage & 3:
        return
    key = mix(sensor, trail.passage)
    slot, tag, position = (key >> 2) & (_PASSAGES - 1), key >> 32, trail.changes & 0xFFFFFFFF
    earlier = passages[slot]
    passages[slot] = tag << 32 | position
    lag = (position - earlier) & 0xFFFFFFFF if earlier >> 32 == tag else 0
    if lag == 0 or lag != trail.lag:
        trail.echo_start = trail.changes
    trail.lag, trail.echo = lag, trail.changes - trail.echo_start
