"""CSV, TSV and their kin."""

import csv
import re
from collections import deque
from itertools import compress, islice
from typing import get_args

import charset_normalizer
import numpy as np
import polars as pl

from kernelwright.core.arrays import Index
from kernelwright.core.errors import InputError
from kernelwright.service.tables.reading.cells import DASHES, LEADING_ZERO, LONG_INTEGER, MISSING, is_value
from kernelwright.service.tables.reading.head import Head
from kernelwright.service.tables.reading.layout import Layout, find_layout
from kernelwright.service.tables.reading.numbers import shows_point
from kernelwright.service.tables.reading.options import FileTable, Mark, Reading
from kernelwright.service.tables.reading.rows import cut_out
from kernelwright.service.tables.reading.splitting import HEAD_BYTES, SPACED, lines_of, split

UNKNOWN = "The file is not a table in a known format. Send CSV, TSV, xlsx, Parquet or Arrow."
_BLOCK = 2**18
"""Bytes that stay in cache."""


def _utf8(body: bytes, reading: Reading) -> bytes:
    given = reading.options.encoding
    if body.isascii() and not given:  # Spares two copies of a large file.
        return body
    encodings = [given] if given else ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_bytes(body, cp_isolation=encodings, threshold=1e3, preemptive_behaviour=False)
    if (match := min(matches, key=lambda match: match.encoding == "cp1252", default=None)) is None:
        raise InputError(f"{UNKNOWN} Text must be {' or '.join(encodings)}, or have its encoding named in `encoding`.")
    if match.encoding == "cp1252" and not given:
        reading.note("encoding", "The text was read as cp1252. If its letters look wrong, name another `encoding`.")
    return body if match.encoding == "utf_8" and not match.bom else str(match).encode()


