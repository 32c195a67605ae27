"""Kernel ridge: search, fit and report."""

from dataclasses import replace

import numpy as np

from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.report import Notice, Settings
from kernelwright.core.ridge.curve import KEPT_ROWS, RidgeCurve
from kernelwright.core.ridge.descent import step_counts
from kernelwright.core.ridge.gaps import EXACT
from kernelwright.core.ridge.planner import nystrom_cost, nystrom_rank
from kernelwright.core.ridge.pricing import Path, Pricer
from kernelwright.core.ridge.search import Found, search, spaces
from kernelwright.core.ridge.settings import path_settings, penalties
from kernelwright.core.ridge.solve import Setting, Solution, holds_kernel, solve
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.validation import Scorer
from kernelwright.core.runtime import current, stage, using
from kernelwright.core.selection.grids import at_bound
from kernelwright.core.spec import MAX_STEPS, KernelRidge


def fit(task: Task, spec: KernelRidge) -> Outcome:
    rows, tried = task.rows, spaces(task, spec)
    table_rows = len(rows) * rows.copies
    if task.folds is None:
        settings = path_settings(spec, tried[0], table_rows, [(penalty, None) for penalty in penalties(spec) or []])[0]
        return _outcome(rows, spec, settings, solve(rows, _setting(spec, tried[0], settings, with_df=False)))

    most = min(
        _most_centres(len(rows), spec, space) or len(task.folds.rows) for space in tried[:: len(task.bandwidths)]
    )
    path, budget, search_share = Path.of(spec, most), current().time_budget, 0.85
    if most < len(rows) and nystrom_cost(tried[0], len(rows), most, bool(spec.descent)).seconds > budget / 2:
        budget, search_share = budget / 2, 0.3  # The final fit needs the rest.
    with stage(0, search_share), using(replace(current(), time_budget=budget)):
        found = search(task, spec, Scorer(path, table_rows, len(task.folds.rows)), Pricer(path, task.folds))
    with stage(search_share, 1):
        solution = solve(rows, _setting(spec, found.space, found.candidates.chosen, with_df=True))
    outcome, estimates = _outcome(rows, spec, found.candidates.chosen, solution), [found.estimate]
    if solution.solver.method.startswith("nystrom"):
        estimates.append(f"The folds shared up to {most:,} centres, chosen without regard to the target.")
    if solution.df_estimated:
        estimates.append("The effective degrees of freedom are an estimate.")
    return replace(
        outcome,
        candidates=found.candidates,
        estimate=" ".join(filter(None, estimates)) or None,
        notices=outcome.notices + found.notices + _path_edges(spec, found),
    )


def _most_centres(size: int, spec: KernelRidge, space: Space) -> int | None:
    """The candidates get no more than the final fit can, so that the search judges the model that will be kept."""
    if holds_kernel(space, size, spec.max_rank, descends=bool(spec.descent)):
        return None
    return nystrom_rank(space, size, spec.max_rank, spectral=bool(spec.descent))


def _setting(spec: KernelRidge, space: Space, settings: Settings, with_df: bool) -> Setting:
    steps = None
    if spec.descent:
        steps = settings.descent.steps if settings.descent else step_counts(spec.descent)[0]
    return Setting(
        space=space,
        ridge=settings.ridge or 0.0,
        intercept=spec.intercept,
        max_rank=spec.max_rank,
        steps=steps,
        step_size=spec.descent.step_size if spec.descent else None,
        with_df=with_df,
    )


def _outcome(rows: Rows, spec: KernelRidge, settings: Settings, solution: Solution) -> Outcome:
    kept = rows if len(rows) <= KEPT_ROWS else rows.take(sample(len(rows), KEPT_ROWS))
    ridge, run, solver, notices = settings.ridge or 0.0, solution.descent, solution.solver, []
    if run:
        ridge = float(np.hypot(ridge, (run.steps * run.step_size) ** -0.5))
    elif ridge == 0:
        checked = rows if solver.exact else kept
        miss = float(np.abs(solution.expansion.predict(checked.x) - checked.y).max())
        if miss > EXACT * (rows.y.std() or abs(rows.mean)):
            solver = replace(solver, exact=False)
            detail = f"With no ridge this is a minimum-norm least-squares fit: it misses a row by {miss:.3g}."
            notices.append(Notice("not_interpolating", detail))
    return Outcome(
        curve=RidgeCurve(solution.expansion, kept, len(rows) / len(kept), ridge, spec.intercept, solution.solver.exact),
        settings=replace(settings, descent=run),
        solver=solver,
        effective_df=solution.effective_df,
        loss_by_step=solution.losses,
        notices=notices,
    )


def _path_edges(spec: KernelRidge, found: Found) -> list[Notice]:
    """Notices for an `auto` ridge or count of steps that ends at the edge of its search."""
    scored, chosen = found.candidates, found.candidates.chosen
    if scored.error >= scored.errors.max() * (1 - 1e-9):
        return []
    if spec.descent:
        tuned = chosen.descent and spec.descent.steps == "auto"
        return at_bound("descent.steps", chosen.descent.steps, 1, MAX_STEPS) if chosen.descent and tuned else []
    if penalties(spec):
        return []
    same = chosen.kernel, chosen.degree, chosen.bandwidth
    ridges = [each.ridge or 0.0 for each in scored.settings if (each.kernel, each.degree, each.bandwidth) == same]
    return at_bound("ridge", chosen.ridge or 0.0, min(ridges), max(ridges))
