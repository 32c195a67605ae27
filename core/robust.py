"""Fitting a prepared request, without the rows that are wild where its family asks for that."""

import numpy as np

from kernelwright.core.arrays import Mask
from kernelwright.core.data.pilot import Pilot
from kernelwright.core.data.wild import contaminated, wild_rows
from kernelwright.core.default import default_estimator
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome
from kernelwright.core.estimators import fit_estimator
from kernelwright.core.families import Gaussian
from kernelwright.core.preparation import Prepared
from kernelwright.core.selection.held_out import Scored

_ROBUST_FITS = 4
"""The set of wild rows has usually settled after two."""


def _once(prepared: Prepared) -> Outcome:
    best = fit_estimator(prepared.task, prepared.spec.estimator or default_estimator(prepared.task))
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
    wild = wild_rows(residuals, rows.y - residuals)
    for _ in range(_ROBUST_FITS):
        best, left_out = _once(prepared := prepared.without(wild)), wild
        predicted = np.nan_to_num(best.predictor.predict(rows.x), nan=rows.mean)
        if best.candidates and prepared.points is None and prepared.scheme == "loo":  # A row must not vouch for itself.
            scored = Scored.of(prepared, best, 0, None)
            predicted[prepared.kept[scored.places]] = scored.predicted
        if ((wild := wild_rows(rows.y - predicted, predicted)) == left_out).all():
            break
    return prepared, best, left_out if family == "robust" or left_out.any() else None
