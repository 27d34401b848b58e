"""What `watch` resumes from."""

from typing import Any

import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError

from flowwarden.packing import Packed
from flowwarden.store.connection import Store


def save_checkpoint(store: Store, state: Packed) -> None:
    """Arrays are compressed one by one: they are mostly zeros, and a whole copy would be large."""
    forms = {name: (array.dtype.str, array.shape) for name, array in state.arrays.items()}
    arrays = {name: _compressed(array) for name, array in state.arrays.items()}
    saved = Packed({"state": state.facts, "forms": forms}, arrays).to_bytes()
    with store.transaction():
        store.execute("REPLACE INTO checkpoint VALUES (?, ?)", (store.site, saved))


def read_checkpoint(store: Store) -> Packed | None:
    """Raises ValueError if it is damaged."""
    if not (data := store.value("SELECT state FROM checkpoint WHERE site = ?", store.site)):
        return None
    saved = Packed.from_bytes(data)
    try:
        arrays = {
            name: _expanded(saved.arrays[name]).view(kind).reshape(shape)
            for name, (kind, shape) in saved.facts["forms"].items()
        }
        return Packed(saved.facts["state"], arrays)
    except (IsalError, KeyError, TypeError) as error:  # type: ignore[misc]
        raise ValueError("the checkpoint is damaged") from error


def save_later_bookmark(store: Store, facts: dict[str, Any] | None) -> None:
    """How far a run has read that no other can take up, since its packets were live.

    It replaces the checkpoint's bookmark, and the checkpoint's open incidents do not go on.
    """
    store.set_fact("bookmark", facts)


def later_bookmark(store: Store) -> dict[str, Any] | None:
    return store.fact("bookmark")


def _compressed(array: np.ndarray) -> np.ndarray:
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return np.frombuffer(isal_zlib.compress(raw.data, 1), np.uint8)


def _expanded(compressed: np.ndarray) -> np.ndarray:
    return np.frombuffer(bytearray(isal_zlib.decompress(compressed.data)), np.uint8)
