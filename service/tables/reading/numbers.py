"""Numbers as people write them."""

from collections.abc import Iterable

import polars as pl

from kernelwright.service.tables.reading.options import Mark

_CURRENCY = r"[$€£¥₹]"
_SPELLINGS: dict[Mark, tuple[str, str]] = {"point": (r"\.", ","), "comma": (",", r"\.")}
"""Each convention's decimal mark and thousands mark."""


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency or per cent sign, and with any minus sign in front."""
    return (
        cells.str.normalize("NFKC")
        .str.replace(r"^[−–]", "-")
        .str.replace(r"^\((.+)\)$|^(.*[0-9])-$", "-${1}${2}")
        .str.replace(rf"^([+-]?){_CURRENCY} *| *(?:{_CURRENCY}|%)$", "${1}")
    )


def _parse(bare: pl.Series, mark: Mark) -> pl.Series:
    decimal, thousands = _SPELLINGS[mark]
    separator = rf"(?:{thousands}|[ '’])"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+|[1-9][0-9]?(?:{thousands}[0-9]{{2}})+{thousands}[0-9]{{3}}"
    pattern = rf"(?i)^[+-]?(?:(?:{grouped}|[0-9]*)(?:{decimal}[0-9]*)?(?:e[+-]?[0-9]+)?|inf|infinity)$"
    digits = bare.str.replace_all(separator, "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~bare.str.contains(pattern).fill_null(False), None)


def readings(cells: pl.Series) -> dict[Mark, pl.Series]:
    """The cells as numbers under each decimal mark, null where they are none."""
    bare = _bare(cells)
    percent = cells.str.ends_with("%").fill_null(False)
    numbers = {mark: _parse(bare, mark) for mark in _SPELLINGS}
    if percent.any():
        return {mark: (values / 100).zip_with(percent, values) for mark, values in numbers.items()}
    return numbers


def _shows_point(plain: pl.Series) -> bool:
    """Whether an early number has a point where none could separate thousands."""
    return plain.head(1000).str.contains(r"^[+-]?0?\.|\.([0-9]{0,2}|[0-9]{4,})$").any()


def complete_readings(cells: pl.Series) -> dict[Mark, pl.Series]:
    """The readings in which every cell is a number. Plain digits take a shortcut past the patterns."""
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count():
        if not cells.str.contains(".", literal=True).any():
            return {"point": plain, "comma": plain}
        if _shows_point(cells):
            return {"point": plain}
    elif not cells.head(100).str.contains("[^-0-9,]").any() and not cells.str.contains(".", literal=True).any():
        swapped = cells.str.replace(",", ".", literal=True)
        if swapped.cast(pl.Float64, strict=False).null_count() == cells.null_count() and _shows_point(swapped):
            return {"comma": swapped.cast(pl.Float64)}
    # Most text shows itself in its first cells, which spares reading the rest.
    for part in (cells.drop_nulls().head(100), cells):
        found = {mark: values for mark, values in readings(part).items() if values.null_count() == part.null_count()}
        if not found:
            break
    return found


def marks_shown(columns: Iterable[dict[Mark, pl.Series]]) -> set[Mark]:
    """The decimal marks of the columns that can be read in one way only."""
    return {mark for found in columns if len(found) == 1 for mark in found}


def is_number(cells: pl.Series) -> pl.Series:
    found = readings(cells)
    return found["point"].is_not_null() | found["comma"].is_not_null()
