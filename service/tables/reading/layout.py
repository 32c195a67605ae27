"""Finds the table in a sheet of cells: its header, and the titles, units, totals and notes around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from kernelwright.core.arrays import Index, Mask
from kernelwright.core.errors import InputError, listed, quoted
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.tables.frames import as_written
from kernelwright.service.tables.reading.cells import is_value, trimmed, typed
from kernelwright.service.tables.reading.labels import SPACES
from kernelwright.service.tables.reading.options import MAX_HEADER_ROW, FileTable, Mark, Reading, named
from kernelwright.service.tables.reading.totals import foot_rows, sum_rows

HEAD_ROWS = 2 * MAX_HEADER_ROW + 20
_YEARS = (1800, 2100)
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d)?|\.\.\.1")
"""What pandas and readr call a nameless first column, when they save it again."""
_UNIT = re.compile(r"^[(\[]|^:?---|[/%°µ²³$€£¥₹]|^(m?s|[kcm]?m|[km]?g|kWh?|pp[mb]|h?Pa|USD|EUR)$")


@dataclass(frozen=True)
class Head:
    """A sheet's first rows. Each mask has a row per row and a column per column."""

    rows: list[list[str]]
    filled: Mask
    values: Mask
    """Numbers and dates."""
    labels: Mask

    @classmethod
    def of(cls, rows: list[list[str]]) -> "Head":
        width = max(map(len, rows), default=0)
        grid = [[cell.strip(SPACES) for cell in row] + [""] * (width - len(row)) for row in rows]
        cells, shape = np.array(grid, dtype=object).ravel(), (len(rows), width)
        kinds = np.array([is_value(cell) for cell in cells], dtype=np.float16).reshape(shape)  # None becomes NaN.
        return cls(grid, (cells != "").reshape(shape), kinds == 1, kinds == 0)

    @cached_property
    def later(self) -> Index:
        """The second half of the rows in use, which no title reaches."""
        counts = self.filled.sum(axis=1)
        used = np.flatnonzero(counts >= min(2, counts.max(initial=1)))
        return used[len(used) // 2 :]

    @cached_property
    def measured(self) -> Mask:
        """The columns of numbers or dates."""
        return np.asarray(self.values[self.later].sum(axis=0) >= np.maximum(1, self.labels[self.later].sum(axis=0)))


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Empty for a column with no name."""
    header: int
    """The rows down to and including the header."""
    start: int
    """The rows above the data."""
    measured: Mask


def _shown(cells: Iterable[object]) -> str:
    return quoted(", ".join(str(cell) for cell in cells if cell not in ("", None)))


def _find_header(head: Head) -> int:
    """The row with the most labels over the measured columns, or failing those the first of the fullest."""
    measured, filled = head.measured, head.filled[:, head.filled[head.later].any(axis=0)].sum(axis=1)
    if not measured.any():
        return int(filled.argmax())
    if len(measured) > 1 and head.rows[0] == ["", *map(str, range(len(measured) - 1))]:
        return 0  # Pandas numbers the columns that have no names.
    words = head.labels[:, measured].sum(axis=1)
    data = head.values[:, measured].any(axis=1) & (words == 0)
    score = (words * (filled.max() + 1) + filled)[:MAX_HEADER_ROW]
    first = int(score.argmax())
    lone_title = filled[first] == 1 < np.median(filled[data]) - 1 if data.any() else False
    if not words[first] or lone_title or (first and data[first - 1] and filled[first - 1] >= filled[first]):
        row = int(data.argmax())
        raise InputError(
            f"No row of column names was found: row {row + 1} holds values ({_shown(head.rows[row])}). "
            f"Give header_row={(first if words[first] and not lone_title else row) + 1} if that row holds the names, "
            "or header_row=0 if the file has none."
        )
    end = first + int(np.append(data[first:], True).argmax())
    rivals = [row for row in range(first, min(end, len(score))) if score[row] == score[first]]
    rivals = [
        row
        for row in rivals
        if row == rivals[-1] or (filled[row + 1] and not re.match(r"[#`]|.*:$", head.rows[row][0]))
    ]
    if len(rivals) > 1 and not any(_UNIT.search(cell) for cell in head.rows[rivals[1]]):
        upper, lower = rivals[0], rivals[-1]
        raise InputError(
            f"The column names could be in row {upper + 1} ({_shown(head.rows[upper])}) or in row {lower + 1} "
            f"({_shown(head.rows[lower])}). Say which with header_row={upper + 1} or header_row={lower + 1}."
        )
    return rivals[0]


def _holds_units(head: Head, row: int) -> bool:
    if row >= len(head.rows) or head.values[row].any():
        return False
    words = [head.rows[row][column] for column in np.flatnonzero(head.labels[row] & head.measured)]
    if len(words) == 1:  # A lone label is more likely a mistyped value.
        return bool(_UNIT.search(words[0])) and not re.search(r"\d", words[0])
    dashes = set("".join(head.rows[row])) == {"-"} and head.filled[row][head.measured].any()
    return bool(words) or dashes


def find_layout(head: Head, reading: Reading) -> Layout:
    if not head.filled.any():
        raise InputError("The file is empty. Send a row of column names and at least one row of values.")
    header = reading.options.header_row
    if header is None:
        header = _find_header(head) + 1
    if header == 0:
        return Layout([f"x{column}" for column in range(len(head.measured))], 0, 0, head.measured)
    if header > len(head.rows) or not head.filled[header - 1].any():
        raise InputError(f"header_row is {header}, but that row is empty. Rows count from 1.")
    above = [row for row in head.rows[: header - 1] if any(row)]
    if above:
        reading.note("title_rows", f"The names are in row {header}; left out above them: {_shown(above[0])}.")
    units = _holds_units(head, header)
    if units:
        reading.note("units_row", f"Row {header + 1} was left out as a row of units: {_shown(head.rows[header])}.")
    names = [unicodedata.normalize("NFC", re.sub(r"\s*[\r\n]\s*", " ", name)) for name in head.rows[header - 1]]
    names[0] = names[0].removeprefix("# ")  # As numpy's savetxt writes a header.
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"Row {header} names more than one column {listed(repeated)}. Give each its own name.")
    return Layout(names, header, header + units, head.measured)


def _tidy(cells: pl.Series) -> pl.Series:
    return trimmed(cells) if cells.dtype == pl.String else cells


def _is_row_index(cells: pl.Series) -> bool:
    """Whole numbers, but not years, that never repeat or that mostly count up, as those of joined tables do."""
    numbers = _tidy(cells).cast(pl.Float64, strict=False)
    if numbers.has_nulls() or not (numbers % 1 == 0).all() or numbers.is_between(*_YEARS).all():
        return False
    return numbers.n_unique() == len(numbers) or 2 * (numbers.diff() == 1).sum() >= len(numbers)


def _repeated_headers(body: pl.DataFrame, layout: Layout) -> Mask:
    """As files that were joined end to end have them."""
    titled = [(body[:, at], name) for at, name in enumerate(layout.names) if name]
    if not (layout.header and layout.measured.any()) or any(cells.dtype != pl.String for cells, _ in titled):
        return np.zeros(body.height, dtype=bool)
    return np.asarray(np.all([trimmed(cells).eq_missing(name).to_numpy() for cells, name in titled], axis=0))


def _data_rows(body: pl.DataFrame, layout: Layout, reading: Reading) -> tuple[pl.DataFrame, pl.Series]:
    """Without empty rows, repeated headers, totals and notes; and each row's number in the file."""
    rows = pl.int_range(layout.start + 1, layout.start + 1 + body.height, eager=True)
    if body.height and all(cells.has_nulls() or cells.dtype == pl.String for cells in body):
        tidy = pl.DataFrame([_tidy(cells) for cells in body])
        used = tidy.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if sum(map(bool, layout.names)) == 1:  # A lone column has no other way to show a missing value.
            used = used.cum_max(reverse=True)
        body, rows = body.filter(used), rows.filter(used)
    labels = {level for wanted in reading.model.values() for level in wanted.levels}
    height = body.height - foot_rows(body, rows, layout.measured, labels)
    if not height:
        raise InputError(f"The file has column names ({listed(filter(None, layout.names))}) but no rows below them.")
    for at in range(height, body.height):
        reading.note("footer_row", f"Row {rows[at]} was left out as a total or a note: {_shown(body.row(at))}.")
    if (gaps := rows[height - 1] - layout.start - height) and not reading.every_row:
        reading.note("empty_rows", f"Empty rows were left out: {gaps:,}, all above row {rows[height - 1]}.")
    body, rows = body.head(height), rows.head(height)
    for code, what, find in (
        ("repeated_header", "Copies of the header", partial(_repeated_headers, layout=layout)),
        ("sum_rows", "Totals of other rows", partial(sum_rows, labels=labels)),
    ):
        if (found := find(body)).any():
            at = int(found.argmax())
            first = f"the first at row {rows[at]} ({_shown(body.row(at))})"
            reading.note(code, f"{what} were left out: {found.sum():,}, {first}.")
            body, rows = body.filter(~found), rows.filter(~found)
    return body, rows


def cut_out(
    whole: pl.DataFrame, layout: Layout, reading: Reading, shown: set[Mark], usual: Mark | None
) -> tuple[FileTable, pl.Series]:
    """The table in the cells below the header, and the numbers of its rows of data."""
    body, rows = _data_rows(whole, layout, reading)
    names = layout.names + [""] * (body.width - len(layout.names))
    columns: dict[str, pl.Series] = {}
    places: dict[str, int] = {}
    for position, (name, cells) in enumerate(zip(names, body, strict=True)):
        if not (name and layout.header) and not _tidy(cells).count():
            continue
        if (_SAVED_INDEX.fullmatch(name) or not (name or position)) and len(names) > 1 and _is_row_index(cells):
            reading.note("row_index", f"Column {position + 1} has no name and numbers the rows, so it was left out.")
            continue
        if not name:
            name = f"column_{position + 1}"
            while name in names:
                name += "_"
            reading.note("unnamed_column", f"Column {position + 1} has no name, so it is called {quoted(name)}.")
        columns[name], places[name] = cells, position
    numbers, not_data, kept = rows, [], {}
    if reading.every_row:
        whole = whole.head(rows[-1] - layout.start)
        numbers = pl.int_range(layout.start + 1, rows[-1] + 1, eager=True)
        if len(numbers) > len(rows):
            other = ~numbers.is_in(rows.implode())
            columns = {name: whole[:, at].set(other, None) for name, at in places.items()}
            not_data = [at for at in other.arg_true() if any(str(cell or "").strip(SPACES) for cell in whole.row(at))]
        kept = {name: as_written(whole[:, places[name]]) for name in named(reading.keep, columns, "keep")}
    reading.require_shape(len(numbers), len(columns))
    table = typed(columns, reading.wanted(columns), numbers, shown, usual, reading)
    gaps = np.empty(0, np.intp)
    if numbers[-1] - numbers[0] >= len(numbers):
        gaps = np.repeat(np.arange(1, len(numbers)), np.diff(numbers.to_numpy()) - 1)
    return FileTable(NumberedTable(table, numbers[0], gaps), reading.notices, kept, not_data), rows


def as_text(layout: Layout, reading: Reading) -> set[int]:
    """The columns whose spelling matters: labels, and those that a reply copies."""
    labels = {name for name, wanted in reading.wanted(layout.names).items() if wanted.type == "category"}
    labels.update(named(reading.keep, layout.names, "keep"))
    return {at for at, name in enumerate(layout.names) if name in labels}
