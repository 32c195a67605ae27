"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import islice

import charset_normalizer
import numpy as np
import polars as pl
from numpy.typing import NDArray

from kernelwright.core.errors import InputError
from kernelwright.service.tables.reading.cells import LEADING_ZERO, LONG_INTEGER, MISSING, typed
from kernelwright.service.tables.reading.layout import HEAD_ROWS, Head, Layout, cut_out, find_layout
from kernelwright.service.tables.reading.numbers import complete_readings, marks_shown
from kernelwright.service.tables.reading.options import Mark, Reading

_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
"""In order of preference where two split the rows equally well: a comma may also be a decimal mark."""
_HEAD_BYTES = 2**20
Widths = NDArray[np.intp]
UNKNOWN = "The file is not a table in a known format. Send CSV, TSV, xlsx, Parquet or Arrow."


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
    return str(match).encode()


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="")


def _records(data: bytes, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    tidy = (line.strip() for line in _lines(data)) if delimiter == " " else _lines(data)
    return csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _first_records(data: bytes, delimiter: str) -> list[list[str]]:
    records: list[list[str]] = []
    with suppress(csv.Error):  # A quote that never closes: the full reading will say where.
        records.extend(islice(_records(data[:_HEAD_BYTES], delimiter), HEAD_ROWS + 1))
    return records[:-1] if len(records) > 1 and len(data) > _HEAD_BYTES else records


def _find_delimiter(data: bytes) -> str:
    """The one that gives the most rows the same number of cells, with names for them all."""

    def evenness(delimiter: str) -> int:
        records = [record for record in _first_records(data, delimiter) if "".join(record).strip()]
        splits = [record for record in records if len(record) > 1]
        if 2 * len(splits) <= len(records) and not (len(splits) > 1 and len(records[-1]) > 1):
            return 0
        count = max(Counter(map(len, splits)).values())
        if delimiter == " ":  # Only for numbers: labels and dates have spaces of their own.
            numeric = all(re.fullmatch(r"[-+.\deE]+|NA|nan", cell, re.I) for record in splits[1:] for cell in record)
            return count * (numeric and count == len(records) > 1)
        if (
            delimiter == ","
            and len(records[0]) == 1
            and all(re.fullmatch(r"-?[\d.]+(,\d+)?", ",".join(record)) for record in records[1:])
        ):
            return 0  # One column of numbers, with decimal commas.
        return len(splits) + count

    scores = {delimiter: evenness(delimiter) for delimiter in _DELIMITERS.values()}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else "\x1f"


def _count_lines(data: bytes) -> int:
    """In blocks that stay in cache, four times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[at : at + 2**18] == ord("\n"))) for at in range(0, len(codes), 2**18))


def _skipped(data: bytes, delimiter: str, rows: int) -> list[str]:
    """The lines that the first rows take up."""
    reader = csv.reader(_lines(data), delimiter=delimiter, skipinitialspace=True)
    deque(islice(reader, rows), maxlen=0)
    return list(islice(_lines(data), reader.line_num))


def _widths(data: bytes, delimiter: str, skipped: list[str]) -> Widths:
    """The cells in each row. A mark counts where an even number of quotes precede it."""
    codes = np.frombuffer(data, np.uint8)[len("".join(skipped).encode()) :]
    quotes = np.flatnonzero(codes == ord('"'))
    ends, marks = (np.flatnonzero(codes == ord(mark)) for mark in ("\n", delimiter))
    if len(quotes):
        ends, marks = (at[np.searchsorted(quotes, at) % 2 == 0] for at in (ends, marks))
    return np.diff(np.searchsorted(marks, np.append(ends, len(codes))), prepend=0) + 1


def _read_regular(
    data: bytes, delimiter: str, skipped: int, width: int, numbers: dict[str, str]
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
            missing_columns="insert",
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError:
        return None


def _read_irregular(data: bytes, delimiter: str, start: int, width: int) -> tuple[pl.DataFrame, Widths]:
    """Rows with stray quotes, spaces before quotes or spare delimiters, by the slower standard library."""
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    frames, widths = [pl.DataFrame(schema=schema)], list[int]()
    # A space after a closing quote is harmless, but a quote that never closes would swallow the rows below it.
    tidy = re.sub(rb'(?<=[^"%b\s])" +(?=%b|\r?$)' % ((re.escape(delimiter).encode(),) * 2), b'"', data, flags=re.M)
    records = islice(_records(tidy, delimiter, strict=True), start, None)
    rows: list[list[str]] = []
    try:
        for record in records:
            widths.append(len(record))
            if "".join(record[width:]).strip():
                raise _too_wide(start + len(widths), len(record), width)
            rows.append(record[:width] + [""] * (width - len(record)))
            if len(rows) * width > 2**19:
                frames.append(pl.DataFrame(rows, schema=schema, orient="row"))
                rows = []
    except csv.Error as error:
        raise InputError(
            f"Row {start + len(widths) + 1} has a quote that does not close at the end of its cell, or the file is "
            'cut short. Inside a quoted cell, write a quote as "".'
        ) from error
    return pl.concat([*frames, pl.DataFrame(rows, schema=schema, orient="row")]), np.array(widths, dtype=np.intp)


def _too_wide(row: int, cells: int, names: int) -> InputError:
    return InputError(
        f"Row {row} has {cells} cells, but the header has {names}. Name every column, and put quotes around a cell "
        "that holds the delimiter. If the wrong delimiter or header was found, give `delimiter` or `header_row`."
    )


def _plain_numbers(head: Head, layout: Layout) -> tuple[dict[str, str], set[Mark]]:
    """The columns that start as plain numbers, each with its word for a missing value, and the decimal marks seen."""
    plain, found = {}, []
    for column in np.flatnonzero(layout.measured):
        cells = [row[column] for row in head.rows[layout.start :] if row[column]]
        text = [cell for cell in cells if cell.lower() not in MISSING]
        if all(re.fullmatch(r"[-+.,\deE]+", cell) for cell in text):
            found.append(complete_readings(pl.Series(text, dtype=pl.String)))
            if found[-1] and not any(re.match(f"{LEADING_ZERO}|{LONG_INTEGER}", cell) for cell in text):
                plain[str(column)] = next((cell for cell in cells if cell.lower() in MISSING), "NA")
    return plain, marks_shown(found)


def _check_short_rows(rows: pl.Series, widths: Widths, layout: Layout, ended: bool, reading: Reading) -> None:
    needed = max(position for position, name in enumerate(layout.names) if name) + 1
    short = rows.filter(widths[rows.to_numpy() - layout.start - 1] < needed) if needed > 1 else rows.clear()
    if len(short) == 1 and short[0] == rows[-1] and not ended:
        raise InputError(f"The file looks cut short: its last row, {short[0]}, stops before the last column.")
    if len(short):
        reading.note(
            "short_rows",
            f"Rows with fewer cells than the header: {len(short):,}, the first at row {short[0]}. "
            "Their last columns count as missing.",
        )


def read_delimited(body: bytes, reading: Reading) -> dict[str, pl.Series]:
    data = _utf8(body, reading)
    if len(re.findall(rb"[\0-\x08\x0e-\x19]", data[:4096])) > len(data[:4096]) / 20:
        raise InputError(UNKNOWN)
    if re.search(rb"\r[^\n]", data[:_HEAD_BYTES]):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    declared = re.match(rb'"?sep=([,;|\t])"?\r?\n', data)
    given = _DELIMITERS.get(reading.options.delimiter or "")
    delimiter = given or (declared[1].decode() if declared else _find_delimiter(data))
    records = _first_records(data, delimiter)
    if declared:
        records[0] = []
    widest = max(map(len, records), default=0)
    reading.require_shape(0, max((sum(map(bool, record)) for record in records), default=0))
    reading.require_bytes(8 * widest * max(HEAD_ROWS, _count_lines(data)))
    head = Head.of(records)
    layout = find_layout(head, reading)
    width = len(records[layout.header - 1]) if layout.header else widest
    layout = Layout(layout.names[:width], layout.header, layout.start, layout.measured[:width])

    usual: Mark | None = None if delimiter == ";" else "point"
    numbers, shown = _plain_numbers(head, layout)
    marks: Set[Mark | None] = {reading.options.decimal} if reading.options.decimal else shown or {usual}
    skipped = _skipped(data, delimiter, layout.start)
    frame = widths = None
    if delimiter != " " and not any(f'{mark} "'.encode() in data[:_HEAD_BYTES] for mark in (delimiter, "\n")):
        if numbers and marks == {"point"}:  # Told of decimal commas, polars would still read 1.234 as a fraction.
            frame = _read_regular(data, delimiter, len(skipped), width, numbers)
        # A row of "NA" is a row, and an empty line is not; once parsed, they look the same.
        if frame is None or frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            frame = _read_regular(data, delimiter, len(skipped), width, {})
    if frame is None:
        frame, widths = _read_irregular(data, delimiter, layout.start, width)
    columns, rows = cut_out(frame, layout, reading)
    if frame[:, -1].has_nulls() or widths is not None:
        widths = _widths(data, delimiter, skipped) if widths is None else widths
        _check_short_rows(rows, widths, layout, data.endswith(b"\n"), reading)
    return typed(columns, rows, shown, usual, reading)
