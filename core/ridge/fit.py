"""Kernel ridge and kernel logistic: search, fit and report."""

from dataclasses import replace
from itertools import product

import numpy as np

from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.families import Gaussian
from kernelwright.core.kernels import KERNELS, Scaled
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.report import Notice, Settings
from kernelwright.core.ridge import planner
from kernelwright.core.ridge.covering import EXACT
from kernelwright.core.ridge.curve import KEPT_ROWS, LinkedCurve, RidgeCurve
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
    rows, tried, budget = task.rows, kernels_of(task, spec), current().time_budget
    fold_rows, descends = len(task.folds.rows if task.folds else rows), bool(spec.descent)
    kind = LeastSquares if task.family == Gaussian() else Generalised
    solver = kind(spec, task.family, len(rows) * rows.copies, fold_rows, min(spec.max_rank or fold_rows, fold_rows))
    if task.folds is None:
        settings = solver.settings(tried[0], [(penalty, None) for penalty in solver.penalties or []])[0]
        with step(0, 1, min(planner.dense_cost(tried[0], len(rows)).seconds, budget)):
            return _fitted(rows, solver, tried[0], settings, with_df=False)

    # The candidates get no more centres than the final fit can, so that the search judges the model that is kept.
    most = min(
        planner.most_centres(each, len(rows), spec.max_rank, descends) for each in tried[:: len(task.bandwidths)]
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
    estimates, notices = [outcome.estimate], outcome.notices
    if len(found.folds.rows) < fold_rows:
        estimates[:0] = [
            f"To stay within the budget, the candidates were cross-validated on {len(found.folds.rows):,} of the "
            f"{fold_rows:,} rows, drawn at random, which tends to overstate their errors."
        ]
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


def _fitted(rows: Rows, solver: Solver, kernel: Scaled, settings: Settings, with_df: bool) -> Outcome:
    blocks = [] if kernel.normalised else runs(len(rows), 2**22 // kernel.width + 1)
    if any(np.isnan(kernel.diagonal(kernel.points(rows.x[run]))).any() for run in blocks):
        raise InputError(f"The {kernel.name} kernel overflows on these rows: use a larger bandwidth or a lower degree.")
    solution = solver.fit(rows, kernel, settings, with_df)
    outcome = Outcome(
        predictor=LinkedCurve(solution.expansion, solver.family),
        settings=replace(settings, descent=solution.descent),
        solver=solution.solver,
        effective_df=solution.effective_df,
        estimate="The effective degrees of freedom are an estimate." if solution.df_estimated else None,
        loss_by_step=solution.losses,
    )
    if not isinstance(solver, LeastSquares):
        return outcome
    kept = rows if len(rows) <= KEPT_ROWS else rows.take(sample(len(rows), KEPT_ROWS))
    ridge, run, exact = settings.ridge or 0.0, solution.descent, solution.solver.exact
    if run:
        ridge = float(np.hypot(ridge, (run.steps * run.step_size) ** -0.5))
    elif ridge == 0:
        checked = rows if exact else kept
        miss = float(np.abs(solution.expansion.predict(checked.x) - checked.y).max())
        if miss > EXACT * (rows.y.std() or abs(rows.mean)):
            detail = f"With no ridge this is a minimum-norm least-squares fit: it misses a row by {miss:.3g}."
            notices = [Notice("not_interpolating", detail)]
            outcome = replace(outcome, solver=replace(solution.solver, exact=False), notices=notices)
    curve = RidgeCurve(solution.expansion, kept, len(rows) / len(kept), ridge, solver.spec.intercept, exact)
    return replace(outcome, predictor=curve)
