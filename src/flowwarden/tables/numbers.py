"""Numbers as people and spreadsheets spell them."""

import polars as pl

MISSING = ["", "-", "--", "?", "na", "n/a", "#n/a", "null", "none", "nil", "\\n", "#div/0!"]
_SPACING = "[ '\u00a0\u202f\u2019]"
_NUMERAL = rf"^[-+\u2212]?(?:\d|[.,]|{_SPACING})*\d[.,]?(?:[eE][-+]?\d+)?$"
_NEGATIVE = r"^\(([\d.,]+)\)$|^([\d.,]+)-$"  # as accountants and SAP write it


def _marks(decimal: str) -> tuple[str, str]:
    return (",", r"\.") if decimal == "," else (r"\.", ",")


def _sign_first(text: pl.Series) -> pl.Series:
    return text.str.replace(_NEGATIVE, "-$1$2")


def proves_decimal(text: pl.Series, decimal: str) -> bool:
    """Whether some cell can only be read with this decimal mark: 0,5 does, and 1,234 does not."""
    mark, other = _marks(decimal)
    fraction = rf"\d*{mark}(?:\d{{1,2}}|\d{{4,}})|(?:0|\d{{4,}}){mark}\d+"
    grouped = (
        rf"\d{{1,3}}(?:(?:{other}|{_SPACING})\d{{3}})+{mark}\d+|\d{{1,3}}(?:{other}\d{{3}}){{2}}"
    )
    return bool(_sign_first(text).str.contains(rf"^[-+\u2212]?(?:{fraction}|{grouped})$").any())


def is_missing(text: pl.Series) -> pl.Series:
    return text.is_null() | text.str.to_lowercase().is_in(MISSING)


def looks_numeric(text: pl.Series) -> bool:
    """Whether every cell is a number in some spelling, or missing."""
    odd = text.filter(text.cast(pl.Float64, strict=False).is_null())
    return bool((is_missing(odd) | _sign_first(odd).str.contains(_NUMERAL)).all())


def plain_ids(text: pl.Series) -> pl.Series:
    """As whole numbers if every cell is one with no leading zero, which is quick to tell."""
    whole = text.cast(pl.Int64, strict=False)
    is_padded = text.str.starts_with("0") & (text != "0")
    return whole if 0 < whole.count() == text.count() and not is_padded.any() else text


def spelling_matters(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether, as names, these cells would be harmed: `007` is not 7, and `1.10` is not `1.1`."""
    if text.str.contains(r"^0\d+$").any():
        return True
    return numbers.drop_nulls().n_unique() < text.filter(numbers.is_not_null()).n_unique()


def spelled_numbers(text: pl.Series, decimal: str = ".") -> pl.Series:
    """Whole numbers if all are whole, else floats; null for a cell that is no number."""
    if decimal == "," or text.cast(pl.Float64, strict=False).null_count() > text.null_count():
        text, (mark, other) = _sign_first(text), _marks(decimal)
        grouped = text.str.contains(
            rf"^[-+\u2212]?[1-9]\d{{0,2}}(?:(?:{other}|{_SPACING})\d{{3}})+(?:{mark}\d*)?$"
        )
        text = text.str.replace_all(f"{other}|{_SPACING}", "").zip_with(grouped, text)
        text = text.str.replace(mark, ".").str.replace("\u2212", "-", literal=True)
    floats = text.cast(pl.Float64, strict=False)
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == floats.null_count() else floats
