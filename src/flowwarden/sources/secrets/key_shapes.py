"""What looks like a key, and the placeholder that stands for a secret.

All of this depends on the text alone, so a key is masked alike in every run, whether or not its
device's login was seen.
"""

import hmac
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

Span = tuple[int, int]

KEY_BITS = 80  # Less than this is a serial number or a name.
TOKEN_BITS = 56  # for a user name, which is more often a secret than a topic is
SHORTEST_KEY = 14  # characters: that many bits, in digits and both cases
SHORTEST_TOKEN, SHORTEST_SECRET = 10, 6
KEY_RUN = rf"[0-9A-Za-z_+=-]{{{SHORTEST_KEY},}}"
_RUN = re.compile(KEY_RUN.encode())
_PIECE = re.compile(rb"[A-Za-z0-9]{4,}")  # A shorter one is never taken for random.
_HEX_KEY = re.compile(
    rb"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{20,}"
)
_SERIAL = re.compile(rb"(?:0x)?(?:[\da-f]{6,}|[\dA-F]{6,}|\d+)$")
_LETTERS_AND_DIGITS = re.compile(rb"[a-z]+|[A-Z]+|\d+")
_WORD = re.compile(rb"[A-Z]?[a-z]{3,}")
_UNSPEAKABLE = re.compile(
    rb"(?i)^[^aeiouy]+$|[^aeiouy]{5}|q[^ut]|[^aeiounm]x|[^aeioubdn]j|j[^aeiou]|v[^aeiouyr]"
    rb"|x[^aeiouyptc]|^(?![^aeiouy][aeiouyhlrw]|[aeiouy]|s[ckmnpt])"
)
_LONG_WORD = re.compile(rb"(?=[A-Za-z]*\d)[A-Za-z0-9]{16,}")
_PLAIN_PASSWORD = re.compile(rb"[A-Z]?[a-z]{1,14}|[A-Z]{1,15}|(?=.{,7}$)[A-Za-z]*[_-]?\d*")
_PLACEHOLDER = re.compile(rb"token0[\da-f]{8,10}")
_LEVEL = re.compile(rb"[^/]+")
_WILDCARD_LEVEL = re.compile(rb"(?<![^/])[#+](?![^/])|^\$(?:SYS|share)(?![^/])")
_MASK_KEY = os.fsencode(os.environ.get("FLOWWARDEN_MASK_KEY", "flowwarden"))


def key_spans(text: bytes, with_hex: bool = True) -> Iterator[Span]:
    """Where it has a random string. `with_hex` adds UUIDs and long hexadecimal numbers."""
    for run in _RUN.finditer(text):
        if with_hex:
            yield from (key.span() for key in _HEX_KEY.finditer(text, *run.span()))
        if _random_bits(run[0]) >= KEY_BITS:
            yield run.span()


@lru_cache(1 << 15)
def without_keys(text: bytes, with_hex: bool = True) -> bytes:
    return with_placeholders(text, ((start, end, 0) for start, end in key_spans(text, with_hex)))


def tokens_in(credential: bytes) -> list[bytes]:
    """A user name or password and its random parts, if it is like a token; else nothing."""
    if len(credential) < SHORTEST_TOKEN:
        return []
    if len(credential) < SHORTEST_KEY:
        return [credential] if _random_bits(credential) >= TOKEN_BITS else []
    spans = [*key_spans(credential), *(word.span() for word in _LONG_WORD.finditer(credential))]
    if not spans and _random_bits(credential) < TOKEN_BITS:
        return []
    return list(dict.fromkeys([credential, *(credential[start:end] for start, end in spans)]))


def is_plain(password: bytes) -> bool:
    """Whether it is so short or common a word that a name may hold it by chance."""
    return len(password) < SHORTEST_SECRET or bool(_PLAIN_PASSWORD.fullmatch(password))


def with_placeholders(text: bytes, spans: Iterable[tuple[int, int, int]]) -> bytes:
    """Each span is a start, an end and a salt. Spans that overlap become one.

    Topic levels and wildcards stay, or a password of `$SYS/#` would hide that subscription.
    """
    merged: list[list[int]] = []
    for start, end, salt in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end, salt])
    if not merged:
        return text
    kept = [level.span() for level in _WILDCARD_LEVEL.finditer(text)]
    parts, done = [], 0
    for start, end, salt in merged:
        for level in _LEVEL.finditer(text, start, end):
            if not any(first <= level.start() < last for first, last in kept):
                parts += [text[done : level.start()], _placeholder(level[0], salt)]
                done = level.end()
    return b"".join(parts) + text[done:]


def digest(secret: bytes, salt: int = 0) -> bytes:
    return hmac.digest(_MASK_KEY + salt.to_bytes(4), secret, "sha256")


@lru_cache(1 << 14)
def _placeholder(secret: bytes, salt: int) -> bytes:
    """Letters and digits, so that habits take it for a serial number."""
    return b"token0" + digest(secret, salt)[:5].hex().encode()


def _random_bits(text: bytes) -> float:
    """Of the pieces that are no words or numbers, and the short ones between those."""
    pieces = [piece for piece in _PIECE.finditer(text) if _is_scrambled(piece[0])]
    if not pieces:
        return 0
    random = text[pieces[0].start() : pieces[-1].end()]
    if not (random.islower() or random.isupper()):
        return 5.95 * len(random)
    return 5.17 * sum(len(piece[0]) for piece in pieces)


def _is_scrambled(piece: bytes) -> bool:
    """Not words and numbers (`Floor2Room14`), a tag (`AHU01`), or a name with a serial number."""
    stem = _SERIAL.sub(b"", _PLACEHOLDER.sub(b"", piece))
    parts = _LETTERS_AND_DIGITS.findall(stem)
    if len(stem) < 4 or (len(stem) < 10 and len(parts) < 3):
        return False
    if len(parts) == 1:  # Words that are run together have an odd spot or two.
        return len(_UNSPEAKABLE.findall(stem)) > 1
    if stem.islower() and len(parts) > 5 and len(parts) > len(stem) / 3.5:
        return True
    spoken = sum(len(word) for word in _WORD.findall(stem) if not _UNSPEAKABLE.search(word))
    return spoken < 0.6 * len(stem.translate(None, b"0123456789"))
