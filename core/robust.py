"""Fitting a prepared request in the family that suits it: Gaussian, Poisson, or without the rows that are wild."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.pilot import Pilot
from kernelwright.core.data.replicates import spaced_by_powers
from kernelwright.core.data.wild import STRUCTURE, contaminated, wild_rows
from kernelwright.core.default import default_estimator
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome
from kernelwright.core.estimators import fit_estimator
from kernelwright.core.families import Gaussian
from kernelwright.core.preparation import Prepared
from kernelwright.core.runtime import step
from kernelwright.core.selection.held_out import Scored
from kernelwright.core.spec import Average
from kernelwright.core.terms.fit import EXACT_ROWS

_ROBUST_FITS = 4
"""The set of wild rows has usually settled after two."""
_MANY_ZEROS = 0.15
"""With fewer the mean is well above zero, and Poisson's noise is nearly Gaussian."""
_TIE = 1.05
"""Poisson's error is of five folds and the Gaussian's of single rows, which alone is worth a few percent."""


def _may_rank(prepared: Prepared) -> bool:
    """A request that leaves both the bandwidth and the scheme open leaves the scale of a design's levels open too."""
    spec, named = prepared.spec, prepared.spec.estimator
    left_open = (
        not spec.cv and named and not isinstance(named, Average) and named.finds_structure and named.warp is None
    )
    return bool(left_open) and len(prepared.task.features) <= 2 and spaced_by_powers(prepared.rows)


def _once(prepared: Prepared) -> Outcome:
    task, named = prepared.task, prepared.spec.estimator
    estimator = replace(named or default_estimator(task), monotone=prepared.spec.directions)
    best = fit_estimator(task, estimator)
    if named and best.candidates and _may_rank(prepared):
        ranked = fit_estimator(task, replace(estimator, warp=1.0))  # type: ignore[arg-type]
        # With too few levels to hold one out the two tie, and only ranks are sound between the levels.
        best = ranked if ranked.candidates and ranked.candidates.error < 1.05 * best.candidates.error else best
    if best.candidates and not np.isfinite(best.candidates.error):
        raise InputError("No candidate had a finite cross-validation error: try other settings, or rescale.")
    return best


def _may_be_poisson(prepared: Prepared) -> bool:
    """Small counts, for the default. In time or on many rows, least squares has terms and leaves that gain more."""
    y, task = prepared.rows.y, prepared.task
    if prepared.spec.estimator or task.time is not None or len(y) > EXACT_ROWS or y.min() < 0 or (y % 1).any():
        return False
    zeros, ones, twos = (np.mean(y == count) for count in range(3))
    return bool(zeros > _MANY_ZEROS and ones and twos and np.mean((y - y.mean()) ** 3) > y.std() ** 3 / 2)


def _poisson_unless_worse(gaussian: Prepared) -> tuple[Prepared, Outcome]:
    """Squared errors hardly see small means, which Poisson gets right. So it wins a tie."""
    poisson = replace(gaussian, spec=replace(gaussian.spec, family="poisson"))
    fits, errors = [], []
    for at, each in enumerate([poisson.without(np.zeros(len(gaussian.training.rows), dtype=np.bool_)), gaussian]):
        with step(at / 2, (at + 1) / 2):
            fits.append((each, best := _once(each)))
        errors.append(Scored.of(each, best, 0, each.points).errors(classifies=False).mse or 0)
    return fits[errors[0] > _TIE * errors[1]]


def fitted(prepared: Prepared) -> tuple[Prepared, Outcome, Mask | None]:
    """The robust family fits without the wild rows, and judges every row anew by that fit, until they are the same."""
    rows, family = prepared.training.rows, prepared.spec.family_name
    if family not in ("auto", "robust") or prepared.task.family != Gaussian():
        return prepared, _once(prepared), None
    if family == "auto" and _may_be_poisson(prepared):
        return *_poisson_unless_worse(prepared), None
    residuals = Pilot.of(rows).residuals
    if family == "auto" and not contaminated(rows.y, residuals):
        return prepared, _once(prepared), None
    wild, missed = wild_rows(residuals, rows.y - residuals), np.full(len(rows), np.inf)
    if family == "auto":  # Rows that a fit on all the others foresees are structure which the pilot lacks.
        missed = np.abs(rows.y - _predicted(prepared, whole := _once(prepared), prepared.points))
        if np.mean(2 * missed[wild] < np.abs(residuals[wild])) >= STRUCTURE:
            return prepared, whole, None
    for _ in range(_ROBUST_FITS):
        best, left_out = _once(prepared := prepared.without(wild)), wild
        residuals = rows.y - (predicted := _predicted(prepared, best, None))
        if ((wild := wild_rows(residuals, predicted) & (2 * missed >= np.abs(residuals))) == left_out).all():
            break
    return prepared, best, left_out if family == "robust" or left_out.any() else None


def _predicted(prepared: Prepared, best: Outcome, points: Index | None) -> Array:
    """For every training row. It is held out where that can be had, alone or with its `points`."""
    rows = prepared.training.rows
    predicted = np.nan_to_num(best.predictor.predict(rows.x), nan=rows.mean)
    if best.candidates and (points is not None or (prepared.points is None and prepared.scheme == "loo")):
        scored = Scored.of(prepared, best, 0, points)
        predicted[prepared.kept[scored.places]] = scored.predicted
    return predicted
