"""Fitting a prepared request, without the rows that are wild where its family asks for that."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.pilot import Pilot
from kernelwright.core.data.replicates import spaced_by_powers
from kernelwright.core.data.wild import contaminated, wild_rows
from kernelwright.core.default import default_estimator
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome
from kernelwright.core.estimators import fit_estimator
from kernelwright.core.families import Gaussian
from kernelwright.core.preparation import Prepared
from kernelwright.core.selection.held_out import Scored
from kernelwright.core.spec import Average

_STRUCTURE = 0.3
"""Where this share of the suspects is foreseen, the others are taken to be of their kind."""
_ROBUST_FITS = 4
"""The set of wild rows has usually settled after two."""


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


def fitted(prepared: Prepared) -> tuple[Prepared, Outcome, Mask | None]:
    """The robust family fits without the wild rows, and judges every row anew by that fit, until they are the same."""
    rows, family = prepared.training.rows, prepared.spec.family_name
    if family not in ("auto", "robust") or prepared.task.family != Gaussian():
        return prepared, _once(prepared), None
    residuals = Pilot.of(rows).residuals
    if family == "auto" and not contaminated(rows.y, residuals):
        return prepared, _once(prepared), None
    wild, missed = wild_rows(residuals, rows.y - residuals), np.full(len(rows), np.inf)
    if family == "auto":  # Rows that a fit on all the others foresees are structure which the pilot lacks.
        missed = np.abs(rows.y - _predicted(prepared, whole := _once(prepared), prepared.points))
        if np.mean(2 * missed[wild] < np.abs(residuals[wild])) >= _STRUCTURE:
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
