"""Finds what divides a text file's lines into cells."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from kernelwright.core.arrays import Index
from kernelwright.service.tables.reading.cells import is_value
from kernelwright.service.tables.reading.head import HEAD_ROWS, Head
from kernelwright.service.tables.reading.layout import model_row
from kernelwright.service.tables.reading.options import Reading

HEAD_BYTES = 2**20
SPACED, NONE = "\x1f", "\x1e"
"""The delimiter that is put in place of spaces, and that of a single column."""
_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}
"""In order of preference where two split the rows equally well: a comma may also be a decimal mark."""
_WORDS, _PHRASES = (rf'(?:^# )?(?:"(?:[^"]|"")*"|[^ \t"][^ \t]*{more})' for more in ("", r"(?: [^ \t]+)*"))
"""A cell ends at any space, or only at a tab or several spaces."""
_COMMENT = r'^\s*(?:(?:#+|[%!;]+|//)(?:\s+|$)|[#%]+\b)|^\s*[^\s"]+:\s+((?:[^\s\d:+.-][^\s:]*(?:\s+|$))+)$'
"""A comment's mark, or a tag such as "Data:" before words alone."""
_DECIMAL_COMMAS = re.compile(rb"(?=.*[^\s\d])[^,\n]*+(\n(-?[\d.]+(,\d+)?)?\r?)++[,-]?")
"""A name above one column of numbers."""


def lines_of(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="")


def _head(data: bytes, delimiter: str, reading: Reading) -> Head:
    start, records = data[:HEAD_BYTES], list[list[str]]()
    most = HEAD_ROWS + (reading.options.header_row or 0) + min(start.count(b"\n#"), 10 * HEAD_ROWS)
    with suppress(csv.Error):  # A quote that never closes: the full reading will say where.
        records.extend(islice(csv.reader(lines_of(start), delimiter=delimiter, skipinitialspace=True), most))
    return Head(records[:-1] if records[1:] and len(data) > HEAD_BYTES else records, reading, delimiter == SPACED)


def _above(head: Head) -> int:
    """The cells of the line above the rows that split alike."""
    used = np.flatnonzero(head.filled[: min(head.run, default=0)].any(axis=1))
    return int(head.widths[used[-1]]) if len(used) else 0


def _fit(head: Head) -> tuple[bool, int]:
    """Whether the rows that split alike hold values; and how many they are, with one for a header."""
    if head.width == 1 and not (_above(head) > 1 and (head.widths[head.run[0] :] > 1).any()):
        return False, 0
    return head.values[head.run].any(axis=1).sum() > 1, len(head.run) + (_above(head) == head.width)


def _respaced(data: bytes, cell: str, head: Head | None = None) -> bytes:
    """With `SPACED` between cells. In aligned columns, where a cell stands shows which of its neighbours are blank."""
    lines = (
        pl.Series([data.decode(errors="replace").replace(SPACED, " ")]).str.split("\n").explode().str.strip_chars_end()
    )
    cells = lines.str.replace(_COMMENT, "# ${1}").str.extract_all(cell)
    texts = cells.list.join(SPACED)
    counts = cells.list.len().to_numpy()
    if head and len(short := np.flatnonzero((counts > 0) & (counts < head.width))):
        found = ([at.span() for at in re.finditer(cell, line)] for line in lines[head.run])
        spans = np.array([row for row in found if len(row) == head.width], dtype=np.intp).reshape(-1, head.width, 2)
        starts, ends = spans[:, :, 0].min(axis=0, initial=len(data)), spans[:, :, 1].max(axis=0, initial=0)
        if (starts[1:] > ends[:-1]).all():
            placed = pl.Series([_placed(line, cell, starts, ends, head) for line in lines[short]], dtype=pl.String)
            texts = texts.scatter(short, placed.fill_null(texts[short]))
    return str(texts.str.join("\n").item()).encode()


def _placed(line: str, cell: str, starts: Index, ends: Index, head: Head) -> str | None:
    cells = [""] * head.width
    for found in re.finditer(cell, line):
        under = np.flatnonzero((starts < found.end()) & (found.start() < ends))
        if len(under) != 1 or cells[under[0]] or (head.measured[under[0]] and is_value(found[0]) is False):
            return None
        cells[under[0]] = found[0]
    return SPACED.join(cells) if any(map(is_value, cells)) else None


def _divides(spaced: Head, other: Head, delimiter: str) -> bool:
    """Whether spaces make a better table of the same lines. Labels, dates and prices have spaces too."""
    run = spaced.run[spaced.run < len(other.rows)]
    valued = spaced.values.any(axis=1).sum()
    if spaced.width < 2 or 2 * valued < min(6, (other.filled.any(axis=1) & ~other.comment).sum()):
        return False
    labels = [spaced.rows[row][at] for row in run for at in np.flatnonzero(spaced.labels[row])]
    if not spaced.measured.any() or spaced.values.sum() < other.values.sum():
        return False
    if (other.widths[run] == 1).all():
        if other.labels[run].any():  # "Shop 5" and "Shop 6" are labels.
            return not (spaced.width == 2 and len(set(labels)) == 1)
        return (
            "".join(spaced.rows[run[0]]).lstrip("-").replace(".", "").isdecimal() and _above(spaced) != 1
        )  # Or 1 234.
    pieces = len(labels) + "".join(labels).count(delimiter)
    return (pieces, 1) < (other.labels[run].sum(), len(set(other.widths[run])))


def split(data: bytes, reading: Reading) -> tuple[bytes, str, Head]:
    """The text, with a delimiter in place of any spaces that divide it; that delimiter; and its first rows."""
    given, start = reading.options.delimiter, data[:HEAD_BYTES]
    marks = [mark for name, mark in _DELIMITERS.items() if name == given or (not given and mark.encode() in start)]
    if declared := re.match(rb'"?sep=([,;|\t])"?(?=\r?\n)', data):
        data, marks = data[declared.end() :], marks if given else [declared[1].decode()]
    is_told = bool(given or declared)
    heads = {
        mark: _head(data, mark, reading) for mark in marks if is_told or not _DECIMAL_COMMAS.fullmatch(start[:4096])
    }
    fits = {mark: fit for mark, head in heads.items() if (fit := _fit(head))[1] or is_told}
    head = heads.get(delimiter := max(fits, key=fits.__getitem__, default=NONE)) or _head(data, NONE, reading)
    is_open = not is_told and (delimiter in (NONE, "\t") or any(" " in "".join(head.rows[row]) for row in head.run[:1]))
    if given == "space" or (is_open and model_row(head, reading) is None):
        sample = b"\n".join(start.split(b"\n", len(head.rows))[: len(head.rows)])
        heads = {cell: _head(_respaced(sample, cell), SPACED, reading) for cell in (_WORDS, _PHRASES)}
        if cells := [cell for cell, spaced in heads.items() if given or _divides(spaced, head, delimiter)]:
            cell = max(cells, key=lambda cell: _fit(heads[cell]))
            reading.require_bytes(32 * heads[cell].width * data.count(b"\n"))
            data, delimiter = _respaced(data, cell, heads[cell]), SPACED
            head = _head(data, SPACED, reading)
    # R's write.table starts each row with a name that the header has no cell for, in quotes unless tabs divide.
    is_longer = set(head.widths[1:]) - {0} == {head.width} and head.widths[0] == head.width - 1 > 0
    if (
        is_longer
        and head.filled[:, -1].any()
        and not head.comment[0]
        and (delimiter == "\t" or re.match(rb'".*\n"', data))
    ):
        data = b'""' + delimiter.encode() + data
        head = _head(data, delimiter, reading)
    return data, delimiter, head
