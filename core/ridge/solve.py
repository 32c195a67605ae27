"""Least squares at one setting, on all the rows. The kernel's numerical rank and the budget choose the method."""

from dataclasses import dataclass, replace

from kernelwright.core.arrays import Array, Index
from kernelwright.core.cost import eigh_cost, largest
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import ConvergenceError
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.cholesky import ROUNDING, Factor, pivoted_cholesky
from kernelwright.core.report import Solver, Steps
from kernelwright.core.ridge import planner
from kernelwright.core.ridge.covering import DETERMINED, covering
from kernelwright.core.ridge.dense import solve_dense
from kernelwright.core.ridge.descent import Modes, stable_step, step_counts
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.nystrom import Nystrom
from kernelwright.core.ridge.solver import Solution
from kernelwright.core.ridge.spectrum import Problem, centred, moments
from kernelwright.core.runtime import current
from kernelwright.core.spec import Descent

_ROWS_A_PIVOT = 8
"""With this many rows for each pivot, an attempt at low rank costs a tenth of a solve at full rank."""
_ITERATED_ROWS = 4_000
"""From here, conjugate gradients are often quicker than Cholesky."""
_FEWEST_SAMPLED = 5_000
"""Factorising this many rows for centres takes no time worth saving."""
_STEADY = 2e-6
"""Times the trace. Under this ridge, gaps among the rows magnify the little that a complete factor leaves out."""


@dataclass(frozen=True)
class Setting:
    kernel: Kernel
    ridge: float
    intercept: bool = True
    max_rank: int | None = None
    descent: Descent | None = None
    with_df: bool = False

    @property
    def spectral(self) -> bool:
        return self.descent is not None or self.ridge == 0


def solve(rows: Rows, setting: Setting) -> Solution:
    shifted, level = centred(rows, setting.intercept)
    solution = _solve(shifted, setting)
    return replace(solution, expansion=replace(solution.expansion, intercept=solution.expansion.intercept + level))


def _solve(rows: Rows, setting: Setting) -> Solution:
    size, kernel, most = len(rows), setting.kernel, min(setting.max_rank or len(rows), len(rows))
    whole = most == size and not setting.descent and planner.dense_cost(kernel, size).affordable
    if whole and (solution := _low_rank_or_dense(rows, setting)):
        return solution
    rank = planner.most_centres(kernel, size, setting.max_rank, setting.spectral or whole)
    sampled = sample(size, max(planner.SAMPLE_PER_CENTRE * rank, _FEWEST_SAMPLED))
    factor = _factor(rows.take(sampled), kernel, rank, even=len(sampled) < size)
    if len(sampled) == size:
        return _from_factor(rows, setting, factor)
    held = largest(lambda rank: (planner.factor_cost(kernel, size, rank) + eigh_cost(rank, 2)).affordable, most)
    if (factor.complete and 1.2 * len(factor.pivots) <= held) or not len(factor.pivots):
        return _from_factor(rows, setting, _factor(rows, kernel, held))
    return _from_sample(rows, setting, sampled, factor)


def _low_rank_or_dense(rows: Rows, setting: Setting) -> Solution | None:
    """A few pivots either finish the factor, or precondition the solve at full rank. None if K is singular."""
    size, kernel, method, features, known_df = len(rows), setting.kernel, current().method, None, None
    iterates = method == "conjugate_gradients" or (size >= _ITERATED_ROWS and not setting.with_df)
    if method != "cholesky" and (kernel.analytic or iterates or size >= _ITERATED_ROWS or method == "pivoted_cholesky"):
        unlimited = method == "pivoted_cholesky" or not kernel.normalised
        factor = _factor(rows, kernel, size if unlimited else size // _ROWS_A_PIVOT)
        if factor.complete:
            solution = _from_factor(rows, setting, factor)
            if solution.solver.rank == len(factor.pivots) or setting.ridge > _STEADY * rows.w.sum():
                return solution
            known_df = solution.effective_df
        features = factor.features if factor.complete or iterates else None
    dense = solve_dense(rows, kernel, setting.ridge, setting.intercept, features, setting.with_df and not known_df)
    return dense and replace(dense, effective_df=known_df or dense.effective_df)


def _factor(rows: Rows, kernel: Kernel, most: int, even: bool = False) -> Factor:
    return pivoted_cholesky(kernel, kernel.points(rows.x), ROUNDING, most, even)


def _from_moments(sums: Array, rows: Rows, setting: Setting, centres: Array) -> Solution:
    """Its expansion holds θ, where the centres' coefficients belong."""
    problem, run, losses = Problem.of(sums, setting.intercept), None, None
    if setting.descent:
        modes = Modes.of(problem, setting.ridge)
        run = Steps(step_counts(setting.descent)[0], stable_step(setting.descent, modes.largest_step))
        theta, df = modes.thetas([run.steps], run.step_size)[:, 0], modes.degrees_of_freedom(problem, run)
        losses = modes.losses(problem, run)
    else:
        theta, df = problem.solved(setting.ridge, len(rows))
    expansion = Expansion(setting.kernel, centres, theta, float(problem.intercepts(theta[:, None])[0]))
    solver = Solver("nystrom_descent" if run else "nystrom", False, len(centres))
    return Solution(expansion, solver, df + setting.intercept, False, run, losses)


def _from_factor(rows: Rows, setting: Setting, factor: Factor) -> Solution:
    fit = _from_moments(moments(factor.features, rows.y, rows.weights), rows, setting, rows.x[factor.pivots])
    theta, solver = fit.expansion.coefficients, fit.solver
    expansion = replace(fit.expansion, coefficients=factor.coefficients(theta))
    if factor.complete:
        solver = replace(solver, method=solver.method.replace("nystrom", "pivoted_cholesky"), exact=True)
    if (
        factor.complete
        and setting.kernel.normalised
        and not setting.spectral
        and setting.ridge > DETERMINED * rows.w.sum()
    ):
        alpha = rows.w * (rows.y - factor.features @ theta - expansion.intercept) / setting.ridge
        covered = covering(rows, expansion, factor, alpha)
        if len(covered.centres) <= (setting.max_rank or len(covered.centres)):
            expansion = covered
        solver = replace(solver, exact=expansion is covered, rank=len(expansion.centres))
    return replace(fit, expansion=expansion, solver=solver)


def _from_sample(rows: Rows, setting: Setting, sampled: Index, factor: Factor) -> Solution:
    nystrom = Nystrom(rows, setting.kernel, sampled, factor, 0 if setting.spectral else setting.ridge)
    kernel, centres = setting.kernel, nystrom.centres
    if not setting.spectral and (found := nystrom.iterated(setting.ridge, setting.intercept, setting.with_df)):
        expansion = Expansion(kernel, centres, nystrom.coefficients(found[0]), found[1])
        return Solution(expansion, Solver("nystrom_conjugate_gradients", False, len(centres)), found[2], True)
    if planner.pass_seconds(kernel, len(rows), len(centres), gram=True) > current().time_limit:
        raise ConvergenceError("Conjugate gradients did not converge: use a larger ridge or a smaller max_rank.")
    fit = _from_moments(nystrom.moments(), rows, setting, centres)
    return replace(fit, expansion=replace(fit.expansion, coefficients=nystrom.coefficients(fit.expansion.coefficients)))
