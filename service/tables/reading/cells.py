"""Gives each column of text its type: numbers, dates or categories."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from unicodedata import normalize

import numpy as np
import polars as pl

from kernelwright.core.data.table import Categories, Column, Table
from kernelwright.core.errors import InputError, quoted
from kernelwright.service.tables.frames import categories, to_column
from kernelwright.service.tables.reading.dates import DATE, common_dates, compact_dates, read_dates
from kernelwright.service.tables.reading.labels import MISSING_LABELS, SPACES, read_labels, spellings
from kernelwright.service.tables.reading.numbers import CURRENCY, NUMBER, complete_readings, marks_shown
from kernelwright.service.tables.reading.options import Mark, Reading, Wanted

DASHES = ("-", "–", "—")
MISSING = MISSING_LABELS | spellings("n.a.", "n.a", "NaT", "-nan", "none", "nil", "missing", *DASHES)
MISSING |= {sign * count for sign in "-*.?_" for count in range(1, 13)}
"""No number or date. Among labels only the first kind counts: `none` may well be a category."""
_ACCOUNTING_ZERO = " -   "
"""Exactly as Excel pads it."""
LONG_INTEGER = r"^[0-9]{16,}$"
LEADING_ZERO = r"^0[0-9]+$"
_VALUE = re.compile(f"{NUMBER}|{DATE.pattern}", re.IGNORECASE)
_DECIMAL = re.compile(r"-?[0-9][0-9.]*")
"""The commonest values, which this knows in a tenth of the time."""
_LONGEST_VALUE = 400
_WITH_UNIT = re.compile(r"\s*[-+]?\d[\d.,]* ?[^\s\d]{1,6}\s*")
_DATE_LIKE = re.compile(r".{0,20}(\b(19|20)\d\d(?!\d)|\d:\d\d).{0,30}")
_DATE_NAME = re.compile(r"(?i)(\b|_)(date|day|datum)(\b|_)")


def is_value(cell: str | None) -> bool | None:
    """True for a number or a date, false for a label and None for a missing value."""
    if not (text := (cell or "").strip(SPACES)) or text in MISSING:
        return None
    return len(text) <= _LONGEST_VALUE and bool(_DECIMAL.fullmatch(text) or _VALUE.fullmatch(normalize("NFKC", text)))


def trimmed(cells: pl.Series) -> pl.Series:
    """Without the space around each cell, and null where nothing is left."""
    return cells.str.strip_chars(SPACES).replace("", None) if cells.dtype == pl.String else cells


def without_missing(cells: pl.Series) -> pl.Series:
    """A column of numbers or dates, trimmed, and null where a word stands for no value."""
    cells = trimmed(cells.replace(_ACCOUNTING_ZERO, "0"))
    found = cells.is_in(list(MISSING))
    return cells.set(found.fill_null(False), None) if found.any() else cells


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


def _code(cells: pl.Series) -> str | None:
    """The first cell that shows a column of digits to be labels: a number would lose its zeros or its last digits."""
    if not all(part.str.contains("^[0-9]+$").all() for part in (cells.head(100), cells)):
        return None
    return next(iter(cells.filter(cells.str.contains(f"{LEADING_ZERO}|{LONG_INTEGER}"))), None)


def _note_spelling(name: str, cells: pl.Series, numbers: pl.Series, reading: Reading) -> None:
    respelled = cells.str.contains(rf"{CURRENCY}|[%(]|-$")
    if respelled.any():
        at = respelled.arg_true()[0]
        reading.note("numbers_read", f"Column {quoted(name)}: {quoted(cells[at])} was read as {numbers[at]:.15g}.")


def _note_dashes(name: str, raw: pl.Series, numbers: pl.Series, reading: Reading) -> None:
    if trimmed(raw.filter(numbers.is_null())).is_in(DASHES).any():
        reading.note("dashes", f"Column {quoted(name)}: a dash counts as missing. If it stands for zero, write 0.")


def _likely_marks(cells: pl.Series, usual: Mark | None) -> set[Mark]:
    """What `1.234` or `1,234` means where no number in the file shows the decimal mark."""
    if cells.str.contains(r"^[-(]?[$£¥₹].*,").any():
        return {"point"}
    return {usual} if usual and not cells.str.contains(",", literal=True).any() else set()


def _labels(name: str, cells: pl.Series, rows: pl.Series, reading: Reading) -> Categories:
    raw = categories(cells)
    first = list(map(cache(is_value), cells.drop_nulls().head(200)))
    cause = None
    if first.count(True) >= max(1, first.count(False)):
        odd = next((code for code, level in enumerate(raw.levels) if is_value(level) is False), None)
        cause = (
            "its numbers or dates are not all written in one valid way"
            if odd is None
            else f"{quoted(raw.levels[odd])} in row {rows[int((raw.codes == odd).argmax())]} is no number or date"
        )
    elif len(raw.levels) > 2 and all(map(_DATE_LIKE.fullmatch, raw.levels[:100])):
        cause = f"{quoted(raw.levels[0])} is no known date. If it is a date, write it as 2026-01-23 or 2026-01-23 14:30"
    elif len(raw.levels) > 2 and all(map(_WITH_UNIT.fullmatch, raw.levels[:100])):
        cause = f"{quoted(raw.levels[0])} is no number. If its letters are a unit, move them to the header"
    if cause:
        reading.note("kept_as_text", f"Column {quoted(name)} is kept as text: {cause}.")
    return read_labels(name, raw, reading)


def without_markers(cells: pl.Series, reading: Reading) -> pl.Series:
    """Null where the `missing` parameter names a cell's text, or its number."""
    if not reading.markers or not (cells.dtype == pl.String or cells.dtype.is_numeric()):
        return cells
    marks = pl.Series(reading.markers)
    if cells.dtype == pl.String:
        return cells.set(trimmed(cells).is_in(marks.implode()).fill_null(False), None)
    own = cells if cells.dtype.is_float() else cells.cast(pl.Float64)
    marks = marks.str.replace(",", ".").cast(own.dtype, strict=False)
    return cells.set(own.is_in(marks.implode()).fill_null(False), None)


