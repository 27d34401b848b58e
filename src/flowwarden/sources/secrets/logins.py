"""The secrets that MQTT logins have shown, and in whose text each is masked.

| The login is | Its password, and a user name like a token, are masked in |
|---|---|
| Not yet answered | That connection |
| Refused | That CONNECT alone |
| Accepted | What that address sends and brokers pass on; if like a token, in everyone's text |

So a guesser cannot have another device's names masked by trying them as passwords.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from flowwarden.bounded import drop_oldest, put_newest
from flowwarden.sources.secrets.key_shapes import (
    SHORTEST_SECRET,
    digest,
    is_plain,
    tokens_in,
    with_placeholders,
)

MAX_SECRETS = MAX_UNANSWERED = 100_000  # the latest
MAX_OWNERS = 10_000  # of one password, such as a fleet's
MAX_COMPARED = 64  # parts of one text that begin like a secret
BUCKETS = 1_048_573  # a prime; a secret's bucket is its first bytes, as a number, modulo this
Connection = tuple[int | str, int]  # the client's address and port


class Secret(NamedTuple):
    lowered: bytes
    salt: int  # A password that could be guessed is keyed with its user name as well.
    is_token: bool


@dataclass
class _Accepted:
    bucket: int
    size: int
    is_token: bool
    was_repeated: bool = False
    owners: dict[int | str, int] = field(default_factory=dict)  # the salt, by client


def bucket_of(lowered: bytes, offset: int = 0) -> int:
    return int.from_bytes(lowered[offset : offset + SHORTEST_SECRET]) % BUCKETS


@lru_cache(1 << 12)
def _tokens(credential: bytes) -> tuple[Secret, ...]:
    return tuple(Secret(token.lower(), 0, True) for token in tokens_in(credential))


@lru_cache(1 << 12)
def secrets_of(user: bytes, password: bytes, user_hash: int) -> tuple[Secret, ...]:
    if of_password := _tokens(password):
        return _tokens(user) + of_password
    if is_plain(password):
        return _tokens(user)
    return (*_tokens(user), Secret(password.lower(), user_hash, False))


def spans_of(secrets: tuple[Secret, ...], text: bytes) -> Iterator[tuple[int, int, int]]:
    lowered = text.lower()
    for secret in secrets:
        end = 0
        while (start := lowered.find(secret.lowered, end)) >= 0:
            end = start + len(secret.lowered)
            yield start, end, secret.salt


def without_secrets(text: bytes, secrets: tuple[Secret, ...]) -> bytes:
    return with_placeholders(text, spans_of(secrets, text))


class Logins:
    """Takes logins, their answers and texts in the order of the traffic."""

    def __init__(self) -> None:
        # Ordered, since a plain dict is slow to give up its oldest entries.
        self.unanswered = OrderedDict[Connection, tuple[Secret, ...]]()
        self._repeating = OrderedDict[Connection, bool]()  # those of them whose text held a secret
        self._accepted = OrderedDict[bytes, _Accepted]()  # by digest
        self.sizes: dict[int, Counter[int]] = {}  # of the accepted secrets in each bucket
        self._found: dict[bytes, list[tuple[int, _Accepted]]] = {}

    def begin(self, connection: Connection, secrets: tuple[Secret, ...]) -> None:
        self.unanswered.pop(connection, None)
        if secrets:
            self.unanswered[connection] = secrets
            drop_oldest(self.unanswered, MAX_UNANSWERED)

    def answer(self, connection: Connection, is_accepted: bool) -> None:
        secrets = self.unanswered.pop(connection, ())
        was_repeated = self._repeating.pop(connection, False)
        for lowered, salt, is_token in secrets if is_accepted else ():
            if not (known := self._accepted.get(key := digest(lowered))):
                known = self._add(key, _Accepted(bucket_of(lowered), len(lowered), is_token))
            known.was_repeated |= was_repeated
            if not is_token:
                known.owners.setdefault(connection[0], salt)
                drop_oldest(known.owners, MAX_OWNERS)

    def masked(self, text: bytes, connection: Connection, is_from_client: bool) -> bytes:
        spans = list(spans_of(self.unanswered.get(connection, ()), text))
        if spans:
            put_newest(self._repeating, connection, True, MAX_UNANSWERED)
        for start, known in self.accepted_in(text):
            salt = 0 if known.is_token else known.owners.get(connection[0])
            if salt is None and not is_from_client:
                salt = next(iter(known.owners.values()), 0)
            if salt is not None:
                known.was_repeated = True
                spans.append((start, start + known.size, salt))
        return with_placeholders(text, spans)

    def accepted_in(self, text: bytes) -> list[tuple[int, _Accepted]]:
        """Each accepted secret that the text holds, with its offset."""
        if not self.sizes:
            return []
        if (found := self._found.get(text)) is None:
            lowered = text.lower()
            parts = (
                (start, lowered[start : start + size])
                for start in range(len(text) - SHORTEST_SECRET + 1)
                for size in self.sizes.get(bucket_of(lowered, start), ())
                if start + size <= len(text)
            )
            compared = ((at, self._accepted.get(digest(part))) for at, part in parts)
            found = [(at, known) for at, known in islice(compared, MAX_COMPARED) if known]
            if len(self._found) == 1 << 14:
                self._found.clear()
            self._found[text] = found
        return found

    def saved(self) -> list[Any]:
        """Digests, as JSON. A password that could be guessed is left out unless it was repeated."""
        return [
            [key.hex(), known.bucket, known.size, known.is_token, list(known.owners.items())]
            for key, known in self._accepted.items()
            if known.is_token or known.was_repeated
        ]

    def restore(self, saved: list[Any]) -> None:
        for key, bucket, size, is_token, owners in saved:
            self._add(bytes.fromhex(key), _Accepted(bucket, size, is_token, True, dict(owners)))

    def _add(self, key: bytes, known: _Accepted) -> _Accepted:
        self._accepted[key] = known
        self.sizes.setdefault(known.bucket, Counter())[known.size] += 1
        if len(self._accepted) > MAX_SECRETS:
            _, oldest = self._accepted.popitem(last=False)
            self.sizes[oldest.bucket] -= Counter([oldest.size])
            if not self.sizes[oldest.bucket]:
                del self.sizes[oldest.bucket]
        self._found.clear()
        return known
