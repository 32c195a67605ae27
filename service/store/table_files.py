"""A table as a stored file."""

import json

import numpy as np

from kernelwright.core.table import Categories, Column, Table, column_type
from kernelwright.service.errors import Damaged
from kernelwright.service.store.blobs import Blob, Blobs, Folder, new_key

FORMAT = 1


def put_table(blobs: Blobs, folder: Folder, table: Table) -> Blob:
    """Column i is the array "i": float64 numbers, int64 microseconds, or int32 codes of the levels in the header."""
    described, arrays = [], {}
    for position, (name, column) in enumerate(table.items()):
        levels = column.levels if isinstance(column, Categories) else None
        described.append({"name": name, "type": column_type(column), "levels": levels})
        array = np.ascontiguousarray(column.codes if isinstance(column, Categories) else column)
        arrays[str(position)] = array.view(np.int64) if array.dtype.kind == "M" else array
    return blobs.put(new_key(folder), json.dumps({"format": FORMAT, "columns": described}), arrays)


def get_table(blobs: Blobs, blob: Blob, what: str) -> Table:
    text, arrays = blobs.get(blob, what)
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
    return table
