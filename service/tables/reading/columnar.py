"""Parquet and Arrow, whose columns have their types already."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from kernelwright.core.errors import InputError, quoted
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.tables.frames import to_column
from kernelwright.service.tables.reading.cells import without_markers
from kernelwright.service.tables.reading.columnar_size import DAMAGE, arrow_size, parquet_bytes
from kernelwright.service.tables.reading.dates import read_dates
from kernelwright.service.tables.reading.options import FileTable, Reading, named

_PANDAS_INDEX = "__index_level_0__"


@contextmanager
def _whole(what: str) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, OverflowError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"The {what} file is cut short or damaged. Write it again, and send all of it.") from error


def _wanted(schema: pl.Schema, rows: int, reading: Reading) -> list[str]:
    reading.require_shape(rows, len(schema))
    names = []
    for name, dtype in schema.items():
        if name == _PANDAS_INDEX and not (dtype.is_temporal() or dtype.is_float()):
            reading.note("row_index", "The index that pandas saved was left out.")
        elif dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            reading.note("column_left_out", f"Column {quoted(name)} was left out: it holds {dtype.base_type()} values.")
        else:
            names.append(name)
    if not (rows and names):
        raise InputError("The file has no rows of numbers, dates or text.")
    return names


def _plain(name: str, values: pl.Series, reading: Reading) -> pl.Series:
    """As numbers, dates in UTC, or text."""
    dtype = values.dtype
    if dtype == pl.Datetime:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (pl.Duration, pl.Time):
        reading.note("numbers_read", f"Column {quoted(name)} was read as seconds.")
        return values.cast(pl.Duration("us")).dt.total_microseconds() / 1e6
    if dtype.is_integer() and not values.cast(pl.Float64).is_between(-(2**53), 2**53, closed="none").all():
        reading.note("kept_as_text", f"Column {quoted(name)} is kept as text: a number would lose its last digits.")
        return values.cast(pl.String)
    if dtype.is_numeric() or dtype in (pl.Date, pl.Null):
        return values
    text = values.cast(pl.String)
    dates = read_dates(name, text, reading) if dtype == pl.String else None
    if dates is not None:
        reading.note("dates_read", f"Column {quoted(name)} is stored as text, and was read as dates.")
    return text if dates is None else dates


def _columns(frame: pl.DataFrame, names: list[str], reading: Reading) -> FileTable:
    columns = {name: frame[name].alias("") for name in names}
    # Rows share the bytes of a repeated text, until something works on them.
    texts = (
        values.cast(pl.String) for values in columns.values() if values.dtype in (pl.String, pl.Categorical, pl.Enum)
    )
    reading.require_bytes(sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts))
    labels = {name for name, wanted in reading.wanted(names).items() if wanted.type == "category"}
    table = {}
    for name, values in columns.items():
        values = without_markers(values, reading)
        spelled = name in labels and (values.dtype == pl.String or values.dtype.is_integer())
        spelled |= bool(reading.model) and name not in reading.wanted(names) and values.dtype == pl.String
        table[name] = to_column(values.cast(pl.String) if spelled else _plain(name, values, reading))
    kept = {name: columns[name] for name in named(reading.keep, names, "keep")}
    kept = {name: _plain(name, cells, reading) if cells.dtype == pl.Duration else cells for name, cells in kept.items()}
    kept = {
        name: cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells
        for name, cells in kept.items()
    }
    return FileTable(NumberedTable(table, 0), reading.notices, kept)


def read_parquet(body: bytes, reading: Reading) -> FileTable:
    with _whole("Parquet"):
        scan = pl.scan_parquet(body)
        schema = scan.collect_schema()
        reading.require_bytes(parquet_bytes(body))
        names = _wanted(schema, scan.select(pl.len()).collect().item(), reading)
        return _columns(scan.select(pl.nth([schema.names().index(name) for name in names])).collect(), names, reading)


def read_arrow(body: bytes, reading: Reading) -> FileTable:
    with _whole("Arrow"):
        rows, size = arrow_size(body)
        reading.require_bytes(size)
        reading.require_shape(rows, 1)
        frame = pl.read_ipc(body) if body.startswith(b"ARROW1") else pl.read_ipc_stream(body)
        return _columns(frame, _wanted(frame.schema, rows, reading), reading)
