"""What `watch` resumes from."""

import zlib

from isal import isal_zlib

from flowwarden.packing import Packed
from flowwarden.store.database import Store


def save_checkpoint(store: Store, state: Packed) -> None:
    # Most of the state is empty slots, and small boxes wear out their flash cards.
    compressed = isal_zlib.compress(state.to_bytes(), 1)
    with store.transaction():
        store.execute("REPLACE INTO checkpoint VALUES (1, ?)", (compressed,))


def read_checkpoint(store: Store) -> Packed | None:
    """Raises ValueError if it is damaged."""
    compressed = store.value("SELECT state FROM checkpoint")
    try:
        return Packed.from_bytes(zlib.decompress(compressed)) if compressed else None
    except zlib.error as error:
        raise ValueError("the checkpoint is damaged") from error
