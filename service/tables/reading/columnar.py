"""Parquet and Arrow, whose columns have their types already."""

import re
from base64 import b64decode
from binascii import Error as Base64Error
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from polars.exceptions import PanicException, PolarsError
from pyarrow import types

from kernelwright.core.data.features import as_categories
from kernelwright.core.data.table import Column
from kernelwright.core.errors import InputError, quoted
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.tables.frames import categories, to_column
from kernelwright.service.tables.reading.cells import typed, without_markers
from kernelwright.service.tables.reading.dates import read_dates
from kernelwright.service.tables.reading.options import FileTable, Reading, Wanted, named, require_distinct

_READABLE = re.compile(r"null|bool|u?int\d|halffloat|float|double|decimal|date|time|duration|(large_)?string")
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PERIODS = {"Y-DEC": "Y", "A-DEC": "Y", "Q-DEC": "3M", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}
"""pandas counts these periods from 1970, as numpy does its units."""


@contextmanager
def _whole(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError, Base64Error, PolarsError, PanicException) as error:
        raise InputError(f"The {what} file is cut short or damaged. Write it again, and send all of it.") from error


def _stored(dtype: pa.DataType) -> pa.DataType:
    """The type of the values, however they are encoded."""
    if types.is_dictionary(dtype) or types.is_run_end_encoded(dtype):
        return _stored(dtype.value_type)
    return getattr(dtype, "storage_type", dtype)


def _period(field: pa.Field) -> str | None:
    found = re.search(rb'"freq": *"([^"]*)"', (field.metadata or {}).get(b"ARROW:extension:metadata", b""))
    return found[1].decode() if found else None


def _readable(schema: pa.Schema, rows: int, reading: Reading) -> list[pa.Field]:
    require_distinct(schema.names, "The file")
    fields = []
    for field in schema:
        dtype, period = _stored(field.type), _period(field)
        is_index = re.fullmatch(r"__index_level_\d+__", field.name)
        if is_index and not (types.is_temporal(dtype) or types.is_floating(dtype) or period):
            reading.note("row_index", f"The index that pandas saved as {quoted(field.name)} was left out.")
        elif not _READABLE.match(str(dtype)) or (period and period not in _PERIODS):
            holds = f"periods of {quoted(period)}" if period else f"{str(dtype).partition('<')[0]} values"
            reading.note("column_left_out", f"Column {quoted(field.name)} was left out: it holds {holds}.")
        else:
            fields.append(field)
    if not (rows and fields):
        raise InputError("The file has no rows of numbers, dates or text.")
    reading.settings.check_table(rows, len(fields))
    return fields


def _series(field: pa.Field, values: pa.Array, reading: Reading) -> pl.Series:
    """As numbers, dates in UTC, booleans or text."""
    dtype = values.type
    if types.is_dictionary(dtype):
        return _series(field, values.dictionary, reading).gather(pl.Series(values.indices))
    if dtype != _stored(dtype):
        return _series(field, pc.run_end_decode(values) if types.is_run_end_encoded(dtype) else values.storage, reading)
    if period := _period(field):
        counts = pl.Series(values).cast(pl.Int64).fill_null(np.iinfo(np.int64).min).to_numpy()
        return pl.Series(counts.view(f"datetime64[{_PERIODS[period]}]").astype("datetime64[us]"))
    if types.is_duration(dtype) or types.is_time(dtype):
        reading.note("numbers_read", f"Column {quoted(field.name)} was read as seconds.")
        counts = pl.Series(values.view(f"int{dtype.bit_width}")).to_numpy()
        return pl.Series(counts / _PER_SECOND[dtype.unit], nan_to_null=True)
    if types.is_decimal(dtype):  # By way of text, each rounds as the same digits in a CSV file do.
        digits = pl.Series(values.cast(pa.large_string())).str.replace(r"\.0+$", "")
        return digits if digits.str.contains("^-?[0-9]+$").all() else digits.cast(pl.Float64)
    return pl.Series(values.cast(pa.timestamp(dtype.unit)) if types.is_timestamp(dtype) else values)


