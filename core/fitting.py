"""The core's front door: `fit(table, spec)`."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.data.serial import serial_correlation
from kernelwright.core.data.table import TableLike
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome
from kernelwright.core.estimators import fit_estimator
from kernelwright.core.model import Model, Sample
from kernelwright.core.preparation import Prepared, prepare
from kernelwright.core.report import CvReport, FitReport, Notice
from kernelwright.core.runtime import serial_blas, step
from kernelwright.core.selection.bounds import optima_at_bounds
from kernelwright.core.selection.compare import compare
from kernelwright.core.selection.metrics import finite
from kernelwright.core.selection.results import cv_report
from kernelwright.core.spec import FitSpec

PICTURED_ROWS = 2_000
"""More dots would only hide one another."""


@dataclass(frozen=True)
class Fit:
    model: Model
    report: FitReport
    cv: CvReport | None


def check(data: TableLike, spec: FitSpec, *, test: TableLike | None = None, holdout: TableLike | None = None) -> None:
    """Raise the `InputError` that `fit` would, where that can be known without fitting."""
    prepare(data, spec, test, holdout)


def fit(data: TableLike, spec: FitSpec, *, test: TableLike | None = None, holdout: TableLike | None = None) -> Fit:
    """Tune and fit a model, and measure it on `test`. `holdout` is the table of the scheme of that name."""
    with serial_blas:
        prepared = prepare(data, spec, test, holdout)
        task, training, classes = prepared.task, prepared.training, prepared.training.target.classes
        with step(0.02, 0.95):
            best, rivals = (fit_estimator(task, spec.estimator), []) if spec.estimator else compare(task, bool(classes))
        if best.candidates and not np.isfinite(best.candidates.error):
            raise InputError("No candidate had a finite cross-validation error: try other settings, or rescale.")
        model = Model(
            features=training.features,
            target=training.target,
            estimator=replace(best.settings, positive=classes[1] if classes else None),
            predictor=best.predictor,
            mean=task.rows.mean,
            training=_pictured(training.rows),
            testing=_pictured(prepared.test[0]) if prepared.test else None,
        )
        cv = cv_report(best, rivals, task, prepared.scheme) if prepared.scheme else None
        notices = prepared.notices + best.notices + _notices(prepared, spec, best)
        with step(0.95, 1):
            metrics = model.score_rows(*prepared.test) if prepared.test else None
    report = FitReport(
        target=training.target.name,
        features=task.features,
        estimator=model.estimator,
        rows=training.counts,
        solver=best.solver,
        effective_df=finite(best.effective_df),
        cv=cv.summary if cv else None,
        test=metrics,
        loss_by_step=best.loss_by_step,
        notices=notices,
    )
    return Fit(model, report, cv)


def _pictured(rows: Rows | Sample) -> Sample:
    kept = sample(len(rows.y), PICTURED_ROWS)
    return Sample(rows.x[kept], rows.y[kept]) if len(kept) < len(rows.y) else Sample(rows.x, rows.y)


def _notices(prepared: Prepared, spec: FitSpec, best: Outcome) -> list[Notice]:
    task, features = prepared.task, prepared.training.features
    notices = []
    if spec.estimator and best.candidates and not any(each.code == "class_not_validated" for each in best.notices):
        notices += optima_at_bounds(spec.estimator, best.candidates, best.searched, task.features)
    if task.folds and task.folds.scheme in ("loo", "kfold") and prepared.training.target.classes is None:
        notices += serial_correlation(task.rows, features, best.predictor)
    return notices
