"""Addresses as text, to the two halves that batches hold and back to their usual spelling."""

import socket

import numpy as np
import polars as pl

from flowwarden.records import IPV4_PREFIX
from flowwarden.sources.logs.cells import distinct

HALVES = ("src_high", "src_low", "dst_high", "dst_low")
_MAPPED = bytes(10) + b"\xff\xff"
_NO_ADDRESS = b"\xff" * 16


def with_halves(frame: pl.DataFrame) -> pl.DataFrame:
    """Add `HALVES`, null where the text is no address."""
    for side in ("src", "dst"):
        addresses, indexes = distinct(frame[f"{side}_ip"])
        halves = _halves(addresses.str.strip_chars())
        frame = frame.hstack([half.gather(indexes).alias(f"{side}_{half.name}") for half in halves])
    return frame


def _halves(text: pl.Series) -> pl.DataFrame:
    parts = text.str.splitn(".", 4).struct.unnest().cast(pl.UInt8, strict=False).cast(pl.UInt64)
    low = parts.select(IPV4_PREFIX + sum(pl.nth(n) * 256 ** (3 - n) for n in range(4))).to_series()
    high, others = low * 0, low.is_null().arg_true()
    if len(others):
        packed = b"".join(map(_packed, text.gather(others)))
        pairs = np.frombuffer(packed, ">u8").astype(np.uint64).reshape(-1, 2)
        good = np.flatnonzero((~pairs).any(axis=1))
        high.scatter(others.gather(good), pairs[good, 0])
        low.scatter(others.gather(good), pairs[good, 1])
    return pl.DataFrame({"high": high, "low": low})


def _packed(text: str) -> bytes:
    try:
        return socket.inet_pton(socket.AF_INET6, text.strip("[]").partition("%")[0])
    except (OSError, ValueError):
        return _NO_ADDRESS


def address_bytes(text: pl.Series) -> pl.Series:
    """Sixteen bytes in network order; null where the text is no address."""
    spellings, indexes = distinct(text)
    packed = [_packed(each if ":" in each else f"::ffff:{each}") for each in spellings]
    return pl.Series([None if p == _NO_ADDRESS else p for p in packed], dtype=pl.Binary).gather(
        indexes
    )


def usual_spelling(text: pl.Series) -> pl.Series:
    """IPv6 in its short form, as every other output has it. The text must be addresses."""
    text = text.str.strip_chars()
    long = text.filter(text.str.contains(":", literal=True)).unique()
    return (
        text.replace(long, [address_spelling(_packed(address)) for address in long])
        if len(long)
        else text
    )


def address_spelling(packed: bytes) -> str:
    if packed.startswith(_MAPPED):
        return socket.inet_ntoa(packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)
