"""One JSON list as a column of numbers, dates or categories."""

import re
import struct
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import msgspec
import numpy as np
from msgspec import Raw

from kernelwright.core.arrays import Array
from kernelwright.core.data.table import Categories, Column, Dates, label
from kernelwright.core.errors import InputError, quoted

_NUMBERS = msgspec.json.Decoder(list[float | None])
_SHAPED_NUMBERS = msgspec.json.Decoder(list[float | list[float | None] | None])
_SHORT_BYTES, _BLOCK_BYTES = 2**12, 2**17
_COMMA, NESTED = re.compile(b","), re.compile(rb"\[\s*\[")
_NOT_MARKS = bytes(set(range(256)) - set(b"[],"))
_TEXTS = msgspec.json.Decoder(list[str | None])
_CELLS = msgspec.json.Decoder(list[float | str | bool | None])
_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?")
_ZEROS = str.maketrans("123456789", "0" * 9)
_PLAIN_SHAPES = [re.compile(rf"0000-00(-00([T ]00:00(:00(\.0{{1,6}})?)?{zone})?)?") for zone in ("", "Z")]
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min


def _flat_numbers(text: memoryview) -> Array:
    """Of a list's inside. A block at a time, so that few Python floats are alive at once, and other threads can run."""
    blocks, start = [], 0
    while start < len(text):
        comma = _COMMA.search(text, start + _BLOCK_BYTES)
        end = comma.start() if comma else len(text)
        numbers = _NUMBERS.decode(b"".join([b"[", text[start:end], b"]"]))
        try:
            blocks.append(np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers)))  # A third of np.array's time.
        except struct.error:
            blocks.append(np.array(numbers, dtype=np.float64))  # Null is NaN.
        start = end + 1
    return np.concatenate(blocks)


def _without(text: memoryview, dropped: bytes) -> bytes:
    """A block at a time, so that other threads can run."""
    blocks = (bytes(text[start : start + _BLOCK_BYTES]) for start in range(0, len(text), _BLOCK_BYTES))
    return b"".join(block.translate(None, dropped) for block in blocks)


def read_numbers(values: Raw | bytes) -> Array | None:
    """A list of numbers and nulls, or a list of such lists that are all as long. None if the JSON is anything else."""
    text = memoryview(values)
    with suppress(ValueError):
        if len(text) <= _SHORT_BYTES:
            return np.array(_SHAPED_NUMBERS.decode(values), dtype=np.float64)
        if not NESTED.match(text):
            return _flat_numbers(text[1:-1])
        marks = _without(text, _NOT_MARKS)
        row = marks[1 : marks.index(b"]") + 1]
        rows = len(marks) // (len(row) + 1)
        if row.count(b"[") == 1 and marks == b"[%b%b]" % ((row + b",") * (rows - 1), row):
            return _flat_numbers(memoryview(_without(text, b"[]"))).reshape(rows, len(row) - 1)
    return None


def read_column(values: Raw | bytes, as_labels: bool = False) -> Column:
    """The InputError's message continues a sentence that starts with the column's name."""
    if (numbers := read_numbers(values)) is not None and numbers.ndim == 1:
        return numbers
    try:
        cells = _TEXTS.decode(values)
    except msgspec.ValidationError:
        mixed = _mixed_cells(values)
        if float in set(map(type, mixed)):
            return _as_numbers(mixed)
        cells = [None if cell is None else label(cell) for cell in mixed]  # true and "true" are one label.
    if not as_labels and (plain := _plain_dates(cells)) is not None:
        return plain
    codes: dict[str | None, int] = defaultdict(count().__next__, {None: -1, "": -1})
    column = Categories(np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells)), tuple(filter(None, codes)))
    dates = None if as_labels else _dates(column)
    return column if dates is None else dates


def _mixed_cells(values: Raw | bytes) -> list[float | str | bool | None]:
    try:
        return [None if cell == "" else cell for cell in _CELLS.decode(values)]
    except msgspec.ValidationError as error:
        row = re.findall(r"\$\[(\d+)\]", str(error))[-1]
        found = "a number too large to be finite" if "out of range" in str(error) else "a list or an object"
        raise InputError(f"holds {found} in row {row}. A cell is a finite number, text, true, false or null.") from None


def _as_numbers(cells: list[float | str | bool | None]) -> Array:
    if not {str, bool}.isdisjoint(map(type, cells)):
        raise _mixture(cells)
    return np.array(cells, dtype=np.float64)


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


def _plain_dates(cells: list[str | None]) -> Dates | None:
    """The quick way, for ISO dates that are all without a zone or all in UTC. None for anything else."""
    if not _DATE.fullmatch(first := next(filter(None, cells), "")):
        return None
    texts = [cell or "" for cell in cells]
    zeros, shape = (text := "\n".join(texts)).translate(_ZEROS), first.translate(_ZEROS)
    if text.count("\n") >= len(texts):
        return None
    shapes = {shape} if f"{zeros}\n" == f"{shape}\n" * len(texts) else set(zeros.split("\n")) - {""}
    if not any(all(map(pattern.fullmatch, shapes)) for pattern in _PLAIN_SHAPES) or "0000-" in text:
        return None
    try:
        return np.array(text.replace("Z", "").split("\n") if "Z" in text else texts, dtype="datetime64[us]")
    except ValueError:
        return None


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
