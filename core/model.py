"""A fitted model: tables in, flagged answers out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.encoder import Encoder
from kernelwright.core.data.features import UNSEEN, Feature, Target, checked_exposures, matching_names, numbers
from kernelwright.core.data.region import Region
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.data.table import TableLike
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Predictor, Spreader
from kernelwright.core.inference.band import FEWEST_RESIDUALS, Banded, reach
from kernelwright.core.inference.quantiles import Quantiles, Residuals
from kernelwright.core.inference.slopes import secant_steps, slope_bounds
from kernelwright.core.records import Evidence, HeldOutRows
from kernelwright.core.report import Metrics, RowCounts, Settings
from kernelwright.core.runtime import serial_blas
from kernelwright.core.selection.metrics import errors_of
from kernelwright.core.spec import SMALLEST, Interval, check_quantiles
from kernelwright.core.stored import stored

_HIGH_LEVERAGE = 0.52
"""Just above that of a mean of two rows."""
_FORECAST_DF = 8
"""A series shows only a few stretches as long as a forecast, so the variance of its wandering is known only roughly."""
_STEP_ROWS = 200
"""Enough to tell how fast a curve turns."""


@stored("sample")
@dataclass(frozen=True)
class Sample:
    """Encoded rows, with their gaps, that are kept for pictures: all of a small table, a random part of a large one."""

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
    quantiles: dict[str, Array] | None = None
    """Of a new observation, by probability."""
    labels: NDArray[np.object_] | None = None
    """A classifier's likeliest label."""
    probabilities: dict[str, Array] | None = None
    targets: dict[str, "Prediction"] | None = None
    """For a list of targets, each one's. The other fields are the first's."""
    lower_slopes: dict[str, Array] | None = None
    upper_slopes: dict[str, Array] | None = None
    """Confidence bounds, with an interval of either kind."""


