"""Numbers as people write them."""

import re
from collections.abc import Iterable

import polars as pl

from kernelwright.service.tables.reading.options import Mark

CURRENCY = r"(?:(?:US|[ACR])?\$|[€£¥₹]|\b(?:USD|EUR|GBP|CHF)\b)"
_SPELLINGS: dict[Mark, tuple[str, str]] = {"point": (r"\.", ","), "comma": (",", r"\.")}
"""Each convention's decimal mark and thousands mark."""
_NO_MONEY = rf"{CURRENCY} *-|- *{CURRENCY}"
"""Zero, in a spreadsheet's accounting format."""
NUMBER = (
    rf"[-+−–(]?{CURRENCY}? *[-+(]?(?:\d(?:[\d.,'’]|\s(?=\d{{3}}(?!\d)))*|[.,]\d+)"
    rf"(?:e[-+]?\d+)?\)?\s*(?:{CURRENCY}|%)?[-)]?"
    rf"|{_NO_MONEY}|[-+]?inf(?:inity)?"
)
"""Whatever looks like a number under some convention."""
_OTHER: dict[Mark, Mark] = {"point": "comma", "comma": "point"}
_DECIMAL_POINT = re.compile(r"^[+-]?0?\.|\.(?![0-9]{3}$)")


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency or per cent sign, and with any minus sign in front."""
    return (
        cells.str.normalize("NFKC")
        .str.replace(rf"^(?:{_NO_MONEY})$", "0")
        .str.replace(r"^[−–]", "-")
        .str.replace(rf"^([-+(]?){CURRENCY} *| *(?:{CURRENCY}|%)(\)?)$", "${1}${2}")
        .str.replace(r"^\((.+)\)$|^(.*[0-9])-$", "-${1}${2}")
    )


def _parse(bare: pl.Series, mark: Mark) -> pl.Series:
    decimal, thousands = _SPELLINGS[mark]
    separator = rf"(?:{thousands}|[ '’])"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+|[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}"
    pattern = rf"(?i)^[+-]?(?:(?:{grouped}|[0-9]*)(?:{decimal}[0-9]*)?(?:e[+-]?[0-9]+)?|inf|infinity)$"
    digits = bare.str.replace_all(separator, "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~bare.str.contains(pattern).fill_null(False), None)


def _readings(cells: pl.Series) -> dict[Mark, pl.Series]:
    """The cells as numbers under each decimal mark, null where they are none."""
    bare = _bare(cells)
    percent = cells.str.contains_any(["%", "％"]).fill_null(False)
    numbers = {mark: _parse(bare, mark) for mark in _SPELLINGS}
    if percent.any():
        return {mark: (values / 100).zip_with(percent, values) for mark, values in numbers.items()}
    return numbers


def shows_point(digits: Iterable[str]) -> bool:
    """Whether a plain number has a point where none could separate thousands."""
    return any(map(_DECIMAL_POINT.search, digits))


def complete_readings(cells: pl.Series) -> dict[Mark, pl.Series]:
    """The readings in which every cell is a number. Plain digits take a shortcut past the patterns."""
    first = cells.head(1000)
    if len(cells) > len(first) and not complete_readings(first):  # Most text shows itself early.
        return {}
    for mark, other in _OTHER.items():
        if not first.str.contains(_SPELLINGS[other][0]).any():
            digits = cells if mark == "point" else cells.str.replace_many([",", "."], [".", "?"])
            plain = digits.cast(pl.Float64, strict=False)
            if plain.null_count() == cells.null_count():
                if shows_point(digits.head(1000).drop_nulls()):
                    return {mark: plain}
                if not digits.str.contains(".", literal=True).any():
                    return {mark: plain, other: plain}
    if cells.str.extract(CURRENCY, 0).drop_nulls().n_unique() > 1:  # Dollars and euros are not on one scale.
        return {}
    return {mark: values for mark, values in _readings(cells).items() if values.null_count() == cells.null_count()}


def marks_shown(columns: Iterable[dict[Mark, pl.Series]]) -> set[Mark]:
    """The decimal marks of the columns that can be read in one way only."""
    return {mark for found in columns if len(found) == 1 for mark in found}
