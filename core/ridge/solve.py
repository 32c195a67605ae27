"""One setting on all the rows. The kernel's numerical rank and the budget choose the method."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import ConvergenceError, InputError
from kernelwright.core.linalg.cholesky import ROUNDING, Factor, pivoted_cholesky
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.report import Loss, Solver, Steps
from kernelwright.core.ridge import dense, planner
from kernelwright.core.ridge.descent import Modes, require_stable
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.gaps import covering
from kernelwright.core.ridge.nystrom import Nystrom
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import Problem, centred, moments
from kernelwright.core.runtime import current, stage

_SMALL_ROWS = 600
"""Up to here, Cholesky costs less than learning the rank does."""
_ROWS_A_PIVOT = 8
_FEWEST_SAMPLED = 5_000
_DETERMINED = 1e-10
"""Times the trace. Under this ridge, rounding alone moves the formula's own answer by more than `EXACT`."""
_STEADY = 2e-6
"""Times the trace. Under this ridge, gaps among the rows magnify the little that a complete factor leaves out."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    space: Space
    ridge: float
    intercept: bool
    max_rank: int | None
    steps: int | None
    step_size: float | None
    with_df: bool

    @property
    def spectral(self) -> bool:
        return self.steps is not None or self.ridge == 0


@dataclass(frozen=True)
class Solution:
    expansion: Expansion
    solver: Solver
    effective_df: float | None
    df_estimated: bool = False
    descent: Steps | None = None
    losses: list[Loss] | None = None


def solve(rows: Rows, setting: Setting) -> Solution:
    _require_finite(rows, setting.space)
    shifted, level = centred(rows, setting.intercept)
    solution = _solve(shifted, setting)
    return replace(solution, expansion=replace(solution.expansion, intercept=solution.expansion.intercept + level))


def holds_kernel(space: Space, size: int, max_rank: int | None, descends: bool) -> bool:
    """Whether a fit at full rank is allowed, and within the budget."""
    cost = planner.dense_cost(space, size)
    if descends:
        cost = planner.factor_cost(space, size, size) + planner.eigh_cost(size, 2)
    return size <= (max_rank or size) and cost.affordable


def _solve(rows: Rows, setting: Setting) -> Solution:
    size, space, most = len(rows), setting.space, min(setting.max_rank or len(rows), len(rows))
    fits_whole = setting.steps is None and holds_kernel(space, size, setting.max_rank, descends=False)
    if fits_whole and (solution := _low_rank_or_dense(rows, setting)):
        return solution
    held = planner.largest(
        lambda rank: (planner.factor_cost(space, size, rank) + planner.eigh_cost(rank, 2)).affordable, most
    )
    rank = held if held == most == size else planner.nystrom_rank(space, size, setting.max_rank, setting.spectral)
    sampled = sample(size, max(planner.SAMPLE_PER_CENTRE * rank, _FEWEST_SAMPLED))
    with stage(0, 0.1 if len(sampled) < size else 0.7):
        factor = _factor(rows.take(sampled), space, rank, even=len(sampled) < size)
    if len(sampled) == size:
        with stage(0.7, 1):
            return _from_factor(rows, setting, factor)
    if (factor.complete and 1.2 * len(factor.pivots) <= held) or not len(factor.pivots):
        with stage(0.1, 0.7):
            factor = _factor(rows, space, held)
        with stage(0.7, 1):
            return _from_factor(rows, setting, factor)
    with stage(0.1, 1):
        return _from_sample(rows, setting, sampled, factor)


def _low_rank_or_dense(rows: Rows, setting: Setting) -> Solution | None:
    """A few pivots either finish the factor, or precondition the solve at full rank. None if K is singular."""
    size, space, features, freedom = len(rows), setting.space, None, None
    if not space.radial or size >= dense.ITERATED_ROWS or (size > _SMALL_ROWS and space.name == "gaussian"):
        with stage(0, 0.3):
            factor = _factor(rows, space, max(size // _ROWS_A_PIVOT, _SMALL_ROWS * (not space.radial)))
        if factor.complete:
            solution = _from_factor(rows, setting, factor)
            if solution.solver.rank == len(factor.pivots) or setting.ridge > _STEADY * rows.w.sum():
                return solution
            freedom = solution.effective_df
        features = factor.features if space.radial and (factor.complete or size >= dense.ITERATED_ROWS) else None
    with stage(0.3, 1):
        with_df = setting.with_df and freedom is None
        dual = dense.solve_dense(rows, space, setting.ridge, setting.intercept, features, with_df)
    if dual is None:
        return None
    expansion = Expansion(space, rows.x, dual.alpha, dual.intercept)
    return Solution(expansion, Solver(dual.method, True, size), freedom or dual.effective_df, dual.df_estimated)


def _require_finite(rows: Rows, space: Space) -> None:
    blocks = [] if space.radial else runs(len(rows), 2**22 // space.width + 1)
    if any(np.isnan(space.kernel.diagonal(space.points(rows.x[run]))).any() for run in blocks):
        raise InputError(f"The {space.name} kernel overflows on these rows: use a larger bandwidth or a lower degree.")


def _factor(rows: Rows, space: Space, most: int, even: bool = False) -> Factor:
    return pivoted_cholesky(space.kernel, space.points(rows.x), ROUNDING, most, even)


def _from_moments(sums: Array, rows: Rows, setting: Setting, centres: Array) -> Solution:
    """Its expansion holds θ, where the centres' coefficients belong."""
    problem, run, losses = Problem.of(sums, setting.intercept), None, None
    if setting.steps is None:
        theta, freedom = problem.solved(setting.ridge, len(rows))
    else:
        modes = Modes.of(problem, setting.ridge)
        run = Steps(setting.steps, setting.step_size or modes.largest_step / 2)
        require_stable(run.step_size, modes.largest_step)
        theta, freedom = modes.thetas([run.steps], run.step_size)[:, 0], modes.degrees_of_freedom(problem, run)
        losses = modes.losses(problem, run)
    expansion = Expansion(setting.space, centres, theta, float(problem.intercepts(theta[:, None])[0]))
    solver = Solver("nystrom_descent" if run else "nystrom", False, len(centres))
    return Solution(expansion, solver, freedom + setting.intercept, False, run, losses)