@stored("model")
@dataclass(frozen=True, kw_only=True)
class Model:
    encoder: Encoder
    estimator: Settings
    predictor: Predictor
    mean: float
    """Of the training target: a row with no answer is scored against it."""
    training: Sample
    testing: Sample | None = None
    support: tuple[float, float] = (-np.inf, np.inf)
    """The range that the target can take."""
    residuals: Residuals | None = None
    """Held out by cross-validation, where it ran."""
    group: int | None = None
    group_residuals: Residuals | None = None
    """Of rows that were held out with their whole group."""
    time: int | None = None
    weighs_precision: bool = True
    """Whether a band takes a row's noise to fall with its weight. Format 1's bands did not."""
    held_out: HeldOutRows | None = None
    evidence: Evidence | None = None
    outlying: Array | None = None
    """Filled training rows that lie far from all those of the sample."""
    others: tuple["Model", ...] | None = None
    """For a list of targets, the models of all but the first. They take the same encoded rows."""

    @cached_property
    def targets(self) -> dict[str, "Model"]:
        """For a list of targets, a model of each alone."""
        if self.others is None:
            return {}
        return {each.target.name: each for each in (replace(self, others=None), *self.others)}

    def region(self, columns: list[int] | None = None) -> Region:
        """Where the training rows lie, in some columns. By default in all but the group's, whose rows may be few."""
        levels = self.encoder.levels
        columns = columns or [at for at in range(len(self.features)) if at != self.group]
        gaps = [at for at, own in enumerate(self.encoder.indicated, len(self.features)) if own in columns]
        region = Region.of(self.encoder.filled(self.training.x), levels, columns + gaps)
        return region if self.outlying is None else region.including(self.outlying)

    @cached_property
    def _region(self) -> Region:
        return self.region()

    @property
    def inputs(self) -> tuple[Feature, ...]:
        return self.encoder.inputs

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.encoder.features

    @property
    def target(self) -> Target:
        return self.encoder.target

    def seconds(self, rows: int) -> float:
        """Roughly how long a plain prediction takes on one thread."""
        return sum(each.predictor.seconds(rows) for each in (self, *(self.others or ())))

    def interval_seconds(self) -> float:
        """Roughly how long the first interval takes."""
        return sum(each.predictor.spread_seconds() for each in (self, *(self.others or ())))

    def encode(self, table: TableLike, role: str = "data") -> Array:
        """A column for each of the `inputs`, but none for an exposure that the table lacks."""
        x = self.encoder.encode(table, role)
        if self.encoder.exposure is None or not matching_names(table, self.encoder.exposure.name):
            return x
        exposures = self.encoder.exposures(table, role)
        return np.column_stack([x, exposures]) if len(self.inputs) > len(self.features) else x

    def predict(
        self, table: TableLike, interval: Interval | None = None, slopes: bool = False, quantiles: Sequence[float] = ()
    ) -> Prediction:
        return self.predict_matrix(self.encode(table), interval, slopes, quantiles)

    def predict_matrix(
        self, x: Array, interval: Interval | None = None, slopes: bool = False, quantiles: Sequence[float] = ()
    ) -> Prediction:
        """Predict encoded rows, with a column for each of the `inputs`, in order. NaN is a missing input."""
        if self.targets:
            each_target = {
                name: own.predict_matrix(x, interval, slopes, quantiles) for name, own in self.targets.items()
            }
            return replace(each_target[self.target.name], targets=each_target)
        x, exposures, flagged = self._checked(x)
        flagged["far_from_data"] = self._far_from_data(x, flagged)
        predicted, labels, probabilities = self._predicted(x, flagged.get("missing_input")), None, None
        if classes := self.target.classes:
            each = predicted if predicted.ndim > 1 else np.array([1 - predicted, predicted])
            predicted, likeliest = each.max(axis=0) if predicted.ndim > 1 else predicted, each.argmax(axis=0)
            labels = np.array([*classes, None], dtype=object)[np.where(np.isnan(predicted), -1, likeliest)]
            probabilities = dict(zip(classes, each, strict=True))
        answered = np.isfinite(predicted)
        if not answered.all():
            flagged[self.predictor.no_answer] = ~answered & ~flagged.get("missing_input", answered)
            predicted[~answered] = np.nan
        lower = upper = by_probability = None
        if interval is not None or quantiles:
            bounds = np.full((2 * (interval is not None) + len(quantiles), len(x)), np.nan)
            with serial_blas:  # numpy's and scipy's threads would spin against each other.
                bounds[:, answered] = self._bounds(
                    x[answered],
                    predicted[answered],
                    interval,
                    quantiles,
                    None if exposures is None else exposures[answered],
                )
            bounds[:, ~np.isfinite(bounds).all(axis=0)] = np.nan
            flagged["no_interval"] = answered & np.isnan(bounds[0])
            lower, upper = bounds[-2:] if interval else (None, None)
            by_probability = dict(zip(map(str, quantiles), bounds, strict=False)) or None
        own, least, most = None, None, None
        if slopes:
            found = self._slopes(x, answered, interval)
            flagged["no_slope"] = answered & np.isnan(found[0]).any(axis=0)
            if interval:
                flagged["no_interval"] |= (np.isnan(found[1]) & ~np.isnan(found[0])).any(axis=0)
            own, least, most, *_ = *(self._named(each, predicted, exposures) for each in found), None, None
        return Prediction(
            predicted if exposures is None else predicted * exposures,
            {name: np.flatnonzero(rows) for name, rows in flagged.items() if rows.any()},
            *(lower, upper, own, by_probability, labels, probabilities),
            lower_slopes=least,
            upper_slopes=most,
        )

    def _checked(self, x: Array) -> tuple[Array, Array | None, dict[str, Mask]]:
        """The filled rows, their exposures and their flags."""
        exposure, count = self.encoder.exposure, len(self.features)
        filled, flagged = self.encoder.checked(x[:, :count] if exposure and x.shape[1:] == (len(self.inputs),) else x)
        if exposure is None:
            return filled, None, flagged
        if x.shape[1] < len(self.inputs):
            return filled, np.ones(len(x)), flagged | {"unit_exposure": np.ones(len(x), dtype=np.bool_)}
        column = x[:, [each.name for each in self.inputs].index(exposure.name)]
        exposures = checked_exposures(exposure.name, exposure.uncoded(numbers(exposure.name, column)))
        absent = np.isnan(exposures) | flagged.get("missing_input", False)
        return (
            filled,
            exposures,
            flagged | {"missing_input": absent, "filled_input": ~absent & flagged.get("filled_input", False)},
        )

    def _far_from_data(self, x: Array, flagged: dict[str, Mask]) -> Mask:
        """Of the rows that have every feature, within its range or among its labels."""
        if not flagged:
            return self._region.far(x)
        far: Mask = ~(x[:, self._region.categorical] == UNSEEN).any(axis=1)
        for flag in flagged.keys() & {"extrapolated", "missing_input", "filled_input"}:
            far &= ~flagged[flag]
        far[far] = self._region.far(x[far])
        return far

    def _named(self, slopes: Array, rates: Array, exposures: Array | None) -> dict[str, Array]:
        """With exposures, the mean's slopes from the rate's. An exposure that is a feature moves it in both ways."""
        named = {self.features[at].name: row for at, row in zip(self._numeric, slopes, strict=True)}
        if exposures is None or (own := self.encoder.exposure) is None:
            return named
        return {name: slope * exposures + (rates if name == own.name else 0) for name, slope in named.items()}

    def score(self, table: TableLike, role: str = "data") -> Metrics:
        """Rows that cannot be scored are dropped and counted."""
        if self.targets:
            each = {name: own.score(table, role) for name, own in self.targets.items()}
            return replace(each[self.target.name], targets=each)
        x, y, usable = self.encoder.labelled(table, role)
        x = self.encoder.filled(x)
        predicted = self._predicted(x, np.isnan(x.sum(axis=1)))
        unanswered, guess = ~np.isfinite(np.atleast_2d(predicted)[0]), self.mean
        if predicted.ndim > 1:
            guess = np.bincount(self.training.y.astype(np.intp), minlength=len(predicted))[:, None] / len(
                self.training.y
            )  # type: ignore[assignment]
        predicted = np.where(unanswered, guess, predicted)
        if self.encoder.exposure:
            y, predicted = np.array([y, predicted]) * self.encoder.exposures(table, role)[usable]
        errors = errors_of(y, predicted.T, None, self.target.classes is not None)
        return Metrics(**vars(errors), rows=RowCounts(len(y), len(usable) - len(y)), unanswered=int(unanswered.sum()))

    def _predicted(self, x: Array, incomplete: Mask | None) -> Array:
        if len(x) and (incomplete is None or not incomplete.any()):
            return self.predictor.predict(x)
        classes = len(self.target.classes or ())
        predicted = np.full((classes, len(x)) if classes > 2 else len(x), np.nan)
        if incomplete is not None and not incomplete.all():
            predicted[..., ~incomplete] = self.predictor.predict(x[~incomplete])
        return predicted

    def _of_likeliest(self, x: Array, values: Array, dimensions: int) -> Array:
        """Where the values have a first axis over three or more classes."""
        return (
            values if values.ndim == dimensions else values[self.predictor.predict(x).argmax(axis=0), np.arange(len(x))]
        )

    def _bounds(
        self, x: Array, predicted: Array, interval: Interval | None, quantiles: Sequence[float], exposures: Array | None
    ) -> Array:
        """A row for each quantile, and then the interval's ends, which always hold the prediction.

        With exposures, `predicted` holds rates, and the bounds are in the target's units.
        """
        check_quantiles(quantiles)
        tail, new = (1 - interval.level) / 2 if interval else 0, interval is not None and interval.kind == "prediction"
        if self.target.classes and (quantiles or new):
            raise InputError("A classifier has no quantiles or prediction intervals: ask for a confidence interval.")
        spreader, ends = self._spreader, []
        if not len(x):
            return np.empty((2 * (interval is not None) + len(quantiles), 0))
        centre, error, df, family = spreader(x)
        centre, error = self._of_likeliest(x, centre, 1), self._of_likeliest(x, error, 1)
        if probabilities := [*quantiles, *[tail, 1 - tail] * new]:
            asked = x, predicted, np.array(probabilities), error * family.mean_slope(centre) ** 2
            ends += list(
                self._rate_quantiles(*asked, exposures)
                if exposures is not None and self.encoder.counts
                else self._quantiles(*asked)
            )
        if interval and not new:
            ends += list(family.mean(centre + np.array([[-1.0], [1.0]]) * reach(error, df, interval.level)))
        # A named model may itself leave the range that the target was seen in.
        inside = (self.support[0] <= predicted) & (predicted <= self.support[1])
        bounds = np.where(inside, np.clip(ends, *self.support), ends)
        if interval:
            bounds[-2:] = np.minimum(bounds[-2], predicted), np.maximum(bounds[-1], predicted)
        return bounds if exposures is None else bounds * exposures

    def _rate_quantiles(self, x: Array, rates: Array, probabilities: Array, error: Array, exposures: Array) -> Array:
        """The residuals are Pearson's: those of counts, over the roots of their means."""
        exposures = np.where(exposures > 0, exposures, 1)
        means = np.maximum(rates * exposures, SMALLEST)
        offsets = self._quantiles(x, means, probabilities, error * exposures**2 / means) - means
        return np.asarray(rates + offsets * np.sqrt(means) / exposures)

    def _quantiles(self, x: Array, predicted: Array, probabilities: Array, error: Array) -> Array:
        if self._distribution is None:
            return np.full((len(probabilities), len(x)), np.nan)
        distribution, usual = self._distribution
        excess = np.maximum(error - usual * distribution.scales(x, predicted) ** 2, 0)
        found = distribution.at(x, predicted, probabilities, excess, np.inf if self.time is None else _FORECAST_DF)
        if self.group_residuals and (new := x[:, self.group] == UNSEEN).any():
            beyond = np.zeros(np.count_nonzero(new)) if self.time is None else excess[new]
            found[:, new] = self._group_distribution.at(x[new], predicted[new], probabilities, beyond)
        return found

    @cached_property
    def _spreader(self) -> Spreader:
        return self.predictor.spreader(self.weighs_precision)

    @cached_property
    def _distribution(self) -> tuple[Quantiles, float] | None:
        """With the curve's usual error, in squared scales. Held-out residuals hold that much of it already."""
        residuals = self.residuals or self._training_residuals()
        if len(residuals.values) < FEWEST_RESIDUALS:
            return None
        distribution, some = (
            Quantiles(self._at_fitted(residuals), self.encoder.levels),
            slice(None, None, len(residuals.values) // 100 + 1),
        )
        if self.residuals is None:
            return distribution, 0.0
        centre, error, _, family = self._spreader(residuals.x[some])
        scales = distribution.scales(residuals.x[some], residuals.predicted[some])
        slopes = np.sqrt(residuals.predicted[some]) if self.encoder.counts else family.mean_slope(centre)
        return distribution, float(np.quantile(np.nan_to_num(error * slopes**2 / scales**2), 0.9))

    @cached_property
    def _group_distribution(self) -> Quantiles:
        assert self.group_residuals is not None
        x = self.group_residuals.x.copy()
        x[:, self.group] = UNSEEN
        return Quantiles(self._at_fitted(replace(self.group_residuals, x=x)), self.encoder.levels)

    def _at_fitted(self, residuals: Residuals) -> Residuals:
        """Among like rows a held-out prediction falls as the row's own target rises, and so gives its residual away.

        The fitted value does not, unless the fit nearly passes through the rows.
        """
        if self.encoder.counts:
            return residuals
        fitted = np.nan_to_num(self.predictor.predict(residuals.x), nan=self.mean)
        leverage = np.abs(fitted - residuals.predicted).sum() / (np.abs(residuals.values).sum() or 1)
        return replace(residuals, predicted=fitted) if leverage < _HIGH_LEVERAGE else residuals

    def _training_residuals(self) -> Residuals:
        """Scaled up for their leverages, where the predictor knows them."""
        if not isinstance(self.predictor, Banded):
            predicted = self.predictor.predict(x := self.encoder.filled(self.training.x))
            return Residuals(x, predicted, self.training.y - predicted, len(x))
        rows, shares = self.predictor.residuals()
        rows = rows.take(np.isfinite(rows.y))
        return Residuals(rows.x, self._predicted(rows.x, None), rows.y, max(float(shares.sum()), len(rows) / 4))

    @cached_property
    def _numeric(self) -> list[int]:
        return [position for position, feature in enumerate(self.features) if feature.type != "category"]

    @cached_property
    def _secant_steps(self) -> Array:
        some = sample(len(self.training.y), _STEP_ROWS)
        x = self.encoder.filled(self.training.x[some])
        return secant_steps(self.predictor, Rows(x, self.training.y[some], None, self.encoder.levels))

    def _slopes(self, x: Array, answered: Mask, interval: Interval | None) -> Array:
        """Shape (1, numeric features, rows); or 3, for their lower and upper bounds as well."""
        found = np.full((3 if interval else 1, len(self._numeric), len(x)), np.nan)
        if len(x := x[answered]):
            slopes = self.predictor.slopes(x)
            likeliest = (self.predictor.predict(x).argmax(axis=0), np.arange(len(x))) if slopes.ndim > 2 else ()
            found[0][:, answered] = slopes[likeliest].T[self._numeric]
            for at, column in enumerate(self._numeric if interval else ()):
                assert interval is not None
                asked = x, slopes[..., column], column, self._secant_steps[column], interval.level
                with serial_blas, np.errstate(over="ignore", invalid="ignore"):
                    found[1:, at, answered] = slope_bounds(self.predictor, self._spreader, *asked)[:, *likeliest]
        found[~np.isfinite(found)] = np.nan
        found[1:, np.isnan(found).any(axis=0)] = np.nan
        return found
