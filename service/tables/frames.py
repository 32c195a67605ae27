"""Between the core's columns and polars. A series is worked on unnamed: polars takes "^a$" for a pattern."""

from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np
import polars as pl

from kernelwright.core.data.table import Categories, Column


def computed(values: pl.Series, expression: pl.Expr) -> pl.Series:
    """The expression of `pl.first()`, on all cores where the column is long. A series' own methods use one."""
    engine: Literal["streaming", "in-memory"] = "streaming" if len(values) > 100_000 else "in-memory"
    return values.to_frame("").lazy().select(expression).collect(engine=engine).to_series()


def categories(labels: pl.Series) -> Categories:
    own = pl.Categories.random()  # By default all columns share one set of codes.
    coded = computed(labels, pl.first().cast(pl.Categorical(own)))
    return Categories(coded.to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), tuple(own.to_series().to_list()))


def to_column(values: pl.Series) -> Column:
    """From a series of text, numbers or zoneless dates."""
    if values.dtype == pl.String:
        return categories(values)
    return values.cast(pl.Datetime("us") if values.dtype.is_temporal() else pl.Float64).to_numpy()


def to_series(name: str, column: Column | pl.Series) -> pl.Series:
    if isinstance(column, pl.Series):
        return column.alias(name)
    if isinstance(column, Categories):
        labels = pl.Series([*column.levels, None], dtype=pl.String)
        return labels.gather(np.where(column.codes < 0, len(column.levels), column.codes)).alias(name)
    return pl.Series(column, nan_to_null=True).alias(name)


def as_written(column: Column | msgspec.Raw | bytes) -> pl.Series:
    """A column, or a JSON list, in which an id such as 7 is not 7.0."""
    if isinstance(column, msgspec.Raw | bytes):
        raw = map(bytes, msgspec.json.decode(column, type=list[msgspec.Raw]))
        return pl.Series(
            [msgspec.json.decode(cell) if cell[0] in b'"n' else cell.decode() for cell in raw], dtype=pl.String
        )
    cells = to_series("", column)
    whole = cells.dtype.is_float() and ((cells % 1 == 0) & (cells.abs() < 2**53)).all()
    return cells.cast(pl.Int64) if whole else cells


def to_frame(table: Mapping[str, Column | pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([to_series(name, column) for name, column in table.items()])
