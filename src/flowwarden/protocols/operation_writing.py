"""Writing requests, results and polled values, for the parsers of industrial protocols.

A message's content says whether it asks or answers, and `src` is made the one who asks. So it does
not matter who opened the connection, or that its start was missed.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, append_value, reverse
from flowwarden.packets.packet import CLIENT, Record
from flowwarden.protocols.vocabulary import VARIANT
from flowwarden.records import Effect, EventKind

MAX_VALUES = 256  # taken from one message
_OPERATION, _RESULT = EventKind.OPERATION.value, EventKind.RESULT.value
_POLLED_VALUE, _UNKNOWN = EventKind.POLLED_VALUE.value, Effect.UNKNOWN.value


@kernel
def _listed_effect(effects: np.ndarray, code: int) -> int:
    low, high = 0, len(effects) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if effects[middle, 0] < code else (low, middle)
    return effects[low, 1] if effects[low, 0] == code else -1


@kernel
def is_listed(effects: np.ndarray, code: int) -> bool:
    return _listed_effect(effects, code) >= 0


@kernel
def name_request(event: Record, effects: np.ndarray, code: int, transaction: int) -> None:
    """`effects` is from `Vocabulary.effects`."""
    effect = _listed_effect(effects, code)
    if effect < 0:
        effect = _listed_effect(effects, code % VARIANT)
    event.code, event.transaction = code, transaction
    event.effect = _UNKNOWN if effect < 0 else effect


@kernel
def set_subject(event: Record, unit: int, area: int, address: int) -> None:
    event.unit, event.area, event.address = unit, area, address


@kernel
def _add(engine: Record, flow: Record, kind: int, side: int, asks: bool, value: int) -> Record:
    event = add_event(engine, flow, kind, side, value)
    if (side == CLIENT) != asks:
        reverse(event)
    return event


@kernel
def add_request(engine: Record, flow: Record, side: int, items: int) -> Record:
    return _add(engine, flow, _OPERATION, side, True, items)


@kernel
def add_item(engine: Record, flow: Record, side: int, items: int, index: int) -> Record:
    """Of a request that changes several objects, each is judged. The first stands for it."""
    event = add_request(engine, flow, side, items)
    event.is_further_item = index > 0
    return event


@kernel
def add_result(engine: Record, flow: Record, side: int, error: int) -> Record:
    return _add(engine, flow, _RESULT, side, False, error)


@kernel
def add_value(engine: Record, flow: Record, side: int, is_written: bool, value: float) -> Record:
    """A value that the server gave, or that the client wrote. `append_value` adds the next ones."""
    event = _add(engine, flow, _POLLED_VALUE, side, is_written, 0)
    append_value(engine, event, value)
    return event