def _from_factor(rows: Rows, setting: Setting, factor: Factor) -> Solution:
    fit = _from_moments(moments(factor.features, rows.y, rows.weights), rows, setting, rows.x[factor.pivots])
    theta, solver = fit.expansion.coefficients, fit.solver
    expansion = replace(fit.expansion, coefficients=factor.coefficients(theta))
    if factor.complete:
        solver = replace(solver, method=solver.method.replace("nystrom", "pivoted_cholesky"), exact=True)
    if factor.complete and setting.space.radial and not setting.spectral and setting.ridge > _DETERMINED * rows.w.sum():
        alpha = rows.w * (rows.y - factor.features @ theta - expansion.intercept) / setting.ridge
        covered = covering(rows, expansion, factor, alpha)
        if len(covered.centres) <= (setting.max_rank or len(covered.centres)):
            expansion = covered
        solver = replace(solver, exact=expansion is covered, rank=len(expansion.centres))
    return replace(fit, expansion=expansion, solver=solver)


def _from_sample(rows: Rows, setting: Setting, sampled: Index, factor: Factor) -> Solution:
    nystrom = Nystrom(rows, setting.space, sampled, factor, 0 if setting.spectral else setting.ridge)
    space, centres = setting.space, nystrom.centres
    if not setting.spectral and (found := nystrom.iterated(setting.ridge, setting.intercept, setting.with_df)):
        expansion = Expansion(space, centres, nystrom.coefficients(found[0]), found[1])
        return Solution(expansion, Solver("nystrom_conjugate_gradients", False, len(centres)), found[2], True)
    if planner.pass_seconds(space, len(rows), len(centres), gram=True) > current().time_limit:
        raise ConvergenceError("Conjugate gradients did not converge: use a larger ridge or a smaller max_rank.")
    fit = _from_moments(nystrom.moments(), rows, setting, centres)
    return replace(fit, expansion=replace(fit.expansion, coefficients=nystrom.coefficients(fit.expansion.coefficients)))
