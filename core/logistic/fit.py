"""Kernel logistic: search, fit and report."""

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from scipy.special import expit

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.linalg.cholesky import Factor, pivoted_cholesky
from kernelwright.core.logistic import paths
from kernelwright.core.logistic.descent import Descender
from kernelwright.core.logistic.newton import Logistic, log_loss
from kernelwright.core.report import Loss, Notice, Settings, Solver, Steps
from kernelwright.core.ridge.descent import listed_steps
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.planner import Cost
from kernelwright.core.ridge.search import Found, search, spaces
from kernelwright.core.ridge.settings import path_settings, penalties
from kernelwright.core.ridge.space import Space
from kernelwright.core.runtime import current, stage, step
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import at_bound
from kernelwright.core.selection.metrics import auc
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.spec import KernelLogistic
from kernelwright.core.stored import stored

_FLOP_SECONDS = 2e-11
_READ_SECONDS = 4e-10
"""To pass over one entry of L."""
_ROW_SECONDS = 2e-7
"""A Newton solve's elementwise work, for one row of one problem."""
_PRODUCTS = 50
"""With L, in a Newton solve."""
_PROBE_ROWS = 192
_SEARCH_RIDGE = 1e-3
_TOLERANCE = 1e-8
_BETWEEN_ROWS = 1e-10
"""The kept model answers between the rows too, where E is larger than at them."""


@stored("probability")
@dataclass(frozen=True)
class Probability:
    """1 / (1 + exp(−logit))."""

    logit: Expansion

    def predict(self, x: Array) -> Array:
        return np.asarray(expit(self.logit.predict(x)))

    def slopes(self, x: Array) -> Array:
        logits = self.logit.predict(x)[:, None]
        return np.asarray(expit(logits) * expit(-logits) * self.logit.slopes(x))

    def seconds(self, rows: int) -> float:
        return self.logit.seconds(rows)


def fit(task: Task, spec: KernelLogistic) -> Outcome:
    rows, given = task.rows, penalties(spec)
    if given and min(given) < 1e-12 and not spec.descent:
        raise InputError("kernel_logistic needs a ridge of 1e-12 or more: with none, its best fit lies at infinity.")
    if rows.y.min() == rows.y.max():
        raise InputError("weights: every row of one class has weight zero, and a classification needs two classes.")
    table_rows = len(rows) * rows.copies
    if task.folds is None:
        space = spaces(task, spec)[0]
        settings = path_settings(spec, space, table_rows, [(penalty, None) for penalty in given or []])[0]
        return _fitted(rows, spec, space, settings, with_df=False)
    with stage(0, 0.7):
        found = search(task, spec, partial(_scored, spec, table_rows), partial(_price, spec, task.folds))
    with stage(0.7, 1):
        outcome = _fitted(rows, spec, found.space, found.candidates.chosen, with_df=True)
    return _with_validation(outcome, found, spec)


def _factor(rows: Rows, space: Space, ridge: float, most: int, accuracy: float = 1e-7) -> Factor:
    """An error E in K moves the logits by Eα, and |α| is at most weight / ridge."""
    tolerance = accuracy * min(ridge / rows.w.max(), 1) / len(rows) ** 0.5
    return pivoted_cholesky(space.kernel, space.points(rows.x), tolerance, most)


@dataclass(frozen=True, kw_only=True)
class _Classified(Candidates):
    """With the best one's figures over the held-out rows."""

    accuracy: float
    auc: float | None


def _scored(spec: KernelLogistic, table_rows: float, folds: Folds, space: Space) -> _Classified:
    ridge = min(penalties(spec) or [_SEARCH_RIDGE * folds.rows.w.max()])
    with stage(0, 0.2):
        factor = _factor(folds.rows, space, ridge, spec.max_rank or len(folds.rows))
    with stage(0.2, 1):
        points = paths.Paths(folds, factor.features, spec).points()
    tally = Tally(folds, len(points), log_loss)
    for repeat in range(folds.repeats):
        tally.add(folds.held, np.column_stack([point.logits[repeat] for point in points]), repeat)
    scored = tally.candidates(path_settings(spec, space, table_rows, [(p.penalty, p.descent) for p in points]))
    logits = points[scored.best].logits
    y = np.broadcast_to(folds.rows.y[folds.held], logits.shape)
    parts = {field.name: getattr(scored, field.name) for field in fields(scored)}
    return _Classified(**parts, accuracy=float(np.mean((logits > 0) == y)), auc=auc(y.ravel(), logits.ravel()))


