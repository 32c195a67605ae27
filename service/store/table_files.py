"""A table as it is stored: in a file or, when it is small and serves one fit, in the catalogue itself."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelwright.core.data.joining import join_tables
from kernelwright.core.data.table import Categories, Column, Table, column_type, row_count
from kernelwright.service.errors import Damaged
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.store.blobs import Arrays, Blob, Blobs, loaded
from kernelwright.service.store.ranges import Index, laid_out

FORMAT = 2
_WHOLE_ROWS = 2**14
"""So few are as quickly read whole, in format 1."""


@dataclass(frozen=True)
class Inline:
    header: str
    arrays: dict[str, tuple[str, bytes]]
    """Each one's dtype and content."""


@dataclass(frozen=True)
class Joined:
    """Datasets' files, to be read as one table."""

    parts: list[Blob]


def _pack(table: Table, ranged: bool = False) -> tuple[str, Arrays]:
    """Column i is the array "i": float64 numbers, int64 microseconds, or int32 codes of the levels in the header.

    A `ranged` table has its levels as arrays of JSON instead, so that a column of ids costs nothing unless it is read.
    """
    described, arrays = [], dict[str, NDArray[Any]]()
    for position, (name, column) in enumerate(table.items()):
        levels = column.levels if isinstance(column, Categories) else None
        if ranged and levels is not None:
            arrays[f"{position} levels"], levels = np.frombuffer(json.dumps(levels).encode(), np.uint8), None
        described.append({"name": name, "type": column_type(column), "levels": levels})
        array = np.ascontiguousarray(column.codes if isinstance(column, Categories) else column)
        arrays[str(position)] = array.view(np.int64) if array.dtype.kind == "M" else array
    header = {"format": FORMAT if ranged else 1, "columns": described}
    if isinstance(table, NumberedTable):
        header["first_row"], arrays["gaps"] = table.first, table.gaps
    return json.dumps(header), arrays


def files_of(source: Blob | Inline | Joined) -> list[Blob]:
    return source.parts if isinstance(source, Joined) else [source] if isinstance(source, Blob) else []


def inline_table(table: Table) -> Inline:
    header, arrays = _pack(table)
    return Inline(header, {name: (array.dtype.str, array.tobytes()) for name, array in arrays.items()})


def put_table(blobs: Blobs, key: str, table: Table) -> Blob:
    """A large one can be read by ranges. Its start tells a release that cannot read it so."""
    if row_count(table) <= _WHOLE_ROWS:
        return blobs.put(key, *_pack(table))
    return blobs.put(key, json.dumps({"format": FORMAT}), {}, laid_out(*_pack(table, ranged=True)))


def get_table(blobs: Blobs, source: Blob | Inline | Joined, what: str) -> Table:
    if isinstance(source, Joined):
        return join_tables(get_table(blobs, part, f"part {at} of {what}") for at, part in enumerate(source.parts, 1))
    if isinstance(source, Inline):
        arrays = {name: np.frombuffer(content, dtype).copy() for name, (dtype, content) in source.arrays.items()}
        return unpacked(json.loads(source.header), arrays, {})
    text, stored = loaded(content := blobs.content(source, what))
    if json.loads(text)["format"] > FORMAT:
        raise Damaged(f"The file of {what} was written by a newer release of Kernelwright. Upgrade to read it.")

    def read(ranges: list[slice]) -> list[Any]:
        return [memoryview(content)[run] for run in ranges]

    if not stored and (index := Index.of(lambda runs: [content[runs[0]]], len(content), source.damaged(what))):
        text, stored = index.header, index.read(read, dict.fromkeys(index.arrays, slice(None)))
    return unpacked(json.loads(text), stored, {})


def unpacked(header: dict[str, Any], arrays: Arrays, levels: dict[str, tuple[str, ...]]) -> Table:
    """The columns that have arrays here. `levels` holds those that were parsed before, and gains the others."""
    levels |= {name: tuple(json.loads(array.tobytes())) for name, array in arrays.items() if name.endswith("levels")}
    table: dict[str, Column] = {}
    for position, column in enumerate(header["columns"]):
        if (array := arrays.get(str(position))) is None:
            continue
        if column["type"] == "category":
            table[column["name"]] = Categories(array, levels.get(f"{position} levels") or tuple(column["levels"] or ()))
        else:
            table[column["name"]] = array.view("datetime64[us]") if column["type"] == "date" else array
    return NumberedTable(table, header["first_row"], arrays["gaps"]) if "gaps" in arrays else table
