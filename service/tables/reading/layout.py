"""What stands above the table: titles, comments, the names of the columns, and their units."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np

from kernelwright.core.arrays import Mask
from kernelwright.core.errors import InputError, quoted
from kernelwright.service.tables.reading.head import Head
from kernelwright.service.tables.reading.options import Reading, named, require_distinct

_UNIT = re.compile(
    r"[(\[].*[)\]]|[^\s(\[_]{0,6}[/%°µ²³$€£¥₹] ?[^\s)\]_]{0,6}|(?i:deg(rees)? ?[cfkt]?|volts?|meters|unitless)"
    r"|m?s|sec|[kcm]?m|[km]?g|mV|kWh?|pp[mb]|[hk]?Pa|mbar|USD|EUR|[-=_]{3,}"
)
_RULE = re.compile(r"[-=:+_ ]+")
_MOST_HEADER_ROWS = 6


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Empty for a column with no name."""
    titles: list[str]
    """What each column is called all the same."""
    header: int
    """The rows down to and including the header."""
    start: int
    """The rows above the data."""
    measured: Mask
    spelled: set[int]
    """The columns whose spelling matters: labels, and those that a reply copies."""


def shown(cells: Iterable[object]) -> str:
    return quoted(", ".join(str(cell) for cell in cells if cell not in ("", None)))


def _names(head: Head, row: int) -> list[str]:
    names = [unicodedata.normalize("NFC", re.sub(r"\s*[\r\n]\s*", " ", name)) for name in head.rows[row]]
    return [names[0].removeprefix("# "), *names[1:]]  # As numpy's savetxt writes a header.


def _has_unit(head: Head, row: int) -> bool:
    return any(map(_UNIT.fullmatch, filter(None, _names(head, row))))


def model_row(head: Head, reading: Reading) -> int | None:
    """The row that names all the model's columns, and of several the nearest above the run."""
    wanted = {name.strip().casefold() for name in reading.model}
    rows = range(len(head.rows) if wanted else 0)
    found = [row for row in rows if wanted <= {name.casefold() for name in _names(head, row)}]
    return max((row for row in found if row <= min(head.run, default=0)), default=min(found, default=None))


def _first_row(head: Head) -> int:
    """Of a table with no header: its run, and the rows that adjoin it above and are mostly of its types."""
    values, words = (mask[:, head.measured].sum(axis=1) for mask in (head.values, head.labels))
    fits = np.where(head.widths == head.width, values >= words, (values > 0) & (words == 0) & (not head.spaced))
    fits &= (values > 0) | (head.filled.sum(axis=1) >= min(2, head.width))
    row = int(head.run[fits[head.run].argmax()]) if len(head.run) else 0
    while row and fits[row - 1] and not head.aside[row - 1]:
        row -= 1
    return row


def _could_name(head: Head, row: int) -> bool:
    names = list(filter(None, _names(head, row)))
    return len(set(names)) == len(names)


def _no_header(head: Head, suspect: int | None) -> int:
    """Values may be names, as years are, unless they repeat, have gaps, or stand beside a label of the rows below."""
    row = _first_row(head)
    below = head.rows[row + 1 :]
    recurs = any(head.rows[row][at] == other[at] for at in np.flatnonzero(head.labels[row]) for other in below)
    has_gap = (head.filled & ~head.values & ~head.labels)[row].any()
    offers = [at for at in (suspect, None if recurs or has_gap else row) if at is not None and _could_name(head, at)]
    has_words = row and head.labels[row - 1].any() and not head.aside[row - 1]
    if not (offers or has_words):
        return 0
    advice = f", or header_row={offers[0] + 1} if they are {shown(head.rows[offers[0]])}" if offers else ""
    misfit = f" The words in row {row} do not name its {head.width} columns." if has_words and suspect is None else ""
    raise InputError(
        f"No row of column names was found: row {row + 1} holds values ({shown(head.rows[row])}).{misfit} "
        f"Give header_row=0 if the file has none{advice}."
    )


