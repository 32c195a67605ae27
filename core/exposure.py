"""An exposure e multiplies the mean. The fit is of the rate y / e, and this module takes its errors back to y's units.

Poisson's deviance of y about e·μ is e times that of y / e about μ, so e joins the weights. Gamma's is unchanged.
"""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import matching_names, read_columns
from kernelwright.core.data.rows import sample
from kernelwright.core.data.table import TableLike
from kernelwright.core.data.training import read_weights
from kernelwright.core.estimator import Outcome
from kernelwright.core.inference.quantiles import Residuals
from kernelwright.core.preparation import Prepared
from kernelwright.core.report import HeldOut, HeldOutErrors
from kernelwright.core.selection.held_out import Checked
from kernelwright.core.spec import SMALLEST

_KEPT_RESIDUALS = 5_000
"""Enough for the quantiles of a 99% interval."""


def _holdout_exposures(prepared: Prepared, table: TableLike) -> Array:
    """Of the rows that `prepare` kept."""
    encoder, weights = prepared.training.encoder, prepared.spec.weights
    x, _, usable = encoder.labelled(table, "cv.data")
    known = ~np.isnan(encoder.filled(x).sum(axis=1))
    if weights is not None and matching_names(table, weights):
        known &= ~np.isnan(read_weights(weights, read_columns(table, [weights], "cv.data")[0])[usable])
    return np.asarray(encoder.exposures(table, "cv.data")[usable][known])


def with_exposed_holdout(prepared: Prepared, table: TableLike | None) -> Prepared:
    """With the holdout's rows weighted as the training rows are."""
    if table is None or prepared.holdout is None or not prepared.training.encoder.counts:
        return prepared
    weighted = replace(prepared.holdout, weights=prepared.holdout.w * _holdout_exposures(prepared, table))
    return replace(prepared, holdout=weighted).without(np.zeros(len(prepared.training.rows), dtype=np.bool_))


def in_target_units(prepared: Prepared, checks: Checked, holdout: TableLike | None) -> Checked:
    """The scheme's own errors are exact. Those of other uses change by the same factors."""
    if prepared.training.exposures is None:
        return checks
    rates, exposures, counts = (
        checks.validated,
        prepared.training.exposures[prepared.kept],
        prepared.training.encoder.counts,
    )
    if holdout is not None and prepared.holdout is not None:
        exposures = np.append(exposures, _holdout_exposures(prepared, holdout)[prepared.holdout.w > 0])
    exposures = exposures[rates.places]
    rows = replace(
        rates.rows, y=rates.rows.y * exposures, weights=rates.rows.w / exposures if counts else rates.rows.weights
    )
    totals = replace(rates, rows=rows, predicted=rates.predicted * exposures)
    before, after = rates.errors(False), totals.errors(False)

    def converted(errors: HeldOutErrors) -> HeldOutErrors:
        mse, rmse, mae = (
            _scaled(*(getattr(each, name) for each in (errors, before, after))) for name in ("mse", "rmse", "mae")
        )
        unexplained = _scaled(*(None if each.r2 is None else 1 - each.r2 for each in (errors, before, after)))
        return replace(errors, mse=mse, rmse=rmse, mae=mae, r2=None if unexplained is None else 1 - unexplained)

    uses = checks.report
    report = HeldOut(
        converted(uses.rows), uses.groups and converted(uses.groups), uses.future and converted(uses.future)
    )
    return replace(checks, report=report, validated=totals, groups=None if counts else checks.groups)


def _scaled(value: float | None, before: float | None, after: float | None) -> float | None:
    return value * after / before if value is not None and after is not None and before else after


def kept_residuals(
    prepared: Prepared, best: Outcome, as_fitted: Checked | None, totals: Checked | None
) -> Residuals | None:
    """For quantiles. Those of counts are Pearson's, whose spread is the same at any exposure."""
    if not prepared.training.encoder.counts:
        return as_fitted.validated.residuals() if as_fitted else None
    residuals = totals.validated.residuals() if totals else _training_counts(prepared, best)
    return replace(residuals, values=residuals.values / np.sqrt(np.maximum(residuals.predicted, SMALLEST)))


def _training_counts(prepared: Prepared, best: Outcome) -> Residuals:
    """For counts that were not cross-validated: the fit's own residuals, raised for its degrees of freedom if known."""
    assert prepared.training.exposures is not None
    count, some = len(prepared.rows), sample(len(prepared.rows), _KEPT_RESIDUALS)
    rows, exposures = prepared.rows.take(some), prepared.training.exposures[prepared.kept][some]
    rates, left = best.predictor.predict(rows.x), max(count - (best.effective_df or 1), count / 4)
    return Residuals(rows.x, rates * exposures, (rows.y - rates) * exposures * (count / left) ** 0.5, left)
