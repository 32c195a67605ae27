"""Reads a table from a file."""

from dataclasses import dataclass

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.report import Notice
from kernelwright.core.table import Table
from kernelwright.service.tables.frames import to_column


class ReadOptions(BaseModel):
    """Settles what a file leaves open."""

    model_config = ConfigDict(frozen=True)

    delimiter: str = Field(",", min_length=1, max_length=1)


@dataclass(frozen=True)
class FileTable:
    table: Table
    notices: list[Notice]


def read_file(body: bytes, options: ReadOptions, *, max_rows: int, max_columns: int, max_bytes: int) -> FileTable:
    try:
        frame = pl.read_csv(body, separator=options.delimiter, infer_schema_length=None, null_values="NA")
    except pl.exceptions.PolarsError as error:
        raise InputError("The file is not a table.") from error
    if frame.height > max_rows or frame.width > max_columns or frame.estimated_size() > max_bytes:
        raise BudgetError("The table is past the limits.")
    return FileTable({values.name: to_column(values) for values in frame}, [])