def _find_header(head: Head) -> int:
    """The row above the run with the most labels over its values; among labels alone, the first of the fullest."""
    used = head.filled[head.run].any(axis=0)
    filled, extent = head.filled[:, used].sum(axis=1), int(np.flatnonzero(used).max(initial=0)) + 1
    if not head.measured.any():
        return int((2 * filled - head.comment).argmax()) + 1
    if head.width > 1 and head.rows[0] == ["", *map(str, range(head.width - 1))]:
        return 1  # Pandas numbers the columns that have no names.
    words, blank = head.labels[:, head.measured].sum(axis=1), ~head.filled.any(axis=1)
    alike = head.widths == head.width if head.spaced else head.widths >= extent
    data = head.values[:, head.measured].any(axis=1) & (words == 0) & (alike | (not head.spaced))
    breaks = np.cumsum(words > 0)
    end = int((data & (breaks == np.bincount(breaks, data).argmax())).argmax()) if data.any() else len(data)
    prose = (words > 0) & ~alike & [any(map(str.isalpha, "".join(row))) for row in head.rows]
    loose = head.comment | head.spaced  # Any prose may split into words.
    plausible = np.where(alike, (filled > 1) | (used.sum() <= 2), (filled > 1) & ~loose & np.roll(data, -1))
    plausible &= (words > 0) & ~(head.aside & head.values.any(axis=1))
    score = ((words * (len(used) + 1) + filled) * 2 + ~head.filled[:, head.width :].any(axis=1)) * plausible
    if not score[:end].any():
        return _no_header(head, None)
    first, *others = np.flatnonzero(score[:end] == score[:end].max()).tolist()
    tied = [first, *(row for row in others if head.rows[row] != head.rows[first] and not _has_unit(head, row))]

    def is_cut_off(row: int) -> bool:
        between = range(row + 1, row + int(np.append(data[row:], True).argmax()))
        return loose[row] and any(prose[at] and not _has_unit(head, at) for at in between)

    def is_title(row: int, lower: int) -> bool:
        return bool(head.aside[row] or is_cut_off(row) or (blank[row + 1] and not data[row:lower].any()))

    while tied[1:] and is_title(*tied[:2]):
        del tied[0]
    upper = tied[0]
    if is_cut_off(upper) or (upper and (data & ~head.aside)[upper - 1] and filled[upper - 1] >= filled[upper]):
        is_odd_cell = (head.values[upper] & head.measured).sum() > words[upper]
        return _no_header(head, None if is_odd_cell else upper)
    rivals = [row for row in tied if _could_name(head, row) and (not data[upper:row].any() or blank[row - 1])]
    if len(rivals) > 1:
        upper, lower = rivals[0], rivals[-1]
        raise InputError(
            f"The column names could be in row {upper + 1} ({shown(head.rows[upper])}) or in row {lower + 1} "
            f"({shown(head.rows[lower])}). Say which with header_row={upper + 1} or header_row={lower + 1}."
        )
    return int(rivals[0] if rivals else upper) + 1


def _first_below(head: Head, header: int, measured: Mask) -> int:
    """The first row of data, past those that go on with the header: units, statistics, rules and comments."""
    start = header
    for row in range(header, min(header + _MOST_HEADER_ROWS, len(head.rows) - 1)):
        words = [head.rows[row][at] for at in np.flatnonzero(head.labels[row] & measured)]
        values = (head.values[row] & measured).sum()
        is_unit = any(_UNIT.fullmatch(word) and not re.match(r"[\d.]", word) for word in words)
        # A lone label is more likely a mistyped value, and one that recurs a mark for a gap.
        is_text = not values and len(words) > (start == header) and not set(words) <= set(head.rows[row + 1])
        is_rule = _RULE.fullmatch("".join(head.rows[row])) and head.filled[row, measured].any()
        if is_text or is_rule or (is_unit and len(set(words)) > values) or (head.comment[row] and measured[0]):
            start = row + 1
        elif head.filled[row].any():
            break
    return start


def find_layout(head: Head, reading: Reading) -> Layout:
    if not head.filled.any():
        raise InputError("The file is empty. Send a row of column names and at least one row of values.")
    if (header := reading.options.header_row) is None:
        header = _find_header(head) if (row := model_row(head, reading)) is None else row + 1
        if not header:
            reading.note("no_header", "No row holds names, so the columns are called x0, x1, ...")
    if header > len(head.rows) or (header and not head.filled[header - 1].any()):
        raise InputError(f"header_row is {header}, but that row is empty. Rows count from 1.")
    if header:
        names = _names(head, header - 1)[: head.widths[header - 1]]
        require_distinct(names, f"Row {header}")
    else:
        values = head.values[head.run[0] :].any(axis=0) if len(head.run) and not head.spaced else []
        names = [f"x{column}" for column in range(max(head.width, *np.flatnonzero(values) + 1, 1))]
    titles = [
        name or next(title for more in count() if (title := f"column_{at + 1}{'_' * more}") not in names)
        for at, name in enumerate(names)
    ]
    labels = {name for name, wanted in reading.wanted(titles).items() if wanted.type == "category"}
    measured = head.measured.copy()
    measured[: len(names)] &= [name not in labels for name in titles]
    start = _first_below(head, header, measured) if header else _first_row(head)
    if above := next((row for row in head.rows[: header - 1 if header else start] if any(row)), None):
        reading.note("title_rows", f"The table starts in row {header or start + 1}; left out above: {shown(above)}.")
    for row in (row for row in range(header, start) if header and any(head.rows[row])):
        reading.note("units_row", f"Row {row + 1} was left out as part of the header: {shown(head.rows[row])}.")
    labels.update(named(reading.keep, titles, "keep"))
    spelled = {at for at, name in enumerate(titles) if name in labels}
    return Layout(names, titles, header, start, measured[: len(names)], spelled)
