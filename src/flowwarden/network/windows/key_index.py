"""Finding a row by its key: in a hash index with open addressing, or among sorted keys."""

import numpy as np

from flowwarden.jit import brief_entry, entry, kernel
from flowwarden.kernels.hashing import mix


@kernel
def first_slot(index: np.ndarray, key: int, seed: int) -> int:
    return mix(seed, key) & (len(index) - 1)


@kernel
def slot_of(index: np.ndarray, table: np.ndarray, key: int, seed: int) -> int:
    """Where the index holds the key's row, or else the free slot where it would."""
    mask, slot = len(index) - 1, first_slot(index, key, seed)
    while index[slot] and table[index[slot]].key != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def index_in(keys: np.ndarray, key: int) -> int:
    """The key's index among sorted keys, or -1."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low if low < len(keys) and keys[low] == key else -1


@brief_entry
def row_of(index: np.ndarray, table: np.ndarray, key: int, seed: int) -> int:
    return index[slot_of(index, table, key, seed)]


@brief_entry
def keys_to_rows(index: np.ndarray, table: np.ndarray, keys: np.ndarray, seed: int) -> None:
    for position in range(len(keys)):
        keys[position] = index[slot_of(index, table, keys[position], seed)]


@entry
def fill_index(index: np.ndarray, keys: np.ndarray, seed: int) -> None:
    """Index rows 1 onwards, whose keys all differ."""
    mask = len(index) - 1
    for row in range(1, len(keys)):
        slot = first_slot(index, keys[row], seed)
        while index[slot]:
            slot = (slot + 1) & mask
        index[slot] = row


@kernel
def chain(sides: np.ndarray, links: np.ndarray, link_sides: np.ndarray, number: int) -> None:
    for role in range(2):
        side = sides[link_sides[role, number]]
        links[number].earlier[role], side.latest_link = side.latest_link, number


@entry
def chain_all(sides: np.ndarray, links: np.ndarray, link_sides: np.ndarray, count: int) -> None:
    for number in range(1, count):
        chain(sides, links, link_sides, number)


@brief_entry
def follow_chain(links: np.ndarray, number: int, role: int, since: int, found: np.ndarray) -> int:
    """Fill `found` with the links from `number` back that were active since a tick."""
    count = 0
    while number:
        found[count] = number
        count += links[number].tick >= since
        number = np.int64(links[number].earlier[role])  # type: ignore[assignment]
    return count
