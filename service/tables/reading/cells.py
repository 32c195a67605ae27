"""Gives each column of text its type: numbers, dates or categories."""

import re
from collections.abc import Mapping

import polars as pl

from kernelwright.core.errors import InputError, quoted
from kernelwright.service.tables.reading.dates import is_date, read_dates
from kernelwright.service.tables.reading.numbers import complete_readings, is_number, marks_shown
from kernelwright.service.tables.reading.options import Mark, Reading

_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!"]
MISSING_LABELS = ["na", "n/a", "nan", "null", "<na>", "\\n", *_ERRORS]
MISSING = [*MISSING_LABELS, "n.a.", "n.a", "NaT", "-nan", "none", "nil", "missing", "-", "--", "–", "—", ".", "..", "?"]
"""No number or date. Among labels only the first kind counts: `none` may well be a category."""
LONG_INTEGER = r"^[0-9]{16,}$"
LEADING_ZERO = r"^0[0-9]+$"


def trimmed(cells: pl.Series) -> pl.Series:
    """Without the space around each cell, and null where nothing is left."""
    return cells.str.strip_chars(" \t\r\n\0\xa0\u202f\u3000\u200b\ufeff").replace("", None)


def _without(cells: pl.Series, words: list[str]) -> pl.Series:
    spellings = [spelled for word in words for spelled in (word, word.upper(), word.title())]
    found = cells.is_in([*spellings, "NaN"]).fill_null(False)
    return cells.set(found, None) if found.any() else cells


def is_value(cells: pl.Series) -> pl.Series:
    """True for a number or a date, false for a label and null for a missing value."""
    present = _without(cells, MISSING)
    return (is_number(present) | is_date(present)).set(present.is_null(), None)


def _choose(name: str, cells: pl.Series, found: dict[Mark, pl.Series], marks: set[Mark], reading: Reading) -> pl.Series:
    """The one reading of a column of numbers, given the decimal marks that the rest of the file uses."""
    if len(found) == 1 or not (differs := found["point"] != found["comma"]).any():
        return next(iter(found.values()))
    at = differs.arg_true()[0]
    if len(marks) != 1:
        raise InputError(
            f"In column {quoted(name)}, {quoted(cells[at])} could be {found['point'][at]:.15g} or "
            f"{found['comma'][at]:.15g}. Say which with decimal=point or decimal=comma."
        )
    (mark,) = marks
    if abs(found[mark][at]) >= 1000:
        reading.note("thousands", f"Column {quoted(name)}: {quoted(cells[at])} was read as {found[mark][at]:.15g}.")
    return found[mark]


def _is_long_id(cells: pl.Series) -> bool:
    whole = all(part.str.contains("^[0-9]+$").all() for part in (cells.head(100), cells))
    return whole and cells.str.contains(LONG_INTEGER).any()


def _note_spelling(name: str, cells: pl.Series, numbers: pl.Series, reading: Reading) -> None:
    respelled = cells.str.contains_any(list("%$€£¥₹(")) | cells.str.ends_with("-") | cells.str.contains(LEADING_ZERO)
    if respelled.any():
        at = respelled.arg_true()[0]
        reading.note("numbers_read", f"Column {quoted(name)}: {quoted(cells[at])} was read as {numbers[at]:.15g}.")


def _labels(name: str, cells: pl.Series, rows: pl.Series, reading: Reading) -> pl.Series:
    labels = _without(cells, MISSING_LABELS)
    if lost := labels.null_count() - cells.null_count():
        word = cells.filter(labels.is_null()).drop_nulls()[0]
        reading.note(
            "missing_labels", f"Column {quoted(name)}: {lost:,} cells such as {quoted(word)} count as missing."
        )
    distinct = labels.unique()
    if distinct.str.contains("(?i)^(true|false)$").all():
        return labels.str.to_lowercase()
    if 2 * (kinds := is_value(labels.drop_nulls().head(200))).sum() >= max(1, kinds.count()):
        odd = (~is_value(labels)).arg_true()
        cause = (
            f"{quoted(labels[odd[0]])} in row {rows[odd[0]]} is neither a number nor a date"
            if len(odd)
            else "its numbers or dates are not all written in one valid way"
        )
        reading.note("kept_as_text", f"Column {quoted(name)} is kept as text: {cause}.")
    return labels if distinct.str.normalize("NFC").equals(distinct) else labels.str.normalize("NFC")


def _note_numbers(name: str, numbers: pl.Series, reading: Reading) -> None:
    if numbers.null_count() == len(numbers):
        reading.note("empty_column", f"Column {quoted(name)} has no values.")
    elif re.search(r"(?i)(\b|_)(date|day|datum)(\b|_)", name) and numbers.is_between(20_000, 60_000).all():
        reading.note(
            "date_serials",
            f"Column {quoted(name)} was read as numbers. If they are a spreadsheet's dates, format them as dates.",
        )


def typed(
    columns: Mapping[str, pl.Series], rows: pl.Series, shown: set[Mark], usual: Mark | None, reading: Reading
) -> dict[str, pl.Series]:
    """Each trimmed text column as what it holds.

    `rows` numbers the rows for messages. `shown` holds the decimal marks of columns that are numbers already, and
    `usual` is what a lone `1.234` means in this kind of file.
    """
    present = {name: _without(cells, MISSING) for name, cells in columns.items() if cells.dtype == pl.String}
    numeric = {name: complete_readings(cells) for name, cells in present.items()}
    marks = shown | marks_shown(numeric.values())
    if given := reading.options.decimal:
        marks = {given}
    result = dict(columns)
    for name, cells in present.items():
        if numeric[name] and _is_long_id(cells):
            reading.note("kept_as_text", f"Column {quoted(name)} is kept as text: a number would lose its last digits.")
            result[name] = cells
        elif numeric[name] and (cells.count() or columns[name].str.to_lowercase().ne("none").all()):
            likely = marks or ({usual} if usual and not cells.str.contains(",", literal=True).any() else set())
            result[name] = _choose(name, cells, numeric[name], likely, reading)
            _note_spelling(name, cells, result[name], reading)
        elif cells.count() and (dates := read_dates(name, cells, reading)) is not None:
            result[name] = dates
        else:
            result[name] = _labels(name, columns[name], rows, reading)
    for name, values in result.items():
        if values.dtype == pl.Float64:
            _note_numbers(name, values, reading)
    return result