def _price(spec: KernelLogistic, folds: Folds, space: Space, size: int) -> Cost:
    rank, problems = min(size, spec.max_rank or size), min(folds.count, size) * folds.repeats
    if size > 4 * _PROBE_ROWS:
        probe = folds.rows.take(sample(len(folds.rows), _PROBE_ROWS))
        probed = len(_factor(probe, space, _SEARCH_RIDGE, _PROBE_ROWS).pivots)
        rank = min(rank, 2 * probed + 1) if probed < 0.8 * _PROBE_ROWS else rank
    solves = len(penalties(spec) or []) or (paths.AUTO_DESCENT_RIDGES if spec.descent else paths.AUTO_RIDGES // 2)
    if spec.descent:
        solves, problems = 1, problems * solves
    seconds = solves * _solve_seconds(spec, size, rank, problems) + size * rank**2 * _FLOP_SECONDS
    return Cost(seconds, 8.0 * size * (2 * rank + 12 * problems))


def _solve_seconds(spec: KernelLogistic, size: int, rank: int, problems: int) -> float:
    product = size * rank * max(_READ_SECONDS, 2 * problems * _FLOP_SECONDS)
    if spec.descent:
        return paths.descent_steps(spec.descent)[-1] * (4 * product + size * problems * _ROW_SECONDS / 4 + 5e-5)
    return _PRODUCTS * product + size * problems * _ROW_SECONDS + size * rank * min(rank, 500) * 3 * _FLOP_SECONDS


def _affordable_rank(spec: KernelLogistic, size: int) -> int:
    runtime = current()

    def seconds(rank: int) -> float:
        return 2 * size * rank**2 * _FLOP_SECONDS + _solve_seconds(spec, size, rank, 1)

    rank = int(min(size, spec.max_rank or size, (runtime.memory / 8 - 12 * size) / size * 0.7))
    while rank > 100 and seconds(rank) > runtime.time_budget:
        rank = int(rank * 0.9)
    if rank < min(size, spec.max_rank or 20) or seconds(rank) > runtime.time_limit:
        raise BudgetError(
            f"kernel_logistic on {size:,} rows would pass the limits of {runtime.time_limit:g} s and "
            f"{runtime.memory / 2**20:,.0f} MB: use fewer rows{' or steps' * bool(spec.descent)}, or raise the limits."
        )
    return rank


def _fitted(rows: Rows, spec: KernelLogistic, space: Space, settings: Settings, with_df: bool) -> Outcome:
    ridge, losses, freedom = settings.ridge or 0.0, None, None
    with stage(0, 0.5):
        factor = _factor(rows, space, ridge, _affordable_rank(spec, len(rows)), _BETWEEN_ROWS)
    problem = factor.features, rows.y, rows.w[None], spec.intercept
    solver: Logistic | Descender
    with stage(0.5, 1):
        if spec.descent:
            steps = settings.descent.steps if settings.descent else paths.descent_steps(spec.descent)[0]
            run = Steps(steps, paths.stable_step(spec.descent, factor.features, rows.w, ridge))
            solver, settings, losses = Descender(*problem, np.array([ridge])), replace(settings, descent=run), []
            for index, count in enumerate(listed := listed_steps(steps).tolist()):
                with step(index, len(listed)):
                    solver.advance(count, run.step_size)
                losses.append(Loss(count, solver.loss()))
        else:
            solver = Logistic(*problem)
            solver.solve(np.array([ridge]), _TOLERANCE)
            freedom = solver.effective_df(ridge) if with_df else None
    intercept, theta = float(solver.parameters[0, 0]), solver.parameters[0, 1:]
    method = f"{'pivoted_cholesky' if factor.complete else 'nystrom'}_{'descent' if spec.descent else 'newton'}"
    return Outcome(
        curve=Probability(Expansion(space, rows.x[factor.pivots], factor.coefficients(theta), intercept)),
        settings=settings,
        solver=Solver(method, factor.complete, len(factor.pivots)),
        effective_df=freedom,
        loss_by_step=losses,
    )


def _with_validation(outcome: Outcome, found: Found, spec: KernelLogistic) -> Outcome:
    """The chosen candidate's held-out accuracy and AUC, and the notices of its search."""
    chosen, folds, notices = found.candidates.chosen, found.folds, list(found.notices)
    if spec.descent and chosen.descent and spec.descent.steps == "auto":
        notices += at_bound("descent.steps", chosen.descent.steps, 1, paths.descent_steps(spec.descent)[-1])
    elif not spec.descent and not penalties(spec):
        tried = [each.ridge or 0.0 for each in found.candidates.settings if each.bandwidth == chosen.bandwidth]
        notices += at_bound("ridge", chosen.ridge or 0.0, min(tried), max(tried))
    if not paths.tests_both_classes(folds):
        detail = (
            "No fold both trains on one of the classes and holds out a row of it, so the cross-validation says little, "
            "and an automatic ridge keeps the fit nearly flat. Send more rows of that class, or choose another scheme."
        )
        notices = [Notice("class_not_validated", detail)]
    assert isinstance(found.winners, _Classified)
    return replace(
        outcome,
        candidates=found.candidates,
        estimate=found.estimate,
        accuracy=found.winners.accuracy,
        auc=found.winners.auc,
        notices=notices,
    )
