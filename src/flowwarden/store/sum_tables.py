"""Hash tables that grow, and that kernels add to: of sums, and of texts. A key is five numbers."""

import secrets
from typing import Any

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.records import taken

KEY_SIZE = 5
MISSING = -1  # in place of a row
_TEXT = np.dtype([("hash", "i8"), ("start", "i4"), ("size", "i4")])
_COUNT, _SEED, _TEXT_BYTES = range(3)  # the numbers in a table's head
_FIRST_ROOM = 1 << 10
_LONGEST_TEXT = 1 << 16  # that an event can have

Key = tuple[int, int, int, int, int]
Keys = tuple[np.ndarray, np.ndarray, np.ndarray]  # a table's hash index, its keys and its head


class SumTable:
    """Its rows are in the order in which their keys first came, whatever the seed of the hash."""

    def __init__(self, sums: np.dtype) -> None:
        self._head = np.array([0, secrets.randbits(63), 0])
        self._allocate(_FIRST_ROOM, sums)

    def __len__(self) -> int:
        return self._head.item(_COUNT)

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: len(self)]

    @property
    def sums(self) -> np.ndarray:
        return self._sums[: len(self)]

    def reserve(self, count: int) -> tuple[Keys, np.ndarray]:
        """The table as kernels take it, with room for so many new keys."""
        if len(self) + count > len(self._sums):
            keys, sums = self.keys, self.sums
            self._allocate(len(self) + count, sums.dtype)
            self._fill(keys, sums)
        return (self._index, self._keys, self._head), self._sums

    def rows_of(self, keys: np.ndarray, adds: bool = False) -> np.ndarray:
        """A key's last numbers may be left out if they are 0. One that it `adds` has sums of 0."""
        rows, table = np.empty(len(keys), np.int64), self.reserve(adds * len(keys))[0]
        _find_rows(table, np.ascontiguousarray(keys), adds, rows)
        return rows

    def keep(self, rows: np.ndarray) -> None:
        keys, sums = self.keys.take(rows, axis=0), taken(self.sums, rows)
        self._index[:] = self.sums.view(np.uint8)[:] = 0
        self._fill(keys, sums)

    def _allocate(self, room: int, sums: np.dtype) -> None:
        room = 1 << (room - 1).bit_length()
        self._index, self._sums = np.zeros(2 * room, np.int32), np.zeros(room, sums)
        self._keys = np.zeros((room, KEY_SIZE), np.int64)

    def _fill(self, keys: np.ndarray, sums: np.ndarray) -> None:
        self._head[_COUNT] = 0
        self.rows_of(keys, adds=True)
        self.sums.view(np.uint8)[:] = sums.view(np.uint8)


class Texts(SumTable):
    """The latest text for each key. They stay bytes, since few are ever asked for."""

    def __init__(self) -> None:
        super().__init__(_TEXT)
        self._bytes = np.zeros(0, np.uint8)

    @property
    def size(self) -> int:
        """In bytes, with the texts that later ones replaced."""
        return self._head.item(_TEXT_BYTES)

    def reserve_texts(self, count: int) -> tuple[Keys, np.ndarray, np.ndarray]:
        """As `put_text` takes it, with room for so many keys, and for at least one text."""
        if self.size + _LONGEST_TEXT > len(self._bytes):
            self._bytes = np.pad(self._bytes[: self.size], (0, self.size + 2 * _LONGEST_TEXT))
        return *self.reserve(count), self._bytes

    def texts_of(self, keys: np.ndarray) -> np.ndarray:
        """As objects, with "" for those that are missing."""
        rows, texts = self.rows_of(keys), np.full(len(keys), "", object)
        spans, raw = self.sums[rows[rows != MISSING]].tolist(), self._bytes.data
        texts[rows != MISSING] = [str(raw[at : at + n], errors="replace") for _, at, n in spans]
        return texts


@kernel
def _slot(table: Keys, key: Key) -> int:
    """Where the index holds the key's row plus one, or else the free slot where it would."""
    index, keys, head = table
    hashed = 0
    for column in range(KEY_SIZE):
        hashed += mix(head[_SEED] * (column + 1), key[column])
    slot = hashed & len(index) - 1
    while index[slot]:
        differences = 0
        for column in range(KEY_SIZE):
            differences |= keys[index[slot] - 1, column] ^ key[column]
        if not differences:
            break
        slot = slot + 1 & len(index) - 1
    return slot


@kernel
def row_for(table: Keys, key: Key) -> int:
    """The key's row, which is added if need be."""
    (index, keys, head), slot = table, _slot(table, key)
    if not index[slot]:
        for column in range(KEY_SIZE):
            keys[head[_COUNT], column] = key[column]
        head[_COUNT] += 1
        index[slot] = head[_COUNT]
    return index[slot] - 1


@kernel
def count_of(table: Keys) -> int:
    return table[2][_COUNT]


@kernel
def put_text(texts: Any, key: Key, event: Any, text: np.ndarray) -> bool:
    """Keep the event's text, from its batch's. Returns whether there was room."""
    table, spans, kept = texts
    start, size = table[2][_TEXT_BYTES], np.int64(event.text_size)
    if start + size > len(kept):
        return False
    span = spans[row_for(table, key)]
    if not span.size or span.hash != event.text_hash:
        for offset in range(size):
            kept[start + offset] = text[event.text_start + offset]
        span.hash, span.start, span.size = event.text_hash, start, size
        table[2][_TEXT_BYTES] += size
    return True


@kernel
def _number(key: np.ndarray, column: int) -> int:
    return key[column] if column < len(key) else 0


@entry
def _find_rows(table: Keys, keys: np.ndarray, adds: bool, rows: np.ndarray) -> None:
    for index in range(len(keys)):
        given = keys[index]
        key = given[0], _number(given, 1), _number(given, 2), _number(given, 3), _number(given, 4)
        rows[index] = row_for(table, key) if adds else table[0][_slot(table, key)] - 1
