"""How good a model is for each way that it may be used: on new rows, on new groups, and in the future."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.estimator import Outcome
from kernelwright.core.estimators import estimator_of, fit_estimator
from kernelwright.core.inference.quantiles import Residuals
from kernelwright.core.preparation import Prepared
from kernelwright.core.report import HeldOut, HeldOutErrors
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.metrics import baseline_log_loss, errors_of
from kernelwright.core.selection.schemes import default_folds, make_folds
from kernelwright.core.spec import CrossValidation
from kernelwright.core.terms.fit import EXACT_ROWS

_KEPT_RESIDUALS = 5_000
"""Enough for the quantiles of a 99% interval."""
_FORECASTS = 3
"""Each is of a tenth of the span, and starts where the one before it ends."""
_CHECKED_BY_ALL = 1_000
"""On more rows, an average's other errors are those of its heaviest member, which are a little higher."""


@dataclass(frozen=True)
class Scored:
    """Rows with their held-out predictions."""

    rows: Rows
    predicted: Array
    places: Index
    """Among the rows that count; past their end for those of a holdout table."""
    inflation: float
    """Of a squared error, for the settings that were chosen on these rows."""
    df: float

    @staticmethod
    def of(prepared: Prepared, outcome: Outcome, tuned_df: float, points: Index | None) -> "Scored":
        """The inflation is Akaike's, (n + k) / (n − k), up to threefold."""
        assert outcome.candidates is not None
        assert outcome.candidates.held_out is not None
        assert outcome.folds is not None
        folds, predicted = outcome.folds, outcome.candidates.held_out
        repeats, own = np.nonzero(~np.isnan(predicted.reshape(*predicted.shape[:2], -1)[..., 0]))
        count, places, values, rows = (
            len(own) / folds.repeats,
            folds.positions(own),
            predicted[repeats, own],
            folds.rows,
        )
        if points is not None:
            by_point = np.full(points.max() + 1, np.nan)
            by_point[places] = values
            own = places = np.flatnonzero(~np.isnan(by_point[points]))
            values, rows = by_point[points[places]], prepared.rows
        chosen = min(tuned_df, count / 2)
        rows = rows if len(own) == len(rows) and folds.repeats == 1 else rows.take(own)
        return Scored(rows, values, places, (count + chosen) / (count - chosen), max(count - chosen - 1, 1))

    def errors(self, classifies: bool, column: str | None = None, horizon: float | None = None) -> HeldOutErrors:
        y, weights = self.rows.y, self.rows.weights
        if not classifies:
            errors = errors_of(y, y + (self.predicted - y) * self.inflation**0.5, weights, classifies)
            return HeldOutErrors(**vars(errors), column=column, horizon=horizon)
        errors = errors_of(y, self.predicted, weights, classifies)
        errors = replace(errors, log_loss=(errors.log_loss or 0) + np.log(self.inflation) / 2)
        return HeldOutErrors(
            **vars(errors), baseline_log_loss=baseline_log_loss(y, weights), column=column, horizon=horizon
        )

    def residuals(self, df: float | None = None) -> Residuals:
        some = sample(len(self.rows), _KEPT_RESIDUALS)
        values = (self.rows.y[some] - self.predicted[some]) * self.inflation**0.5
        return Residuals(self.rows.x[some], self.predicted[some], values, df or self.df)


@dataclass(frozen=True)
class Checked:
    report: HeldOut
    validated: Scored
    """By the fit's own cross-validation."""
    groups: Residuals | None


def checked(prepared: Prepared, best: Outcome) -> Checked:
    """The fit's own scheme gives one of the errors. The others come from refits with the settings as chosen."""
    task, spec, classifies = prepared.task, prepared.spec, prepared.training.encoder.target.classes is not None
    assert task.folds is not None
    validated, scheme = Scored.of(prepared, best, best.tuned_df, prepared.points), task.folds.scheme
    column = spec.cv.column if spec.cv else None

    def under(folds: Folds) -> Scored:
        settings = best.settings
        if settings.members and len(task.rows) > _CHECKED_BY_ALL:
            settings = replace(settings, members=settings.members[:1])
        if folds.ordered and settings.members:  # What leaves hold has faded long before the horizon.
            settings = replace(settings, members=[replace(each, leaves=None) for each in settings.members])
        estimator, points = estimator_of(settings), prepared.points
        if len(task.rows) > EXACT_ROWS and not folds.single:  # One refit is enough on so many rows.
            last = folds.labels[0] == folds.count - 1
            folds = make_folds(
                "holdout",
                CrossValidation(),
                task.rows.take(~last),
                keys=None,
                holdout=task.rows.take(last),
                stratify=False,
            )
            folds = replace(folds, sources=np.concatenate([np.flatnonzero(~last), np.flatnonzero(last)]))
            own = replace(task, rows=task.rows.take(~last), folds=replace(folds, sources=None))
        else:
            own = replace(task, folds=folds)
        outcome = fit_estimator(replace(own, bandwidths=[np.array(settings.bandwidth or [])]), estimator)
        assert outcome.folds is not None
        places = folds.positions(outcome.folds.positions(np.arange(len(outcome.folds.rows))))
        return Scored.of(
            prepared, replace(outcome, folds=replace(outcome.folds, sources=places)), best.tuned_df, points
        )

    by_scheme = scheme == "forward" or (scheme == "group" and column is not None)
    rows = under(default_folds(task.rows, CrossValidation(), task.family, None)) if by_scheme else validated
    groups, future, group_residuals = None, None, None
    if scheme == "group" and column:
        groups = validated.errors(classifies, column)
        validated = replace(validated, df=min(validated.df, len(np.unique(prepared.training.keys)) - 1))  # type: ignore[arg-type]
    elif task.group is not None and (count := len(np.unique(keys := task.rows.x[:, task.group]))) > 1:
        cv = CrossValidation(folds=min(count, 20 if len(task.rows) <= _CHECKED_BY_ALL and not classifies else 5))
        scored = under(make_folds("group", cv, task.rows, keys=keys, holdout=None, stratify=False))
        groups = scored.errors(classifies, task.features[task.group])
        group_residuals = (
            None if classifies else scored.residuals(max(len(np.unique(scored.rows.x[:, task.group])) - 1, 1))
        )
    if scheme == "forward":
        keys = (
            np.arange(len(prepared.training.rows), dtype=np.float64)
            if prepared.training.keys is None
            else prepared.training.keys
        )
        future = validated.errors(classifies, column, _horizon(task.folds, keys[prepared.kept]))
    elif task.time is not None and len(moments := np.unique(times := task.rows.x[:, task.time])) >= 10:
        labels = (_FORECASTS - 1 - (len(moments) - 1 - moments.searchsorted(times)) // (len(moments) // 10)).clip(
            min=-1
        )
        folds = Folds("forward", task.rows, labels[None], _FORECASTS)
        future = under(folds).errors(classifies, task.features[task.time], _horizon(folds, times))
    return Checked(HeldOut(rows.errors(classifies), groups, future), validated, group_residuals)


def _horizon(folds: Folds, times: Array) -> float:
    """How far a fold reaches past its training rows, on average."""
    return float((times.max() - times[folds.labels[0] < 0].max()) / folds.count)