def _count(data: bytes, mark: str) -> int:
    """Four times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[at : at + _BLOCK] == ord(mark))) for at in range(0, len(codes), _BLOCK))


def _skipped(data: bytes, delimiter: str, rows: int) -> list[str]:
    """The lines that the first rows take up."""
    reader = csv.reader(lines_of(data), delimiter=delimiter, skipinitialspace=True)
    deque(islice(reader, rows), maxlen=0)
    return list(islice(lines_of(data), reader.line_num))


def _widths(data: bytes, delimiter: str, skipped: list[str], frame: pl.DataFrame) -> Index | None:
    """The cells in each row, or None if all are full. A mark counts where an even number of quotes precede it."""
    full = frame.height * (frame.width - 1) + "".join(skipped).count(delimiter)
    if not frame[:, -1].has_nulls() or (_count(data, delimiter) == full and b'"' not in data):
        return None
    codes = np.frombuffer(data, np.uint8)[len("".join(skipped).encode()) :]
    quotes = np.flatnonzero(codes == ord('"'))
    ends, marks = (np.flatnonzero(codes == ord(mark)) for mark in ("\n", delimiter))
    if len(quotes):
        ends, marks = (at[np.searchsorted(quotes, at) % 2 == 0] for at in (ends, marks))
    return np.diff(np.searchsorted(marks, np.append(ends, len(codes))), prepend=0) + 1


def _has_leading_zero(data: bytes, delimiter: str) -> bool:
    """Whether any cell starts as 01 does, and is no date or time."""
    codes = np.frombuffer(data, np.uint8)
    for at in range(0, len(codes), _BLOCK):
        before, zero, after = (codes[at + shift : min(at + _BLOCK, len(codes) - 2) + shift] for shift in range(3))
        found = (zero == ord("0")) & (after - ord("0") < 10) & ((before == ord(delimiter)) | (before <= ord('"')))
        if found.any() and not np.isin(codes.take(np.flatnonzero(found) + at + 3, mode="clip"), list(b":/.-")).all():
            return True
    return False


def _read_regular(
    data: bytes, delimiter: str, skipped: int, width: int, numbers: dict[str, str], comma: bool = False
) -> pl.DataFrame | None:
    """Well-formed rows, by polars. `numbers` maps each column to be parsed at once to its word for a missing value."""
    # Polars takes a file that starts like zlib data, as "x^2" does, to be compressed.
    lead = b"\n" * data.startswith((b"x^", b"x\x01", b"x\xda"))
    try:
        return pl.read_csv(
            lead + data,
            has_header=False,
            separator=delimiter,
            skip_lines=skipped + len(lead),
            schema={name: pl.Float64 if name in numbers else pl.String for name in map(str, range(width))},
            null_values=numbers or None,
            decimal_comma=comma,
            missing_columns="insert",
            raise_if_empty=False,
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):  # A lone quote among numbers panics.
        return None


def _is_remark(record: list[str], layout: Layout) -> bool:
    """Whether the cells past the last column are words that follow a whole row, and no part of it that has shifted."""
    spare = next(cell for cell in record[len(layout.names) :] if cell.strip())
    agrees = False not in map(is_value, compress(record, layout.measured))
    return agrees and (spare.startswith("#") or (layout.measured[-1] and is_value(spare) is False))


def _read_irregular(data: bytes, delimiter: str, layout: Layout) -> tuple[pl.DataFrame, Index, dict[int, bool]]:
    """Rows with stray quotes or spare cells, by the slower standard library; and which of the long ones are remarks."""
    schema = dict.fromkeys(map(str, range(width := len(layout.names))), pl.String)
    frames, widths, long = [], list[int](), {}
    # A space after a closing quote is harmless, but a quote that never closes would swallow the rows below it.
    tidy = re.sub(rb'(?<=[^"%b\s])" +(?=%b|\r?$)' % ((re.escape(delimiter).encode(),) * 2), b'"', data, flags=re.M)
    lines = islice(lines_of(tidy), len(_skipped(data, delimiter, layout.start)), None)
    rows: list[list[str]] = []
    try:
        for record in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            widths.append(len(record))
            if "".join(record[width:]).strip():
                long[layout.start + len(widths)] = _is_remark(record, layout)
            rows.append(record[:width] + [""] * (width - len(record)))
            if len(rows) * width > 2**19:
                frames.append(pl.DataFrame(rows, schema=schema, orient="row"))
                rows = []
    except csv.Error as error:
        raise InputError(
            f"Row {layout.start + len(widths) + 1} has a quote that does not close at the end of its cell, or the file "
            'is cut short. Inside a quoted cell, write a quote as "".'
        ) from error
    return pl.concat([*frames, pl.DataFrame(rows, schema=schema, orient="row")]), np.array(widths, dtype=np.intp), long


def _plain_numbers(head: Head, layout: Layout, mark: Mark) -> tuple[dict[str, str], bool]:
    """The columns that start as plain numbers, each with its word for a missing value; and if they prove `mark`."""
    point = "." if mark == "point" else ","
    plain = re.compile(rf"(?!{LEADING_ZERO}|{LONG_INTEGER})[-+]?[0-9]*[{point}]?[0-9]+(?:[eE][-+]?[0-9]+)?")
    words, proven = {}, False
    for column in np.flatnonzero(layout.measured):
        cells = [row[column] for row in head.rows[layout.start :] if row[column]]
        numbers = [cell for cell in cells if cell not in MISSING or cell in DASHES]  # A dash may be a zero.
        if all(map(plain.fullmatch, numbers)):
            if column not in layout.spelled:
                words[str(column)] = next((cell for cell in cells if cell in MISSING), "NA")
            proven = proven or shows_point(number.replace(",", ".") for number in numbers)
    return words, proven


def _read_numbers(
    data: bytes, delimiter: str, skipped: list[str], width: int, numbers: dict[str, str], mark: Mark
) -> pl.DataFrame | None:
    """With the plain numbers parsed at once, or None if that may have misread them."""
    frame = _read_regular(data, delimiter, len(skipped), width, numbers, mark == "comma")
    if frame is None:
        return None
    whole = [cells for name in numbers if ((cells := frame[name]).head(1000) % 1 == 0).all()]
    if whole and (_has_leading_zero(data, delimiter) or any((cells >= 1e15).any() for cells in whole)):
        as_text = {cells.name for cells in whole}  # They may be codes.
        rest = {name: word for name, word in numbers.items() if name not in as_text}
        return _read_numbers(data, delimiter, skipped, width, rest, mark) if rest else None
    if mark == "comma":  # Told of decimal commas, polars still reads 1.234 as a fraction.
        in_text = sum(text.str.count_matches(".", literal=True).sum() for text in frame if text.dtype == pl.String)
        if _count(data, ".") > in_text + "".join(skipped).count("."):
            return None
    # A row of "NA" is a row, and an empty line is not; once parsed, they look the same.
    doubtful = all(cells.has_nulls() for cells in frame) and any(word.encode() in data for word in {*numbers.values()})
    return None if doubtful and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item() else frame


def _check_widths(
    data: bytes, rows: pl.Series, widths: Index, long: dict[int, bool], layout: Layout, reading: Reading
) -> None:
    needed = max(position for position, name in enumerate(layout.names) if name) + 1
    counts = widths[rows.to_numpy() - layout.start - 1]
    if len(longer := rows.filter(rows.is_in(list(long)))):
        if wrong := [row for row in longer if not long[row] or 2 * len(longer) > len(rows) + 1]:
            raise InputError(
                f"Row {wrong[0]} has {widths[wrong[0] - layout.start - 1]} cells, but the header has "
                f"{len(layout.names)}. Name every column, and put quotes around a cell that holds the delimiter. If "
                "the wrong delimiter or header was found, give `delimiter` or `header_row`."
            )
        reading.note(
            "remarks", f"Words after the last column were left out of {len(longer):,} rows, from row {longer[0]}."
        )
    if needed == 1 or not len(short := rows.filter(counts < needed)):
        return
    if len(short) == 1 and short[0] == rows[-1] and not data.endswith(b"\n"):
        raise InputError(f"The file looks cut short: its last row, {short[0]}, stops before the last column.")
    if SPACED.encode() in data:
        raise InputError(f"Row {short[0]} has too few cells, and spaces do not show which are missing. Write NA there.")
    first = f"{len(short):,}, the first at row {short[0]}"
    reading.note("short_rows", f"Rows with fewer cells than the header: {first}. Their last columns count as missing.")


def read_delimited(body: bytes, reading: Reading) -> FileTable:
    data = _utf8(body, reading)
    if len(re.findall(rb"[\0-\x08\x0e-\x19]", data[:4096])) > len(data[:4096]) / 20:
        raise InputError(f"{UNKNOWN} UTF-16 with no byte-order mark needs encoding=utf_16_le.")
    if re.search(rb"\r[^\n]", data[:HEAD_BYTES]):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    data, delimiter, head = split(data, reading)
    layout = find_layout(head, reading)
    if (width := len(layout.names)) == 1 and " " in layout.names[0] and not (layout.measured[0] or reading.model):
        reading.note("one_column", "The file was read as one column of text. If it has more, give `delimiter`.")
    reading.settings.check_limit("max_columns", sum(map(bool, layout.names)) - 1, "The table has over {} columns")
    reading.require_bytes(8 * width * _count(data, "\n"))

    usual: Mark | None = None if delimiter == ";" else "point"
    plain = {mark: _plain_numbers(head, layout, mark) for mark in get_args(Mark)}
    shown: set[Mark] = {mark for mark, (_, proven) in plain.items() if proven}
    commas = any("," in "".join(compress(row, layout.measured)) for row in head.rows[layout.start :])
    mark = reading.options.decimal or (min(shown) if len(shown) == 1 else None if commas else usual)
    skipped = _skipped(data, delimiter, layout.start)
    frame, long = None, dict[int, bool]()
    if not any(f'{mark} "'.encode() in data[:HEAD_BYTES] for mark in (delimiter, "\n")):
        if mark and plain[mark][0]:
            frame = _read_numbers(data, delimiter, skipped, width, plain[mark][0], mark)
        if frame is None:
            frame = _read_regular(data, delimiter, len(skipped), width, {})
    widths = None if frame is None else _widths(data, delimiter, skipped, frame)
    if frame is None:
        frame, widths, long = _read_irregular(data, delimiter, layout)
    if layout.measured[-1] and (last := frame[:, -1]).dtype == pl.String and b"#" in data:
        frame = frame.with_columns(bare := last.str.replace(r"(\S) +#.*", "${1}"))
        if count := (bare != last).sum():
            reading.note("remarks", f"Words after a # were left out of {count:,} rows.")
    # Pandas writes a last row with no values so. Several such rows are a spreadsheet's padding.
    full = re.search(rb'\n(?:""|%b+)\r?\n?\Z' % re.escape(delimiter).encode(), data[-width - 4 :]) is not None
    found, rows = cut_out(frame, layout, reading, shown, usual, full)
    if widths is not None:
        _check_widths(data, rows, widths, long, layout, reading)
    return found
