"""JSON tables (an object of columns, a list of rows, or `X` and `y`) as core tables.

Rows are turned into columns while they are still text, a block at a time, so a table is never whole as Python objects.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

import msgspec
import numpy as np
from msgspec import Raw

from kernelwright.core.arrays import Array
from kernelwright.core.data.table import Column
from kernelwright.core.errors import InputError, listed, quoted
from kernelwright.service.settings import Settings
from kernelwright.service.tables.json_columns import NESTED, read_column, read_numbers
from kernelwright.service.tables.json_text import FIELDS

_ENTRIES = msgspec.json.Decoder(list[Raw])
_NULL = Raw(b"null")
_BLOCK = 4096

Texts = Mapping[str, Raw | bytes | Array]
"""Each column as the text of a JSON list, or as numbers that have been read already."""


def opening(text: Raw | bytes) -> str:
    return chr(memoryview(text)[0])


class JsonTable(Mapping[str, Column]):
    """A column that cannot be read raises when it is asked for, so it spoils only the requests that use it."""

    def __init__(self, texts: Texts, role: str, settings: Settings, labels: Collection[str] = ()) -> None:
        """The columns in `labels` stay text even where they look like dates."""
        if not texts:
            raise InputError(f'{role} is empty. Give columns, such as {{"x": [1, 2]}}, or rows, such as [{{"x": 1}}].')
        self._columns: dict[str, Column | str] = {}
        first = next(iter(texts))
        for name, text in texts.items():
            rows = self._add(name, text, role, name in labels)
            if name is first:
                self.rows = rows
                settings.check_table(rows, len(texts))
            elif rows != self.rows:
                lengths = f"{quoted(name)} has {rows} rows and {quoted(first)} has {self.rows}"
                raise InputError(f"{role}: {lengths}. All columns must be as long, with null for a missing value.")
        if not self.rows:
            raise InputError(f"{role} has no rows. Give at least one.")

    def _add(self, name: str, text: Raw | bytes | Array, role: str, as_labels: bool) -> int:
        """Gives the column's length."""
        if isinstance(text, np.ndarray):
            self._columns[name] = text
            return len(text)
        if opening(text) != "[":
            raise InputError(f"{role}: the column {quoted(name)} must be a list, with one value for each row.")
        try:
            self._columns[name] = column = read_column(text, as_labels)
        except InputError as fault:
            self._columns[name] = f"{role}: the column {quoted(name)} {fault}"
            return len(_ENTRIES.decode(text))
        return len(column)

    def __getitem__(self, name: str) -> Column:
        if isinstance(column := self._columns[name], str):
            raise InputError(column)
        return column

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def _joined(blocks: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(blocks)


def _row(text: Raw, settings: Settings) -> dict[str, Raw]:
    if len(row := FIELDS.decode(text)) > settings.max_columns:
        settings.check_table(1, len(row))
    return row


def _split_names(columns: Raw, role: str) -> list[str]:
    with suppress(msgspec.ValidationError):
        names = list(map(str, msgspec.json.decode(columns, type=list[str | int])))
        if names and len(set(names)) == len(names):
            return names
    raise InputError(f"{role}: `columns` must be a list of names, each one different.")


def _by_index(columns: dict[str, Raw], settings: Settings) -> Texts:
    """As pandas writes by default, each column an object of cells. Rows are matched by key, in the order first met."""
    index: dict[str, Raw] = {}
    for cells in columns.values():
        index |= dict.fromkeys(FIELDS.decode(cells), _NULL)
        settings.check_table(len(index), len(columns))
    return {name: b"[%b]" % b",".join((index | FIELDS.decode(cells)).values()) for name, cells in columns.items()}


def table_texts(table: Raw, role: str, settings: Settings) -> Texts:
    """From columns, rows or pandas' split. A row that lacks a column has a missing value there."""
    if opening(table) == "{":
        settings.check_limit("max_columns", len(fields := FIELDS.decode(table)), "The table has {} columns")
        if fields.keys() - {"index"} == {"columns", "data"} and NESTED.match(fields["data"]):
            return matrix_texts(fields["data"], _split_names(fields["columns"], role), settings, role)
        return _by_index(fields, settings) if all(opening(text) == "{" for text in fields.values()) else fields
    if opening(table) != "[":
        raise InputError(f"{role} must be an object of columns, a list of rows or a dataset's id.")
    rows = _ENTRIES.decode(table)
    columns: dict[str, list[bytes]] = {}
    for start in range(0, len(rows), _BLOCK):
        try:
            block = [_row(text, settings) for text in rows[start : start + _BLOCK]]
        except msgspec.ValidationError:
            row = next(row for row in range(start, len(rows)) if opening(rows[row]) != "{")
            advice = 'must be an object, such as {"x": 1}. Rows without names go in `X`'
            raise InputError(f"{role}: row {row} {advice}.") from None
        new = [name for name in dict.fromkeys(chain.from_iterable(block)) if name not in columns]
        settings.check_table(len(rows), len(columns) + len(new))
        columns |= {name: [b",".join([_NULL] * start)] if start else [] for name in new}
        for name, blocks in columns.items():
            blocks.append(b",".join([row.get(name, _NULL) for row in block]))
    return {name: _joined(columns.pop(name)) for name in list(columns)}


def _numbered(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def matrix_texts(matrix: Raw, names: Sequence[str] | None, settings: Settings, role: str = "X") -> Texts:
    """From `X`: rows in the order of `names`, or a flat list for one feature. Without names they are x0, x1, ..."""
    numbers = read_numbers(matrix) if opening(matrix) == "[" else None
    if numbers is not None and numbers.size:
        by_feature = numbers.reshape(len(numbers), -1).T
        if names is None or len(names) == len(by_feature):
            settings.check_table(len(numbers), len(by_feature))
            return dict(zip(names or _numbered(len(by_feature)), by_feature, strict=True))
    rows = _ENTRIES.decode(matrix) if opening(matrix) == "[" else []
    if not rows:
        raise InputError("X must be a list of rows, such as [[1, 2], [3, 4]], or a flat list for one feature.")
    flat = opening(rows[0]) != "["
    width = 1 if flat else len(_ENTRIES.decode(rows[0]))
    settings.check_table(len(rows), width)
    if names is None:
        names = _numbered(max(width, 1))
    expected = f"a list of {len(names)} value(s), for {listed(names)}"
    if flat:
        if len(names) > 1:
            raise InputError(f"X is a flat list, which is one feature. Each row must be {expected}: [[...], [...]].")
        return {names[0]: matrix}
    columns: list[list[bytes]] = [[] for _ in names]
    for start in range(0, len(rows), _BLOCK):
        try:
            block = map(_ENTRIES.decode, rows[start : start + _BLOCK])
            for blocks, cells in zip(columns, zip(*block, strict=True), strict=True):
                blocks.append(b",".join(cells))
        except ValueError:
            fitting = (opening(row) == "[" and len(_ENTRIES.decode(row)) == len(names) for row in rows)
            raise InputError(
                f"{role}: row {next(i for i, fits in enumerate(fitting) if not fits)} must be {expected}."
            ) from None
    return {name: _joined(columns.pop(0)) for name in names}
