"""The engine's records as Polars columns: addresses, text, and -1 as null."""

import socket
from functools import cache

import numpy as np
import polars as pl

from flowwarden.records import GROUP_MAC_HIGH, IPV4_PREFIX, MAC_HIGH


def present(values: np.ndarray, seen: np.ndarray) -> pl.Series:
    """Null wherever `seen` is false."""
    series = pl.Series(np.ascontiguousarray(values))
    return series if seen.all() else series.set(pl.Series(~seen), None)


def number(values: np.ndarray) -> pl.Series:
    values = np.ascontiguousarray(values)
    return present(values, values >= 0)


def indexes(seen: np.ndarray) -> pl.Series:
    """Where each row is among those seen, to spread their values out again."""
    return present(seen.cumsum(dtype=np.uint32) - 1, seen)


def named(names: list[str | None], indices: np.ndarray) -> pl.Series:
    return pl.Series(names, dtype=pl.String).gather(indices.astype(np.uint32))


def ends(records: np.ndarray) -> dict[str, pl.Series]:
    columns = {}
    for side in ("src", "dst"):
        columns[f"{side}_ip"] = _addresses(records[f"{side}_high"], records[f"{side}_low"])
        columns[f"{side}_port"] = number(records[f"{side}_port"])
    return columns


def _addresses(high: np.ndarray, low: np.ndarray) -> pl.Series:
    """IPv4 is joined from two tables, and each distinct IPv6 address is spelled once."""
    high, low = np.ascontiguousarray(high), np.ascontiguousarray(low)
    is_v6 = (high != 0) | (low >> 32 != IPV4_PREFIX >> 32)
    firsts, lasts = _octet_pairs()
    text = firsts.gather((low >> 16 & 0xFFFF).astype(np.uint32))
    text += lasts.gather((low & 0xFFFF).astype(np.uint32))
    if not is_v6.any():
        return text
    packed = np.column_stack((high[is_v6], low[is_v6])).astype(">i8").view("V16").ravel().tolist()
    spelled = {address: _spelled(address) for address in set(packed)}
    return text.scatter(np.flatnonzero(is_v6), pl.Series([spelled[address] for address in packed]))


def _spelled(address: bytes) -> str:
    is_mac = int.from_bytes(address[:10]) in (MAC_HIGH << 16, GROUP_MAC_HIGH << 16)
    return address[10:].hex(":") if is_mac else socket.inet_ntop(socket.AF_INET6, address)


@cache
def _octet_pairs() -> tuple[pl.Series, pl.Series]:
    """The two halves of an IPv4 address, such as `192.168.` and `1.2`, by their 16 bits."""
    pair = pl.int_range(1 << 16)
    lasts = pl.select(pl.format("{}.{}", pair // 256, pair % 256)).to_series()
    return lasts + ".", lasts


def texts(text: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> pl.Series:
    """Spans of `text`; null where the size is negative. Bytes that are not UTF-8 are escaped."""
    seen = sizes >= 0
    spans = map(slice, starts[seen].tolist(), (starts + sizes)[seen].tolist())
    whole = text.tobytes()
    if whole.isascii():
        pieces = list(map(whole.decode().__getitem__, spans))
    else:
        pieces = [whole[span].decode(errors="backslashreplace") for span in spans]
    return pl.Series(pieces, dtype=pl.String).gather(indexes(seen))
