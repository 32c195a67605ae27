"""Tables as CSV, Arrow and Parquet replies."""

from collections.abc import Mapping
from io import BytesIO

import polars as pl

from kernelwright.core.data.table import Column
from kernelwright.service.tables.frames import to_frame

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^ *[+-]([0-9.,]+([eE][+-]?[0-9]+)?%?)? *$"


def _inert(text: pl.Expr) -> pl.Expr:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)
    guarded = pl.when(~runs).then(text).otherwise(pl.lit("'") + text)
    # Where the list separator is a semicolon, a spreadsheet would start a new cell there.
    return guarded.str.replace_all(r"([;\t\r\n]\s*)([=+\-@])", "${1}'${2}").name.keep()


def write_csv(columns: Mapping[str, Column | pl.Series]) -> bytes:
    """UTF-8, with a missing value as an empty cell and dates in ISO 8601."""
    frame = to_frame({str(position): column for position, column in enumerate(columns.values())})
    frame = frame.with_columns(_inert(pl.col(pl.String)))
    header = pl.DataFrame([pl.Series(str(position), [name]) for position, name in enumerate(columns)])
    file = BytesIO()
    header.select(_inert(pl.all())).write_csv(file, include_header=False)
    frame.write_csv(file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.f")
    return file.getvalue()


def write_arrow(columns: Mapping[str, Column | pl.Series]) -> bytes:
    """An Arrow IPC stream (`application/vnd.apache.arrow.stream`)."""
    return to_frame(columns).write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def write_parquet(columns: Mapping[str, Column | pl.Series]) -> bytes:
    to_frame(columns).write_parquet(file := BytesIO())
    return file.getvalue()
