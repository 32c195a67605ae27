"""Everything between a table and the matrix that a predictor takes. It is stored with the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.features import (
    UNSEEN,
    Feature,
    Target,
    checked_exposures,
    matching_names,
    numbers,
    rates,
    read_columns,
)
from kernelwright.core.data.table import Column, TableLike
from kernelwright.core.errors import InputError, listed, quoted, reading, suggestion
from kernelwright.core.spec import LARGEST
from kernelwright.core.stored import stored


def gap_name(feature: str) -> str:
    return f"{feature} (missing)"


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    """A table is first encoded, with a column for each feature and NaN in its gaps, and then filled.

    A number's gap gets the training median and an indicator column. A category's is one more label.
    """

    features: tuple[Feature, ...]
    target: Target
    keeps_gaps: bool = False
    exposure: Feature | None = None
    """It multiplies the mean, and the predictor's target is the rate."""
    counts: bool = False
    """Whether a rate grows more precise with its exposure, as Poisson's does."""

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The features, and then the exposure unless it is one of them."""
        own = self.exposure and self.exposure.name not in self._positions
        return (*self.features, self.exposure) if own and self.exposure else self.features

    @cached_property
    def indicated(self) -> list[int]:
        return [at for at, feature in enumerate(self.features) if feature.fill is not None and not feature.levels]

    @property
    def names(self) -> list[str]:
        """Of the filled matrix's columns."""
        return [each.name for each in self.features] + [gap_name(self.features[at].name) for at in self.indicated]

    @property
    def levels(self) -> tuple[int, ...]:
        own = (len(each.levels) + (each.fill == len(each.levels)) if each.levels else 0 for each in self.features)
        return (*own, *[2] * len(self.indicated))

    def encode(self, table: TableLike, role: str = "data") -> Array:
        given = [each for each in self.features if not each.optional or matching_names(table, each.name)]
        for name in (each.name for each in given if not matching_names(table, each.name)):
            has = f"the table has {listed(table) or 'none'}.{suggestion(name, table)}"
            raise InputError(f"{role}: the model needs the column {quoted(name)}; {has}")
        columns = read_columns(table, [each.name for each in given or self.features], role)
        x = np.full((len(columns[0]), len(self.features)), UNSEEN)
        with reading(role):
            for feature, column in zip(given, columns, strict=True):
                x[:, self._positions[feature.name]] = feature.encode(column)
        return x

    def exposures(self, table: TableLike, role: str) -> Array:
        assert self.exposure is not None
        with reading(role):
            return checked_exposures(
                self.exposure.name, self.exposure.encode(self._column(table, self.exposure.name, role))
            )

    def _column(self, table: TableLike, name: str, role: str) -> Column:
        """Read beside a feature, to check its length."""
        first = next((each.name for each in self.features if not each.optional), name)
        return read_columns(table, list({name: 0, first: 0}), role)[0]

    def labelled(self, table: TableLike, role: str) -> tuple[Array, Array, Mask]:
        """The encoded rows that can be scored, their targets or rates, and which rows they are."""
        x = self.encode(table, role)
        with reading(role):
            y = self.target.encode(self._column(table, self.target.name, role))
            y = rates(self.exposure.name, y, self.exposures(table, role)) if self.exposure else y
        usable = ~np.isnan(y) if self.keeps_gaps else ~np.isnan(y) & ~np.isnan(x).any(axis=1)
        if not usable.any():
            rest = "" if self.keeps_gaps else " and for every feature"
            raise InputError(f"{role} has no row with a value for {quoted(self.target.name)}{rest}.")
        return x[usable], y[usable], usable

    def filled(self, x: Array) -> Array:
        """A gap in a feature that had none in training stays NaN."""
        if not self._fills_any:
            return x
        gaps = np.isnan(x)
        return np.hstack([np.where(gaps, self._fills, x), gaps[:, self.indicated]])

    def checked(self, x: Array) -> tuple[Array, dict[str, Mask]]:
        """The filled rows, and the flags that their inputs earn."""
        if x.ndim != 2 or x.shape[1] != len(self.features):
            names = listed(feature.name for feature in self.inputs)
            raise InputError(f"Each row needs {len(self.inputs)} value(s), for {names}; the shape is {x.shape}.")
        if ((x >= self._range[0]) & (x <= self._range[1])).all():
            return self.filled(x), {}
        if (np.abs(x) > LARGEST).any():
            for feature, column in zip(self.features, x.T, strict=True):
                numbers(feature.name, column)
        if any(feature.missing_codes for feature in self.features):
            x = np.column_stack([feature.uncoded(column) for feature, column in zip(self.features, x.T, strict=True)])
        filled, categorical = self.filled(x), np.array([feature.type == "category" for feature in self.features])
        unanswerable = np.isnan(filled).any(axis=1)
        return filled, {
            "extrapolated": (((x < self._range[0]) | (x > self._range[1])) & ~categorical).any(axis=1),
            "unseen_category": (x[:, categorical] == UNSEEN).any(axis=1),
            "missing_input": unanswerable,
            "filled_input": np.isnan(x).any(axis=1) & ~unanswerable,
        }

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {feature.name: position for position, feature in enumerate(self.features)}

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        return np.array([each.low for each in self.features]), np.array([each.high for each in self.features])

    @cached_property
    def _fills(self) -> Array:
        return np.array([each.fill for each in self.features], dtype=np.float64)

    @cached_property
    def _fills_any(self) -> bool:
        return not np.isnan(self._fills).all()
