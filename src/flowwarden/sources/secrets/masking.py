"""Masking the text of batches: first what looks like a key, then what a login showed to be one.

Kernels pick out the few events that may need it, so ordinary traffic does not reach Python. They
only pick: what is masked depends on the order of events alone, never on where a batch ends.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.records import Application, Batch, EventKind
from flowwarden.sources.secrets.key_shapes import (
    SHORTEST_KEY,
    SHORTEST_SECRET,
    SHORTEST_TOKEN,
    digest,
    without_keys,
)
from flowwarden.sources.secrets.logins import BUCKETS, Logins, Secret, bucket_of, secrets_of

_CONNECT, _CONNACK = EventKind.CONNECT.value, EventKind.CONNACK.value
_PUBLISH, _SUBSCRIBE = EventKind.PUBLISH.value, EventKind.SUBSCRIBE.value
_OPERATION, _HOST_NAME = EventKind.OPERATION.value, EventKind.HOST_NAME.value
_COAP = Application.COAP.value
_SLOTS = 1 << 16  # of each cache. A slot holds the hash of a text or login that needs no look.
_LOGINS_AT_ONCE = 512  # Once those are settled, their repeats in the same batch are skipped.
_MAX_WATCHED, _MAX_ALIKE = 200_000, 8  # secrets in all, and in one bucket
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).astype(np.int64)
_IN_KEYS = np.array([(chr(n).isascii() and chr(n).isalnum()) or n in b"_+=-" for n in range(256)])
_WINDOW = (1 << 8 * SHORTEST_SECRET) - 1


@kernel
def _has_long_run(text: np.ndarray) -> bool:
    run = 0
    for letter in text:
        run = run + 1 if _IN_KEYS[letter] else 0
        if run == SHORTEST_KEY:
            return True
    return False


@kernel
def _has_bucket(text: np.ndarray, buckets: np.ndarray) -> bool:
    window = 0
    for offset in range(len(text)):
        window = (window << 8 | _LOWER[text[offset]]) & _WINDOW
        if offset >= SHORTEST_SECRET - 1 and buckets[window % BUCKETS]:
            return True
    return False


@entry
def _find_texts(
    events: np.ndarray, text: np.ndarray, clean: np.ndarray, buckets: np.ndarray, found: np.ndarray
) -> int:
    """The events whose text may hold a secret of `buckets`; or with no buckets, a key."""
    count, seeks_keys = 0, len(buckets) == 0
    for index in range(len(events)):
        event = events[index]
        kind, hashed = event.kind, event.text_hash
        is_path = kind in (_PUBLISH, _SUBSCRIBE) or (
            kind == _OPERATION and event.application == _COAP
        )
        # A random client id is no secret, unless the login says so or is not known.
        is_name = (kind == _CONNECT and not (seeks_keys and event.transaction)) or (
            kind == _HOST_NAME and not seeks_keys
        )
        if not (is_path or is_name) or clean[hashed & _SLOTS - 1] == hashed:
            continue
        own = text[event.text_start : event.text_start + event.text_size]
        if _has_long_run(own) if seeks_keys else _has_bucket(own, buckets):
            found[count] = index
            count += 1
        else:
            clean[hashed & _SLOTS - 1] = hashed
    return count


@entry
def _find_logins(
    events: np.ndarray, text: np.ndarray, settled: np.ndarray, found: np.ndarray, keys: np.ndarray
) -> tuple[int, int, bool]:
    """The CONNECTs that may bring a new secret, with a hash of each, until `keys` is full.

    Returns their number, how many events it looked at, and whether any of those has a password.
    """
    count, has_password = 0, False
    for index in range(len(events)):
        event = events[index]
        if event.kind != _CONNECT:
            continue
        if count == len(keys):
            return count, index, has_password
        has_password |= event.unit > 0
        if event.unit < SHORTEST_SECRET and event.detail_size < SHORTEST_TOKEN:
            continue
        key, start = mix(mix(event.src_high, event.src_low), event.unit), event.detail_start
        for letter in text[start : start + event.detail_size + event.unit]:
            key = mix(key, letter)
        if settled[key & _SLOTS - 1] != key:
            found[count], keys[count] = index, key
            count += 1
    return count, len(events), has_password


@entry
def _wipe_passwords(events: np.ndarray, text: np.ndarray) -> None:
    for index in range(len(events)):
        event = events[index]
        if event.kind == _CONNECT:
            for offset in range(event.unit):
                text[event.detail_start + event.detail_size + offset] = 0
            event.unit = event.code = 0


def masked(batches: Iterable[Batch]) -> Iterator[Batch]:
    return map(Masker().mask, batches)


class Masker:
    """For the batches of one site, in order. `saved` is what an earlier run's `saved()` gave."""

    def __init__(self, saved: list[Any] | None = None) -> None:
        self._logins = Logins()
        self._logins.restore(saved or [])
        self._keyless, self._secretless, self._settled = np.zeros((3, _SLOTS), np.int64)
        self._watched: dict[int, set[bytes]] = {}  # the secrets of recent logins, by bucket
        self._buckets = np.zeros(BUCKETS, bool)  # those, and the accepted secrets'
        self._buckets[list(self._logins.sizes)] = True

    def saved(self) -> list[Any]:
        return self._logins.saved()

    def mask(self, batch: Batch) -> Batch:
        """The batch's own arrays are changed."""
        events, done = batch.events, 0
        found, keys = np.empty(len(events), np.int64), np.empty(_LOGINS_AT_ONCE, np.int64)
        while len(rest := events[done:]):
            count, size, has_password = _find_logins(rest, batch.text, self._settled, found, keys)
            part, done = replace(batch, events=rest[:size]), done + size
            logins = self._new_logins(part, found[:count], keys[:count].tolist()) if count else {}
            if has_password:
                _wipe_passwords(part.events, part.text)
            part = self._without_keys(part, found)
            if self._watched or self._logins.sizes:
                part = self._without_secrets(part, found, logins)
            batch = replace(part, events=events)
        return batch

    def _new_logins(
        self, batch: Batch, indices: np.ndarray, keys: list[int]
    ) -> dict[int, tuple[int, tuple[Secret, ...]]]:
        """By event, the hash and the secrets of each login that has some."""
        if len(self._watched) > _MAX_WATCHED:
            self._forget_refused()
        names = "detail_start", "detail_size", "unit", "code"
        columns = (batch.events[name][indices].tolist() for name in names)
        text, logins, by_key = batch.text.data, {}, dict[int, tuple[Secret, ...]]()
        for index, key, start, size, more, salt in zip(
            indices.tolist(), keys, *columns, strict=True
        ):
            if (secrets := by_key.get(key)) is None:
                login = bytes(text[start : start + size + more])
                secrets = by_key[key] = secrets_of(login[:size], login[size:], salt)
            if secrets:
                logins[index] = key, secrets
            else:
                self._settled[key % _SLOTS] = key
        self._watch(secret for secrets in by_key.values() for secret in secrets)
        return logins

    def _watch(self, secrets: Iterable[Secret]) -> None:
        new = []
        for secret in secrets:
            alike = self._watched.setdefault(bucket := bucket_of(secret.lowered), set())
            if len(alike) < _MAX_ALIKE and secret.lowered not in alike:
                alike.add(secret.lowered)
                new.append(bucket)
        if new:
            self._buckets[new] = True
            self._secretless[:] = 0

    def _forget_refused(self) -> None:
        self._watched.clear()
        self._buckets[:] = False
        self._buckets[list(self._logins.sizes)] = True
        self._watch(secret for each in self._logins.unanswered.values() for secret in each)

    def _without_keys(self, batch: Batch, found: np.ndarray) -> Batch:
        count = _find_texts(batch.events, batch.text, self._keyless, self._buckets[:0], found)
        if not count:
            return batch
        is_id = batch.events["kind"][found[:count]] == _CONNECT
        for indices, with_hex in ((found[:count][is_id], False), (found[:count][~is_id], True)):
            if len(indices):
                hashes, texts, which = _distinct(batch, indices)
                new = [without_keys(text, with_hex) for text in texts]
                is_changed = np.array([a != b for a, b in zip(texts, new, strict=True)])
                if with_hex:
                    self._keyless[hashes[~is_changed] % _SLOTS] = hashes[~is_changed]
                chosen = is_changed[which]
                batch = _with_texts(batch, indices[chosen], new, which[chosen])
        return batch

    def _without_secrets(
        self, batch: Batch, found: np.ndarray, logins: dict[int, tuple[int, tuple[Secret, ...]]]
    ) -> Batch:
        events, texts_at = batch.events, self._suspects(batch, found)
        answers = self._awaited_answers(events, list(logins))
        if not (indices := sorted({*texts_at, *logins, *answers})):
            return batch
        names = "kind", "value", "from_client", "src_high", "src_low", "src_port"
        columns = (events[name][np.array(indices)].tolist() for name in names)
        changed, hashes = dict[int, bytes](), {}
        for index, kind, value, is_client, high, low, port in zip(indices, *columns, strict=True):
            connection = high << 64 | low, port
            if index in logins:
                hashes[connection], secrets = logins[index]
                self._logins.begin(connection, secrets)
            elif kind == _CONNACK:
                self._logins.answer(connection, value == 0)
                if (key := hashes.pop(connection, None)) is not None and value == 0:
                    self._settled[key % _SLOTS] = key
            text = texts_at.get(index)
            if text and (new := self._logins.masked(text, connection, is_client)) != text:
                changed[index] = new
        chosen = np.fromiter(changed, np.int64)
        return _with_texts(batch, chosen, list(changed.values()), np.arange(len(chosen)))

    def _awaited_answers(self, events: np.ndarray, logins: list[int]) -> list[int]:
        unanswered = self._logins.unanswered
        if not (logins or unanswered):
            return []
        answers = np.flatnonzero(events["kind"] == _CONNACK)
        if len(unanswered) < len(answers):
            ports = [*events["src_port"][logins].tolist(), *(port for _, port in unanswered)]
            answers = answers[np.isin(events["src_port"][answers], ports)]
        return answers.tolist()

    def _suspects(self, batch: Batch, found: np.ndarray) -> dict[int, bytes]:
        """By event, the texts that hold the secret of some login."""
        count = _find_texts(batch.events, batch.text, self._secretless, self._buckets, found)
        if not count:
            return {}
        hashes, texts, which = _distinct(batch, found[:count])
        is_suspect = np.array(list(map(self._holds_secret, texts)))
        self._secretless[hashes[~is_suspect] % _SLOTS] = hashes[~is_suspect]
        chosen = is_suspect[which]
        pairs = zip(found[:count][chosen].tolist(), which[chosen].tolist(), strict=True)
        return {index: texts[number] for index, number in pairs}

    def _holds_secret(self, text: bytes) -> bool:
        lowered = text.lower()
        for start in range(len(text) - SHORTEST_SECRET + 1):
            alike = self._watched.get(bucket_of(lowered, start))
            if alike and (len(alike) == _MAX_ALIKE or lowered.startswith(tuple(alike), start)):
                return True
        return bool(self._logins.accepted_in(text))


