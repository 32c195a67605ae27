"""One setting on all the rows. The kernel's numerical rank and the budget choose the method."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from kernelwright.core.arrays import Array, Index
from kernelwright.core.errors import ConvergenceError, InputError
from kernelwright.core.report import Loss, Solver, Steps
from kernelwright.core.ridge import planner
from kernelwright.core.ridge.cholesky import ROUNDING, Factor, pivoted_cholesky
from kernelwright.core.ridge.dense import ITERATED_ROWS, TRACED_ROWS, solve_dense
from kernelwright.core.ridge.descent import Modes, require_stable
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.nystrom import Nystrom
from kernelwright.core.ridge.space import Space
from kernelwright.core.ridge.spectrum import Problem, centred, moments
from kernelwright.core.rows import Rows, sample
from kernelwright.core.runtime import current, stage
from kernelwright.core.sums.tiles import kernel_matrix, runs

EXACT = 1e-6
_SMALL_ROWS = 300
"""Up to here, Cholesky costs less than learning the rank does."""
_ROWS_A_PIVOT = 8
_FEWEST_SAMPLED = 5_000
_GAP_PROBES = 256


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
    if setting.steps is None and holds_kernel(space, size, setting.max_rank, descends=False):
        factor = None
        if size > _SMALL_ROWS or not space.radial:
            with stage(0, 0.3):
                factor = _factor(rows, space, max(size // _ROWS_A_PIVOT, _SMALL_ROWS * (not space.radial)))
        with stage(0.3, 1):
            if factor and factor.complete:
                return _from_factor(rows, setting, factor)
            features = factor.features if factor and size >= ITERATED_ROWS else None
            if dual := solve_dense(rows, space, setting.ridge, setting.intercept, features, setting.with_df):
                expansion = Expansion(space, rows.x, dual.alpha, dual.intercept)
                return Solution(expansion, Solver(dual.method, True, size), dual.effective_df, size > TRACED_ROWS)

    held = planner.largest(
        lambda rank: (planner.factor_cost(space, size, rank) + planner.eigh_cost(rank, 2)).affordable, most
    )
    rank = held if held == most == size else planner.nystrom_rank(space, size, setting.max_rank, setting.spectral)
    sampled = sample(size, max(planner.SAMPLE_PER_CENTRE * rank, _FEWEST_SAMPLED))
    with stage(0, 0.1 if len(sampled) < size else 0.7):
        factor = _factor(rows.take(sampled), space, rank)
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


def _require_finite(rows: Rows, space: Space) -> None:
    blocks = [] if space.radial else runs(len(rows), 2**22 // space.width + 1)
    if any(np.isnan(space.kernel.diagonal(space.points(rows.x[run]))).any() for run in blocks):
        raise InputError(f"The {space.name} kernel overflows on these rows: use a larger bandwidth or a lower degree.")


def _factor(rows: Rows, space: Space, most: int) -> Factor:
    return pivoted_cholesky(space.kernel, space.points(rows.x), ROUNDING, most)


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
    """Where the pivots alone would stray from the formula in gaps among the rows, every row is kept as a centre."""
    fit = _from_moments(moments(factor.features, rows.y, rows.weights), rows, setting, rows.x[factor.pivots])
    theta, solver = fit.expansion.coefficients, fit.solver
    expansion = replace(fit.expansion, coefficients=factor.coefficients(theta))
    if factor.complete:
        solver = replace(solver, method=solver.method.replace("nystrom", "pivoted_cholesky"), exact=True)
    if factor.complete and setting.space.radial and not setting.spectral:
        alpha = rows.w * (rows.y - factor.features @ theta - expansion.intercept) / setting.ridge
        alpha[factor.pivots] = 0
        if _straying(rows, expansion, factor, alpha) > EXACT and ROUNDING * rows.w.sum() < 1e2 * EXACT * setting.ridge:
            if len(rows) <= (setting.max_rank or len(rows)):
                alpha[factor.pivots] = factor.coefficients(theta - alpha @ factor.features)
                expansion = replace(expansion, centres=rows.x, coefficients=alpha)
            solver = replace(solver, exact=len(expansion.centres) == len(rows), rank=len(expansion.centres))
    return replace(fit, expansion=expansion, solver=solver)


def _straying(rows: Rows, expansion: Expansion, factor: Factor, alpha: Array) -> float:
    """As a share of the target's spread. With E = K − LLᵀ, the pivots miss at most √(E(x, x)·αᵀEα) at x."""
    space, generator = expansion.space, np.random.default_rng(0)
    picks = generator.integers(len(expansion.centres), size=(_GAP_PROBES, len(rows.levels)))
    probes = np.take_along_axis(expansion.centres, picks, axis=0)
    probes[:, space.numeric] += (generator.normal(size=probes.shape) * space.bandwidth)[:, space.numeric]
    across = kernel_matrix(space.kernel, expansion.points, space.points(probes.clip(rows.low, rows.high)))
    known = solve_triangular(factor.features[factor.pivots], across, lower=True, check_finite=False)
    unknown = max(1 - float(np.vecdot(known.T, known.T).min()), 0)
    return float(np.sqrt(unknown * (alpha**2 @ np.abs(factor.residuals))) / (rows.y.std() or np.inf))


def _from_sample(rows: Rows, setting: Setting, sampled: Index, factor: Factor) -> Solution:
    space, nystrom = setting.space, Nystrom(rows, setting.space, sampled, factor)
    centres = rows.x[sampled[factor.pivots]]
    if not setting.spectral and (found := nystrom.iterated(setting.ridge, setting.intercept, setting.with_df)):
        expansion = Expansion(space, centres, nystrom.coefficients(found[0]), found[1])
        return Solution(expansion, Solver("nystrom_conjugate_gradients", False, len(centres)), found[2], True)
    if planner.pass_seconds(space, len(rows), len(centres), gram=True) > current().time_limit:
        raise ConvergenceError("Conjugate gradients did not converge: use a larger ridge or a smaller max_rank.")
    fit = _from_moments(nystrom.moments(), rows, setting, centres)
    return replace(fit, expansion=replace(fit.expansion, coefficients=nystrom.coefficients(fit.expansion.coefficients)))
