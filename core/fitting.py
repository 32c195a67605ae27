"""The core's front door: `fit(table, spec)`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import sample
from kernelwright.core.data.table import TableLike
from kernelwright.core.estimator import Outcome
from kernelwright.core.exposure import in_target_units, kept_residuals
from kernelwright.core.model import Model, Sample
from kernelwright.core.preparation import Prepared
from kernelwright.core.recording import evidence, held_out_rows
from kernelwright.core.report import CvReport, FitReport, Notice
from kernelwright.core.runtime import serial_blas, step
from kernelwright.core.selection.bounds import optima_at_bounds
from kernelwright.core.selection.held_out import checked
from kernelwright.core.selection.metrics import finite
from kernelwright.core.selection.results import bandwidths_by_name, cv_report, reported
from kernelwright.core.spec import Average, FitSpec
from kernelwright.core.targets import Fitted, fit_each, prepare_each

RowNumber = Callable[[int], int]

PICTURED_ROWS = 2_000
"""More dots would only hide one another."""
LISTED_ROWS = 1_000
"""More would swell a reply."""


@dataclass(frozen=True)
class Fit:
    model: Model
    report: FitReport
    cv: CvReport | None


def check(data: TableLike, spec: FitSpec, *, test: TableLike | None = None, holdout: TableLike | None = None) -> None:
    """Raise the `InputError` that `fit` would, where that can be known without fitting."""
    prepare_each(data, spec, test, holdout, finds_roles=False)


def fit(
    data: TableLike,
    spec: FitSpec,
    *,
    test: TableLike | None = None,
    holdout: TableLike | None = None,
    row_number: RowNumber | None = None,
) -> Fit:
    """Tune and fit a model, and measure it on `test`. `holdout` is the table of the scheme of that name.

    `row_number` gives a row's number in its file, from its position. The report then names rows by it.
    """
    with serial_blas:
        prepared = prepare_each(data, spec, test, holdout)
        with step(0.02, 0.85):
            outcomes = fit_each(prepared)
        fits = []
        for at, own in enumerate(outcomes):
            with step(0.85 + 0.15 * at / len(outcomes), 0.85 + 0.15 * (at + 1) / len(outcomes)):
                fits.append(finished(own, test, holdout, row_number))
    if isinstance(spec.target, str):
        return fits[0]
    model = replace(fits[0].model, others=tuple(each.model for each in fits[1:]))
    return Fit(model, replace(fits[0].report, targets={each.report.target: each.report for each in fits}), fits[0].cv)


def finished(fitted: Fitted, test: TableLike | None, holdout: TableLike | None, row_number: RowNumber | None) -> Fit:
    """One target's model, checked and reported."""
    prepared, best, wild = fitted
    task, training, encoder = prepared.task, prepared.training, prepared.training.encoder
    with step(0, 0.8):
        as_fitted = checked(prepared, best) if task.folds else None
    checks = as_fitted and in_target_units(prepared, as_fitted, holdout)
    settings = reported(best.settings, encoder, robust=wild is not None)
    model = Model(
        encoder=encoder,
        estimator=settings,
        predictor=best.predictor,
        mean=task.rows.mean,
        training=_pictured(training.encoded, training.rows.y),
        testing=None if test is None else _pictured(*encoder.labelled(test, "test")[:2]),
        support=task.support,
        residuals=None if encoder.target.classes else kept_residuals(prepared, best, as_fitted, checks),
        group=task.group,
        group_residuals=checks.groups if checks else None,
        time=task.time,
        held_out=held_out_rows(prepared, best.predictor, as_fitted.validated, row_number) if as_fitted else None,
        evidence=evidence(prepared, as_fitted.validated if as_fitted else None),
    )
    if len(training.rows) > PICTURED_ROWS:
        model = replace(model, outlying=model.region().outlying(training.rows.x))
    with step(0.8, 1):
        metrics = None if test is None else model.score(test, "test")
    cv = cv_report(best, prepared, checks.validated) if checks else None
    wild_places = [] if wild is None else [*map(row_number or int, training.positions[wild].tolist())]
    report = FitReport(
        target=encoder.target.name,
        features=[feature.name for feature in encoder.features],
        exposure=encoder.exposure.name if encoder.exposure else None,
        estimator=settings,
        bandwidths=bandwidths_by_name(settings, encoder),
        family="robust" if wild is not None else None if encoder.target.classes else task.family.name,
        rows=training.counts,
        wild_rows=wild_places[:LISTED_ROWS] or None,
        solver=best.solver,
        effective_df=finite(best.effective_df),
        cv=cv.summary if cv else None,
        held_out=checks.report if checks else None,
        test=metrics,
        loss_by_step=best.loss_by_step,
        notices=prepared.notices + best.notices + _notices(prepared, best, wild_places, row_number is not None),
    )
    return Fit(model, report, cv)


def _pictured(x: Array, y: Array) -> Sample:
    kept = sample(len(y), PICTURED_ROWS)
    return Sample(x[kept], y[kept]) if len(kept) < len(y) else Sample(x, y)


def _notices(prepared: Prepared, best: Outcome, wild: list[int], numbered: bool) -> list[Notice]:
    estimator, notices = prepared.spec.estimator, []
    if estimator and not isinstance(estimator, Average) and best.candidates and not best.notices:
        notices += optima_at_bounds(estimator, best.candidates, best.searched, prepared.task.features)
    return notices + [wild_notice(wild, len(wild), numbered)] * bool(wild)


def wild_notice(first: list[int], count: int, numbered: bool) -> Notice:
    rows = ", ".join(map(str, first[:20])) + ", ..." * (count > 20)
    rows += ", as the file numbers them" if numbered else ", counted from 0"
    detail = f"{count:,} row(s) lie too far from the curve to be noise, and count for neither the fit nor its errors"
    return Notice("wild_rows", f'{detail}: {rows}. To keep them, send family: "gaussian".')