def _numbers(name: str, numbers: pl.Series, wanted: Wanted | None, reading: Reading) -> Column:
    numbers = without_markers(numbers, reading)
    dated = wanted.type == "date" if wanted else _DATE_NAME.search(name)
    if not numbers.count():
        reading.note("empty_column", f"Column {quoted(name)} has no values.")
    elif dated and (dates := compact_dates(name, numbers, reading)) is not None:
        return to_column(dates)
    elif dated and numbers.is_between(20_000, 60_000).all():
        reading.note(
            "date_serials",
            f"Column {quoted(name)} was read as numbers. If they are a spreadsheet's dates, format them as dates.",
        )
    return to_column(numbers)


def _refuse_labels(name: str, cells: pl.Series, rows: pl.Series, wanted: Wanted) -> None:
    raw = categories(cells)
    odd = np.array([*(is_value(level) is False for level in raw.levels), False])[raw.codes]
    at = int(odd.argmax())
    cause = f"row {rows[at]} holds {quoted(cells[at])}" if odd.any() else "they are not all written in one valid way"
    advice = " If that marks a gap, name it in `missing`." * bool(odd.any())
    raise InputError(f"Column {quoted(name)} must hold {wanted.type}s, but {cause}.{advice}")


def typed(
    columns: Mapping[str, pl.Series],
    wanted: Mapping[str, Wanted],
    rows: pl.Series,
    shown: set[Mark],
    usual: Mark | None,
    reading: Reading,
) -> Table:
    """Each column as what is wanted of it, or else as what it holds.

    `rows` numbers the rows for messages. `shown` holds the decimal marks of columns that are numbers already, and
    `usual` is what a lone `1.234` means in this kind of file.
    """
    columns = {name: without_markers(cells, reading) for name, cells in columns.items()}
    table: dict[str, Column] = {}
    present: dict[str, pl.Series] = {}
    for name, cells in columns.items():
        if name in wanted and wanted[name].type == "category":
            table[name] = read_labels(name, categories(cells), reading, wanted[name].levels)
        elif cells.dtype != pl.String:
            table[name] = _numbers(name, cells, wanted.get(name), reading)
        elif (dates := common_dates(name, cells, reading)) is not None:
            table[name] = to_column(dates)
        elif not any(is_value(cell) is False for cell in cells.head(100)):
            present[name] = without_missing(cells)
    numeric = {name: complete_readings(cells) for name, cells in present.items()}
    marks = {reading.options.decimal} if reading.options.decimal else shown | marks_shown(numeric.values())
    for name, cells in present.items():
        # What a model does not use need not be settled.
        with suppress(*[InputError] * bool(reading.model and name not in wanted)):
            if numeric[name] and name not in wanted and (code := _code(cells)):
                cause = f"as a number {quoted(code)} would lose its zeros or its last digits"
                reading.note(
                    "kept_as_text", f"Column {quoted(name)} is kept as text: {cause}. Or name it in `numbers`."
                )
                table[name] = categories(cells)
            elif numeric[name] and (
                name in wanted or cells.count() or columns[name].str.to_lowercase().ne("none").all()
            ):
                numbers = _choose(name, cells, numeric[name], marks or _likely_marks(cells, usual), reading)
                _note_dashes(name, columns[name], numbers, reading)
                _note_spelling(name, cells, numbers, reading)
                table[name] = _numbers(name, numbers, wanted.get(name), reading)
            elif (dates := read_dates(name, cells, reading)) is not None:
                table[name] = to_column(dates)
    for name, cells in columns.items():
        if name not in table and name in wanted:
            _refuse_labels(name, cells, rows, wanted[name])
    return {name: table[name] if name in table else _labels(name, columns[name], rows, reading) for name in columns}
