"""A fitted model: tables in, flagged answers out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.features import UNSEEN, Feature, Target, numbers, read_columns
from kernelwright.core.data.table import TableLike
from kernelwright.core.errors import InputError, listed, quoted, reading
from kernelwright.core.estimator import Banded, Predictor
from kernelwright.core.inference.intervals import Intervals
from kernelwright.core.report import Metrics, RowCounts, Settings
from kernelwright.core.runtime import serial_blas
from kernelwright.core.selection.metrics import classification_errors, regression_errors
from kernelwright.core.spec import LARGEST, Interval
from kernelwright.core.stored import stored


@stored("sample")
@dataclass(frozen=True)
class Sample:
    """Encoded rows that are kept for pictures: all of a small table, a random part of a large one."""

    x: Array
    y: Array


@dataclass(frozen=True)
class Prediction:
    """One answer per row. NaN is no answer, and then a flag lists the row and says why."""

    predictions: Array
    flags: dict[str, Index]
    """Only the flags that list a row."""
    lower: Array | None = None
    upper: Array | None = None
    slopes: dict[str, Array] | None = None
    """Per unit of each numeric feature, and per day for a date."""


@stored("model")
@dataclass(frozen=True, kw_only=True)
class Model:
    features: tuple[Feature, ...]
    target: Target
    estimator: Settings
    predictor: Predictor
    mean: float
    """Of the training target: a row with no answer is scored against it."""
    training: Sample
    testing: Sample | None = None

    def seconds(self, rows: int) -> float:
        """Roughly how long a plain prediction takes on one thread."""
        return self.predictor.seconds(rows)

    def interval_seconds(self) -> float:
        """Roughly how long the first interval takes. A classifier has none."""
        return self.predictor.band_seconds() if isinstance(self.predictor, Banded) else np.inf

    def encode(self, table: TableLike, role: str = "data") -> Array:
        columns = read_columns(table, [feature.name for feature in self.features], role)
        x = np.empty((len(columns[0]), len(columns)))
        for position, feature in enumerate(self.features):
            x[:, position] = feature.encode(columns[position])
        return x

    def predict(self, table: TableLike, interval: Interval | None = None, slopes: bool = False) -> Prediction:
        return self.predict_matrix(self.encode(table), interval, slopes)

    def predict_matrix(self, x: Array, interval: Interval | None = None, slopes: bool = False) -> Prediction:
        """Predict encoded rows, with a column per feature, in order. NaN is a missing input."""
        if x.ndim != 2 or x.shape[1] != len(self.features):
            names = listed(feature.name for feature in self.features)
            raise InputError(f"Each row needs {len(self.features)} value(s), for {names}; the shape is {x.shape}.")
        low, high = self._range
        inside = (x >= low) & (x <= high)
        flagged = {} if inside.all() else self._input_flags(x, ~inside)
        complete = ~flagged["missing_input"] if flagged else None
        predicted = _scattered(self._predicted(x if complete is None else x[complete]), complete)
        answered = np.isfinite(predicted)
        if not answered.all():
            unanswered = ~answered if complete is None else ~answered & complete
            flagged[self.predictor.no_answer] = unanswered
            predicted[unanswered] = np.nan
        lower = upper = by_name = None
        if interval is not None:
            lower, upper = self._bounds(x, predicted, answered, interval)
            flagged["no_interval"] = answered & np.isnan(lower)
        if slopes:
            by_name, flagged["no_slope"] = self._slopes(x, answered)
        flags = {name: np.flatnonzero(rows) for name, rows in flagged.items() if rows.any()}
        return Prediction(predicted, flags, lower, upper, by_name)

    def score(self, table: TableLike) -> Metrics:
        """Incomplete rows are dropped and counted."""
        return self.score_rows(*labelled_rows(self.features, self.target, table, "data")[:2])

    def score_rows(self, rows: Sample, counts: RowCounts) -> Metrics:
        predicted = self._predicted(rows.x)
        unanswered = ~np.isfinite(predicted)
        measure = regression_errors if self.target.classes is None else classification_errors
        errors = measure(rows.y, np.where(unanswered, self.mean, predicted))
        return Metrics(**vars(errors), rows=counts, unanswered=int(unanswered.sum()))

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        return np.array([f.low for f in self.features]), np.array([f.high for f in self.features])

    @cached_property
    def _intervals(self) -> Intervals:
        if not isinstance(self.predictor, Banded):
            raise InputError("interval is for regression estimators: this model has none.")
        return Intervals(self.predictor)

    def _predicted(self, x: Array) -> Array:
        return self.predictor.predict(x) if len(x) else np.empty(0)

    def _input_flags(self, x: Array, outside: Mask) -> dict[str, Mask]:
        if (np.abs(x) > LARGEST).any():
            for feature, column in zip(self.features, x.T, strict=True):
                numbers(feature.name, column)
        absent = np.isnan(x)
        categorical = np.array([feature.type == "category" for feature in self.features])
        return {
            "extrapolated": (outside & ~absent & ~categorical).any(axis=1),
            "unseen_category": (x[:, categorical] == UNSEEN).any(axis=1),
            "missing_input": absent.any(axis=1),
        }

    def _bounds(self, x: Array, predicted: Array, answered: Mask, interval: Interval) -> tuple[Array, Array]:
        with serial_blas:  # numpy's and scipy's threads would spin against each other.
            intervals, bounds = self._intervals, np.full((2, len(x)), np.nan)
            if answered.any():
                bounds[:, answered] = intervals.bounds(x[answered], predicted[answered], interval)
        bounds[:, ~np.isfinite(bounds).all(axis=0)] = np.nan
        return bounds[0], bounds[1]

    def _slopes(self, x: Array, answered: Mask) -> tuple[dict[str, Array], Mask]:
        numeric = [position for position, feature in enumerate(self.features) if feature.type != "category"]
        slopes = np.full((len(numeric), len(x)), np.nan)
        if answered.any():
            slopes[:, answered] = self.predictor.slopes(x[answered]).T[numeric]
        slopes[~np.isfinite(slopes)] = np.nan
        by_name = {self.features[position].name: row for position, row in zip(numeric, slopes, strict=True)}
        return by_name, answered & np.isnan(slopes).any(axis=0)


def labelled_rows(
    features: tuple[Feature, ...], target: Target, table: TableLike, role: str
) -> tuple[Sample, RowCounts, Mask]:
    """A table's complete rows, encoded; their count; and which they are."""
    parts: list[Feature | Target] = [*features, target]
    columns = read_columns(table, [part.name for part in parts], role)
    with reading(role):
        encoded = np.column_stack([part.encode(column) for part, column in zip(parts, columns, strict=True)])
    complete = np.asarray(~np.isnan(encoded).any(axis=1))
    if not complete.any():
        raise InputError(f"{role} has no row with a value for {quoted(target.name)} and for every feature.")
    used = int(complete.sum())
    return Sample(encoded[complete, :-1], encoded[complete, -1]), RowCounts(used, len(encoded) - used), complete


def _scattered(answers: Array, rows: Mask | None) -> Array:
    if rows is None:
        return answers
    spread = np.full(len(rows), np.nan)
    spread[rows] = answers
    return spread
