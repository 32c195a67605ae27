"""Kernel ridge and kernel logistic: search, fit and report."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome, Predictor, Task
from kernelwright.core.families import Gaussian
from kernelwright.core.kernels import KERNELS, Kernel, Scaled
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.report import Notice, Settings
from kernelwright.core.ridge import planner
from kernelwright.core.ridge.covering import EXACT
from kernelwright.core.ridge.curve import LinkedCurve, RidgeCurve, SoftmaxCurve
from kernelwright.core.ridge.generalised import Generalised, validates
from kernelwright.core.ridge.least_squares import LeastSquares
from kernelwright.core.ridge.search import search
from kernelwright.core.ridge.solver import Solver
from kernelwright.core.runtime import current, step, using
from kernelwright.core.selection.grids import values
from kernelwright.core.spec import KernelLogistic, KernelRidge, Penalised, kernels


def kernels_of(task: Task, spec: Penalised) -> list[Scaled]:
    """Each kernel, with each of its own settings and bandwidths. NaN marks a bandwidth that is `auto`."""
    bases = []
    for kind in (KERNELS[name] for name in kernels(spec)):
        grids = [values(getattr(spec, name) or default or 0).tolist() for name, default in kind.defaults.items()]
        for settings in product(*grids):
            bases.append(kind.of(task.rows, task.bandwidths[0], **dict(zip(kind.defaults, settings, strict=True))))
    return [base.at(bandwidth) for base in bases for bandwidth in task.bandwidths]


def fit(task: Task, spec: KernelRidge | KernelLogistic) -> Outcome:
    return fit_kernels(task, spec, kernels_of(task, spec), {})


def fit_kernels(
    task: Task, spec: KernelRidge | KernelLogistic, tried: Sequence[Kernel], named: dict[str, Any]
) -> Outcome:
    """`named` is reported with every candidate's settings."""
    rows, budget = task.rows, current().time_budget
    fold_rows, descends = len(task.folds.rows if task.folds else rows), bool(spec.descent)
    kind = LeastSquares if task.family == Gaussian() else Generalised
    solver = kind(
        spec, task.family, len(rows) * rows.copies, fold_rows, min(spec.max_rank or fold_rows, fold_rows), named
    )
    if task.folds is None:
        settings = solver.settings(tried[0], [(penalty, None) for penalty in solver.penalties or []])[0]
        with step(0, 1, min(planner.dense_cost(tried[0], len(rows)).seconds, budget)):
            return _fitted(rows, solver, tried[0], settings, with_df=False)

    # The candidates get no more centres than the final fit can, so that the search judges the model that is kept.
    most = min(
        planner.most_centres(each, len(rows), spec.max_rank, descends) for each in tried[:: len(task.bandwidths) or 1]
    )
    final = planner.dense_cost(tried[0], len(rows)).seconds
    if most < len(rows):
        solver, final = replace(solver, most=most), planner.nystrom_cost(tried[0], len(rows), most, descends).seconds
    search_share = 0.85
    if most < len(rows) and final > budget / 2:
        budget, search_share = budget / 2, 0.3
    with step(0, search_share), using(replace(current(), time_budget=budget)):
        found = search(task, solver, tried)
    with step(search_share, 1, final):
        outcome = _fitted(rows, solver, found.kernel, found.candidates.chosen, with_df=True)
    estimates, notices = [found.estimate(fold_rows), outcome.estimate], outcome.notices
    if not outcome.solver.exact and most < len(rows):
        estimates.append(f"The folds shared up to {most:,} centres, chosen without regard to the target.")
    if isinstance(spec, KernelLogistic) and not validates(found.folds, task.family):
        detail = (
            "No fold both trains on one of the classes and holds out a row of it, so the cross-validation says little, "
            "and an automatic ridge keeps the fit nearly flat. Send more rows of that class, or choose another scheme."
        )
        notices = [Notice("class_not_validated", detail)]
    estimate = " ".join(filter(None, estimates)) or None
    return replace(
        outcome,
        candidates=found.candidates,
        folds=found.folds,
        searched=found.searched,
        estimate=estimate,
        notices=notices,
    )


def _fitted(rows: Rows, solver: Solver, kernel: Kernel, settings: Settings, with_df: bool) -> Outcome:
    blocks = [] if kernel.normalised else runs(len(rows), 2**22 // kernel.width + 1)
    if any(np.isnan(kernel.diagonal(kernel.points(rows.x[run]))).any() for run in blocks):
        raise InputError(f"The {kernel.name} kernel overflows on these rows: use a larger bandwidth or a lower degree.")
    solution = solver.fit(rows, kernel, settings, with_df)
    ridge, run, method, notices = settings.ridge or 0.0, solution.descent, solution.solver, []
    if run:  # It smooths about as much as this ridge would.
        ridge = float(np.hypot(ridge, (run.steps * run.step_size) ** -0.5))
    curve = RidgeCurve.of(solution.expansion, rows, ridge, solver.spec.intercept, method.exact)
    predictor: Predictor = curve
    if solution.expansion.coefficients.ndim > 1:
        predictor = SoftmaxCurve(solution.expansion, curve.rows, curve.stands_for, ridge)
    elif not isinstance(solver, LeastSquares):
        working = replace(curve, rows=solver.family.working(curve.rows, curve.predict(curve.rows.x)))
        predictor = LinkedCurve(solution.expansion, solver.family, working)
    elif ridge == 0:
        checked = rows if method.exact else curve.rows
        if (miss := float(np.abs(curve.predict(checked.x) - checked.y).max())) > EXACT * (
            rows.y.std() or abs(rows.mean)
        ):
            detail = f"With no ridge this is a minimum-norm least-squares fit: it misses a row by {miss:.3g}."
            method, notices = replace(method, exact=False), [Notice("not_interpolating", detail)]
    return Outcome(
        predictor=predictor,
        settings=replace(settings, descent=run),
        solver=method,
        effective_df=solution.effective_df,
        estimate="The effective degrees of freedom are an estimate." if solution.df_estimated else None,
        loss_by_step=solution.losses,
        notices=notices,
    )