def _column(field: pa.Field, cells: pl.Series, wanted: Wanted | None, reading: Reading) -> Column:
    name, dtype, cells = field.name, _stored(field.type), without_markers(cells, reading)
    as_labels = wanted and wanted.type == "category"
    if cells.dtype.is_integer() or (types.is_decimal(dtype) and cells.dtype == pl.String):
        numbers = cells.cast(pl.Float64)
        if as_labels or (not wanted and types.is_dictionary(field.type)):
            return categories(cells.cast(pl.String))
        if not wanted and (numbers.abs() >= 2**53).any():
            reading.note("kept_as_text", f"Column {quoted(name)} is kept as text: a number would lose its last digits.")
            return categories(cells.cast(pl.String))
        cells = numbers
    if wanted and not as_labels and cells.dtype in (pl.String, pl.Float64):
        return typed({name: cells}, {name: wanted}, pl.int_range(len(cells), eager=True), set(), "point", reading)[name]
    may_be_dates = cells.dtype == pl.String and not (wanted or reading.model or types.is_dictionary(field.type))
    if may_be_dates and (dates := read_dates(name, cells, reading)) is not None:
        reading.note("dates_read", f"Column {quoted(name)} is stored as text, and was read as dates.")
        return to_column(dates)
    column = to_column(cells.cast(pl.String).replace("", None) if cells.dtype in (pl.Boolean, pl.String) else cells)
    return as_categories(column) if as_labels else column


def _table(stored: pa.Table, fields: list[pa.Field], reading: Reading) -> FileTable:
    reading.require_bytes(stored.nbytes)
    names = [field.name for field in fields]
    wanted, keep = reading.wanted(names), named(reading.keep, names, "keep")
    table, kept, size = NumberedTable({}, 0), dict[str, pl.Series](), 0
    for field in fields:
        (chunks := stored[name := field.name]).validate(full=True)
        cells = _series(field, chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks(), reading)
        if cells.dtype == pl.String:  # Rows share the bytes of a repeated text, until something works on them.
            reading.require_bytes(size := size + int(cells.str.len_bytes().cast(pl.Int64).sum()))
        table[name] = _column(field, cells, wanted.get(name), reading)
        kept |= {name: cells} if name in keep else {}
        stored = stored.drop_columns(name)
    return FileTable(table, reading.notices, {name: kept[name] for name in keep})


def read_parquet(body: bytes, reading: Reading) -> FileTable:
    with _whole("Parquet"):
        file = pq.ParquetFile(pa.BufferReader(body))
        facts, schema = file.metadata, file.schema_arrow
        reading.require_bytes(sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups)))
        if written := (facts.metadata or {}).get(b"ARROW:schema"):  # Only this tells which integers were categories.
            given = pa.ipc.read_schema(pa.py_buffer(b64decode(written)))
            coded = {field.name: field for field in given if types.is_dictionary(field.type)}
            schema = pa.schema([coded.get(field.name, field) for field in schema])
        fields = _readable(schema, facts.num_rows, reading)
        names = [field.name for field in fields]
        file = pq.ParquetFile(pa.BufferReader(body), metadata=facts, read_dictionary=names)
        return _table(file.read(names), fields, reading)


def read_arrow(body: bytes, reading: Reading) -> FileTable:
    with _whole("Arrow"):
        if body.startswith(b"ARROW1"):
            rows = (file := pa.ipc.open_file(body)).count_rows()
        else:  # A stream does not say how long it is, so its first column is read to count the rows.
            file, rows = pa.ipc.open_stream(body), 0
            for batch in pa.ipc.open_stream(body, options=pa.ipc.IpcReadOptions(included_fields=[0])):
                reading.settings.check_limit("max_rows", rows := rows + len(batch), "The table has at least {} rows")
        fields = _readable(file.schema, rows, reading)
        return _table(file.read_all(), fields, reading)