def _distinct(batch: Batch, indices: np.ndarray) -> tuple[np.ndarray, list[bytes], np.ndarray]:
    """The distinct texts of these events, with their hashes, and which of them each event has."""
    events = batch.events
    hashes, firsts, which = np.unique(events["text_hash"][indices], True, True)
    starts, sizes = (events[name][indices[firsts]].tolist() for name in ("text_start", "text_size"))
    text = batch.text.data
    spans = zip(starts, sizes, strict=True)
    return hashes, [bytes(text[start : start + size]) for start, size in spans], which


def _with_texts(batch: Batch, indices: np.ndarray, texts: list[bytes], which: np.ndarray) -> Batch:
    """The events at `indices` get `texts[which]`, which are added to the batch's text."""
    if not len(indices):
        return batch
    sizes, events = np.array(list(map(len, texts))), batch.events
    events["text_start"][indices] = (len(batch.text) + sizes.cumsum() - sizes)[which]
    events["text_size"][indices] = sizes[which]
    events["text_hash"][indices] = np.array(list(map(_text_hash, texts)))[which]
    added = np.frombuffer(b"".join(texts), np.uint8)
    return replace(batch, text=np.concatenate([batch.text, added]))


@lru_cache(1 << 14)
def _text_hash(text: bytes) -> int:
    return int.from_bytes(digest(text)[:8], signed=True)
