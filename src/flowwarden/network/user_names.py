"""MQTT user names, which are kept only as hashes: many brokers take an access token as one.

Traffic is masked where it enters, in `sources/secrets`. What earlier releases saved is masked here.
"""

import hashlib
import hmac
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from flowwarden.sources.secrets.key_shapes import SHORTEST_TOKEN, key_spans, tokens_in
from flowwarden.sources.secrets.logins import Logins, secrets_of

# As release 0.1.0 quoted one. It could hold anything, a quotation mark too.
_QUOTED = re.compile(r'(?<=logged in with a user name that is new for it): "(.*)"', re.DOTALL)
_HASH = re.compile(r"\b([0-9a-f]{32}):[0-9a-f]{32}\b")
_WORD = re.compile(rf'[^\s"\\]{{{SHORTEST_TOKEN},}}')  # of a sentence or of JSON
_NO_NAME = re.compile(r"[-+\d.,:TZe\]}]+|1:\S{27}=|\w+://.*")  # a time, a Community ID, a URL
_ANYBODY = "", 0


def new_key(unguessable: str) -> str:
    return hashlib.sha256(unguessable.encode()).hexdigest()[:32]


def hashed(user: str, key: str) -> str:
    """With its key, so that hashes from different runs can stand side by side."""
    return f"{key}:{hmac.digest(key.encode(), user.encode(), 'sha256')[:16].hex()}"


def is_among(user: str, hashes: Iterable[str]) -> bool:
    return any(each == hashed(user, each.partition(":")[0]) for each in hashes)


def without_quoted_user(sentence: str) -> str:
    return _QUOTED.sub("", sentence)


def quoted_users(sentence: str) -> list[str]:
    return _QUOTED.findall(sentence)


class Tokens:
    """The secrets in saved text, as far as they can still be known."""

    def __init__(self) -> None:
        self._logins = Logins()
        self._masked_word = lru_cache(1 << 16)(self._mask_word)

    def __bool__(self) -> bool:
        return bool(self._logins.sizes)

    def note(self, secret: str) -> None:
        """It counts only if it is like a token."""
        self._logins.begin(_ANYBODY, secrets_of(_raw(secret), b"", 0))
        self._logins.answer(_ANYBODY, is_accepted=True)
        self._masked_word.cache_clear()

    def note_keys(self, name: str, with_hex: bool = True) -> None:
        raw = _raw(name)
        for start, end in key_spans(raw, with_hex):
            self.note(raw[start:end].decode())

    def search(self, texts: Iterable[str]) -> None:
        """Note the keys in their topics, and each word whose hash they hold as a user name's."""
        hashes: dict[str, set[str]] = {}
        words: set[str] = set()
        for text in texts:
            for found in _HASH.finditer(text):
                hashes.setdefault(found[1], set()).add(found[0])
            words.update(word for word in _WORD.findall(text) if not _NO_NAME.fullmatch(word))
        for word in sorted(words):
            if "/" in word:
                self.note_keys(word)
            if not hashes or _HASH.search(word) or not tokens_in(_raw(word)):
                continue
            for part in set().union(*map(_spellings, _parts(word))):
                if any(hashed(part, key) in some for key, some in hashes.items()):
                    self.note(part)

    def masked(self, text: str) -> str:
        return _WORD.sub(lambda word: self._masked_word(word[0]), text) if self else text

    def _mask_word(self, word: str) -> str:
        return self._logins.masked(_raw(word), _ANYBODY, True).decode(errors="surrogatepass")


def without_old_secrets(facts: dict[str, Any]) -> dict[str, Any]:
    """For the JSON of a site model that an earlier release saved, once its users are hashed."""
    text, tokens = json.dumps(facts), Tokens()
    tokens.search([text])
    return json.loads(tokens.masked(text)) if tokens else facts


def _parts(word: str) -> set[str]:
    """The word, and what is left of it without a few pieces at either end, such as `dev-`."""
    marks = [mark.start() for mark in re.finditer(r"[\W_]", word)]
    starts, ends = [0, *(at + 1 for at in marks[:3])], [len(word), *marks[-3:]]
    return {word[start:end] for start in starts for end in ends if end - start >= SHORTEST_TOKEN}


def _spellings(word: str) -> set[str]:
    """The letter cases in which a hash may be of it. A prefix such as `BBFF-` has its own."""
    prefix, dash, rest = word.partition("-")
    return {word} | {
        first + dash + second
        for first in (prefix.lower(), prefix.upper())
        for second in (rest.lower(), rest.upper())
    }


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
