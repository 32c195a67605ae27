"""A table as it is stored: in a file or, when it is small and serves one fit, in the catalogue itself."""

import json
from dataclasses import dataclass

import numpy as np

from kernelwright.core.data.table import Categories, Column, Table, column_type
from kernelwright.service.errors import Damaged
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.store.blobs import Arrays, Blob, Blobs
from kernelwright.service.store.joining import join_tables

FORMAT = 1


@dataclass(frozen=True)
class Inline:
    header: str
    arrays: dict[str, tuple[str, bytes]]
    """Each one's dtype and content."""


@dataclass(frozen=True)
class Joined:
    """Datasets' files, to be read as one table."""

    parts: list[Blob]


def _pack(table: Table) -> tuple[str, Arrays]:
    """Column i is the array "i": float64 numbers, int64 microseconds, or int32 codes of the levels in the header."""
    described, arrays = [], {}
    for position, (name, column) in enumerate(table.items()):
        levels = column.levels if isinstance(column, Categories) else None
        described.append({"name": name, "type": column_type(column), "levels": levels})
        array = np.ascontiguousarray(column.codes if isinstance(column, Categories) else column)
        arrays[str(position)] = array.view(np.int64) if array.dtype.kind == "M" else array
    header = {"format": FORMAT, "columns": described}
    if isinstance(table, NumberedTable):
        header["first_row"], arrays["gaps"] = table.first, table.gaps
    return json.dumps(header), arrays


def files_of(source: Blob | Inline | Joined) -> list[Blob]:
    return source.parts if isinstance(source, Joined) else [source] if isinstance(source, Blob) else []


def inline_table(table: Table) -> Inline:
    header, arrays = _pack(table)
    return Inline(header, {name: (array.dtype.str, array.tobytes()) for name, array in arrays.items()})


def put_table(blobs: Blobs, key: str, table: Table) -> Blob:
    return blobs.put(key, *_pack(table))


def get_table(blobs: Blobs, source: Blob | Inline | Joined, what: str) -> Table:
    if isinstance(source, Joined):
        return join_tables(get_table(blobs, part, f"part {at} of {what}") for at, part in enumerate(source.parts, 1))
    if isinstance(source, Blob):
        text, arrays = blobs.get(source, what)
    else:
        text = source.header
        arrays = {name: np.frombuffer(content, dtype).copy() for name, (dtype, content) in source.arrays.items()}
    header = json.loads(text)
    if header["format"] > FORMAT:
        raise Damaged(f"The file of {what} was written by a newer release of Kernelwright. Upgrade to read it.")
    table: dict[str, Column] = {}
    for position, column in enumerate(header["columns"]):
        array = arrays[str(position)]
        if column["type"] == "category":
            table[column["name"]] = Categories(array, tuple(column["levels"]))
        else:
            table[column["name"]] = array.view("datetime64[us]") if column["type"] == "date" else array
    return NumberedTable(table, header["first_row"], arrays["gaps"]) if "first_row" in header else table
