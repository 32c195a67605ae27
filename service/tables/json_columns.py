"""One JSON list as a column of numbers, dates or categories."""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
from msgspec import Raw

from kernelwright.core.arrays import Array
from kernelwright.core.errors import InputError, quoted
from kernelwright.core.table import Categories, Column, Dates, label

_NUMBERS = msgspec.json.Decoder(list[float | None])
_SHAPED_NUMBERS = msgspec.json.Decoder(list[float | list[float | None] | None])
_BLOCK_BYTES = 2**17
_COMMA, _NESTED = re.compile(b","), re.compile(rb"\[\s*\[")
_NOT_MARKS = bytes(set(range(256)) - set(b"[],"))
_CELLS = msgspec.json.Decoder(list[float | str | bool | None])
_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min


def _flat_numbers(text: memoryview) -> Array:
    """Of a list's inside. A block at a time, so that few Python floats are alive at once, and other threads can run."""
    blocks, start = [], 0
    while start < len(text):
        comma = _COMMA.search(text, start + _BLOCK_BYTES)
        end = comma.start() if comma else len(text)
        blocks.append(np.array(_NUMBERS.decode(b"[%b]" % text[start:end]), dtype=np.float64))
        start = end + 1
    return np.concatenate(blocks)


def read_numbers(values: Raw | bytes) -> Array | None:
    """A list of numbers and nulls, or a list of such lists that are all as long. None if the JSON is anything else."""
    text = memoryview(values)
    with suppress(ValueError):
        if len(text) <= _BLOCK_BYTES:
            return np.array(_SHAPED_NUMBERS.decode(values), dtype=np.float64)
        if not _NESTED.match(text):
            return _flat_numbers(text[1:-1])
        whole = bytes(text)
        marks = whole.translate(None, _NOT_MARKS)
        row = marks[1 : marks.index(b"]") + 1]
        rows = len(marks) // (len(row) + 1)
        if row.count(b"[") == 1 and marks == b"[%b%b]" % ((row + b",") * (rows - 1), row):
            return _flat_numbers(memoryview(whole.translate(None, b"[]"))).reshape(rows, len(row) - 1)
    return None


def read_column(values: Raw | bytes, as_labels: bool = False) -> Column:
    """The InputError's message continues a sentence that starts with the column's name."""
    if (numbers := read_numbers(values)) is not None and numbers.ndim == 1:
        return numbers
    try:
        cells = _CELLS.decode(values)
    except msgspec.ValidationError as error:
        row = re.findall(r"\$\[(\d+)\]", str(error))[-1]
        found = "a number too large to be finite" if "out of range" in str(error) else "a list or an object"
        raise InputError(f"holds {found} in row {row}. A cell is a finite number, text, true, false or null.") from None
    if float in set(map(type, cells)):
        raise _mixture(cells)
    codes: dict[float | str | bool | None, int] = {None: -1, "": -1}
    rows = np.array([codes.setdefault(cell, len(codes) - 2) for cell in cells], dtype=np.int32)
    texts = [label(cell) for cell, code in codes.items() if code >= 0 and cell is not None]
    levels = {text: code for code, text in enumerate(dict.fromkeys(texts))}  # true and "true" are one label.
    column = Categories(np.array([*map(levels.get, texts), -1], dtype=np.int32)[rows], tuple(levels))
    dates = None if as_labels else _dates(column)
    return column if dates is None else dates


def _mixture(cells: list[float | str | bool | None]) -> InputError:
    """Names the first cell of the rarer kind."""
    counts = Counter(isinstance(cell, float) for cell in cells if cell is not None)
    odd = counts[True] < counts[False]
    row, cell = next(
        (row, cell) for row, cell in enumerate(cells) if cell is not None and isinstance(cell, float) == odd
    )
    shown = f"the text {quoted(cell)}" if isinstance(cell, str) else label(cell)
    return InputError(
        f"holds {shown} in row {row}, among {'text' if odd else 'numbers'}. "
        "A column is all numbers or all text, with null for a missing value."
    )


def _moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(f"{text}-01" if len(text) == len("2020-01") else text)
    except ValueError:
        return None


def _dates(column: Categories) -> Dates | None:
    """Text is dates if most of it is. The rest is then a mistake, and would silently turn the dates into labels."""

    def refusal(code: int, reason: str) -> InputError:
        row = int(np.argmax(column.codes == code))
        return InputError(f"holds {quoted(column.levels[code])} in row {row}, {reason}.")

    moments = [_moment(text) if _DATE.fullmatch(text) else None for text in column.levels]
    if 2 * moments.count(None) >= len(moments):
        return None
    counts, zoned = [], None
    for code, moment in enumerate(moments):
        if moment is None:
            raise refusal(code, "among dates. Write it as 2024-05-31 or 2024-05-31T14:30:00, or null if it is missing")
        if len(column.levels[code]) > len("2020-01-01"):
            if zoned == (moment.tzinfo is None):
                raise refusal(code, "and only some of its times have a zone. Give a zone to all of them, or to none")
            zoned = moment.tzinfo is not None
        counts.append((moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND)
    return np.array([*counts, _NOT_A_TIME], dtype=np.int64).view("datetime64[us]")[column.codes]
