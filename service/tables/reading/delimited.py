"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, islice
from typing import get_args

import charset_normalizer
import numpy as np
import polars as pl
from numpy.typing import NDArray

from kernelwright.core.errors import InputError
from kernelwright.service.tables.reading.cells import DASHES, LEADING_ZERO, LONG_INTEGER, MISSING, is_value
from kernelwright.service.tables.reading.layout import HEAD_ROWS, Head, Layout, as_text, cut_out, find_layout
from kernelwright.service.tables.reading.numbers import shows_point
from kernelwright.service.tables.reading.options import FileTable, Mark, Reading

_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
"""In order of preference where two split the rows equally well: a comma may also be a decimal mark."""
_HEAD_BYTES = 2**20
_PLAIN = re.compile(r"[-+.\deE]+|NA|nan", re.IGNORECASE)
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
    return body if match.encoding == "utf_8" and not match.bom else str(match).encode()


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="replace", newline="")


def _records(data: bytes, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    tidy = (line.strip().removeprefix("# ") for line in _lines(data)) if delimiter == " " else _lines(data)
    return csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _first_records(data: bytes, delimiter: str) -> list[list[str]]:
    records: list[list[str]] = []
    with suppress(csv.Error):  # A quote that never closes: the full reading will say where.
        records.extend(islice(_records(data[:_HEAD_BYTES], delimiter), HEAD_ROWS + 1))
    return records[:-1] if len(records) > 1 and len(data) > _HEAD_BYTES else records


def _has_row_names(data: bytes, records: list[list[str]], delimiter: str) -> bool:
    """R's write.table starts each row with a name that the header has no cell for, in quotes unless tabs divide."""
    rows = [record for record in records[1:] if record]
    longer = bool(rows) and all(len(row) == len(records[0]) + 1 > 1 for row in rows) and any(row[-1] for row in rows)
    return longer and (delimiter == "\t" or re.match(rb'".*\n"', data) is not None)


def _is_spaced(records: list[list[str]], quoted: bool) -> bool:
    """Whether spaces divide columns. It takes a column of numbers: labels, dates and prices have spaces too."""
    if len(records) < 2 or len({*map(len, records)}) > 1:
        return False
    numeric = np.array([[bool(_PLAIN.fullmatch(cell)) for cell in record] for record in records[1:]]).all(axis=0)
    # "Shop 5" under "shop name" is one label.
    mixed = numeric.any() and (quoted or len(records[0]) > 2)
    return bool(numeric.all() or (mixed and not any(is_value(" ".join(record)) for record in records[1:])))


def _find_delimiter(data: bytes) -> str:
    """The one that gives the most rows the same number of cells, with names for them all."""

    def evenness(delimiter: str) -> int:
        records = [record for record in _first_records(data, delimiter) if "".join(record).strip()]
        splits = [record for record in records if len(record) > 1]
        if 2 * len(splits) <= len(records) and not (len(splits) > 1 and len(records[-1]) > 1):
            return 0
        count = max(Counter(map(len, splits)).values())
        if delimiter == " ":
            return count * _is_spaced(records[_has_row_names(data, records, " ") :], data.startswith(b'"'))
        if (
            delimiter == ","
            and len(records[0]) == 1
            and all(re.fullmatch(r"-?[\d.]+(,\d+)?", ",".join(record)) for record in records[1:])
        ):
            return 0  # One column of numbers, with decimal commas.
        return len(splits) + count

    head = data[:_HEAD_BYTES]
    scores = {delimiter: evenness(delimiter) for delimiter in _DELIMITERS.values() if delimiter.encode() in head}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else "\x1f"


def _count(data: bytes, mark: str) -> int:
    """In blocks that stay in cache, four times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[at : at + 2**18] == ord(mark))) for at in range(0, len(codes), 2**18))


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


def _is_full(data: bytes, delimiter: str, skipped: list[str], frame: pl.DataFrame) -> bool:
    """Whether the delimiters add up, which spares counting them in each row."""
    marks = _count(data, delimiter) - "".join(skipped).count(delimiter)
    return marks == frame.height * (frame.width - 1) and b'"' not in data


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


def _plain_numbers(head: Head, layout: Layout, mark: Mark) -> tuple[dict[str, str], bool]:
    """The columns that start as plain numbers, each with its word for a missing value; and if they prove `mark`."""
    point = "." if mark == "point" else ","
    plain = re.compile(rf"(?!{LEADING_ZERO}|{LONG_INTEGER})[-+]?[0-9]*[{point}]?[0-9]+(?:[eE][-+]?[0-9]+)?")
    words, proven = {}, False
    for column in np.flatnonzero(layout.measured):
        cells = [row[column] for row in head.rows[layout.start :] if row[column]]
        numbers = [cell for cell in cells if cell not in MISSING or cell in DASHES]  # A dash may be a zero.
        if all(map(plain.fullmatch, numbers)):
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
    if mark == "comma":  # Told of decimal commas, polars still reads 1.234 as a fraction.
        in_text = sum(text.str.count_matches(".", literal=True).sum() for text in frame if text.dtype == pl.String)
        if _count(data, ".") > in_text + "".join(skipped).count("."):
            return None
    # A row of "NA" is a row, and an empty line is not; once parsed, they look the same.
    doubtful = all(cells.has_nulls() for cells in frame) and any(word.encode() in data for word in {*numbers.values()})
    return None if doubtful and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item() else frame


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


def read_delimited(body: bytes, reading: Reading) -> FileTable:
    data = _utf8(body, reading)
    if len(re.findall(rb"[\0-\x08\x0e-\x19]", data[:4096])) > len(data[:4096]) / 20:
        raise InputError(f"{UNKNOWN} UTF-16 with no byte-order mark needs encoding=utf_16_le.")
    if re.search(rb"\r[^\n]", data[:_HEAD_BYTES]):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    declared = re.match(rb'"?sep=([,;|\t])"?\r?\n', data)
    given = _DELIMITERS.get(reading.options.delimiter or "")
    delimiter = given or (declared[1].decode() if declared else _find_delimiter(data))
    records = _first_records(data, delimiter)
    if declared:
        records[0] = []
    if _has_row_names(data, records, delimiter):
        data, records[0] = b'""' + delimiter.encode() + data, ["", *records[0]]
    widest = max(map(len, records), default=0)
    reading.require_shape(0, max((sum(map(bool, record)) for record in records), default=0))
    reading.require_bytes(8 * widest * max(HEAD_ROWS, _count(data, "\n")))
    head = Head.of(records)
    layout = find_layout(head, reading)
    width = len(records[layout.header - 1]) if layout.header else widest
    layout = Layout(layout.names[:width], layout.header, layout.start, layout.measured[:width])

    usual: Mark | None = None if delimiter == ";" else "point"
    plain = {mark: _plain_numbers(head, layout, mark) for mark in get_args(Mark)}
    shown: set[Mark] = {mark for mark, (_, proven) in plain.items() if proven}
    commas = any("," in "".join(compress(row, layout.measured)) for row in head.rows[layout.start :])
    mark = reading.options.decimal or (min(shown) if len(shown) == 1 else None if commas else usual)
    skipped = _skipped(data, delimiter, layout.start)
    frame = widths = None
    if delimiter != " " and not any(f'{mark} "'.encode() in data[:_HEAD_BYTES] for mark in (delimiter, "\n")):
        text = as_text(layout, reading)
        if mark and (numbers := {at: word for at, word in plain[mark][0].items() if int(at) not in text}):
            frame = _read_numbers(data, delimiter, skipped, width, numbers, mark)
        if frame is None:
            frame = _read_regular(data, delimiter, len(skipped), width, {})
    if frame is None:
        frame, widths = _read_irregular(data, delimiter, layout.start, width)
    found, rows = cut_out(frame, layout, reading, shown, usual)
    if widths is not None or (frame[:, -1].has_nulls() and not _is_full(data, delimiter, skipped, frame)):
        widths = _widths(data, delimiter, skipped) if widths is None else widths
        _check_short_rows(rows, widths, layout, data.endswith(b"\n"), reading)
    return found
