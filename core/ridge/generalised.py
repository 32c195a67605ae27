"""The solver for every family but the Gaussian: real refits of all the folds at once, on the factor K ≈ LLᵀ."""

from collections.abc import Iterator
from math import isqrt

import numpy as np

from kernelwright.core import report
from kernelwright.core.arrays import Array
from kernelwright.core.cost import FLOP, READ, SCORE, Cost, largest
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.families import Family
from kernelwright.core.kernels import Kernel
from kernelwright.core.linalg.cholesky import Factor, pivoted_cholesky
from kernelwright.core.report import Loss, Settings, Steps
from kernelwright.core.ridge.descent import Descender, largest_step, listed_steps, stable_step, step_counts
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.newton import Newton
from kernelwright.core.ridge.solver import Point, Solution, Solver
from kernelwright.core.runtime import blas_for, current
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.selection.search import vertex
from kernelwright.core.spec import Descent

_AUTO_PATH = 4.0 ** -np.arange(15)
"""Times the Hessian's trace: from under one degree of freedom to the edge of rounding."""
_AUTO_STEPS = 2_200
"""Each step is taken in full here, so `auto` tries fewer than least squares does."""
_PAST_THE_BEST = 1.03
"""An `auto` path ends once its error is this far above its lowest: beyond lie the slowest fits, and no better ones."""
_PRODUCTS = 50
"""With L, in a usual Newton solve."""


def validates(folds: Folds, family: Family) -> bool:
    """Whether the held-out loss is two-sided: it has different targets, from folds whose mean has a finite link."""
    finite = np.take_along_axis(np.isfinite(family.link(folds.train_means)), folds.labels[:, folds.held], axis=1)
    return len(np.unique(folds.rows.y[folds.held][finite.any(axis=0)])) > 1


def _step_counts(descent: Descent) -> list[int]:
    return sorted(count for count in step_counts(descent) if descent.steps != "auto" or count <= _AUTO_STEPS)


def _factor(rows: Rows, kernel: Kernel, ridge: float, most: int, accuracy: float) -> Factor:
    """An error E in K moves the linear predictor by Eα, and |α| is about weight / ridge."""
    return pivoted_cholesky(
        kernel, kernel.points(rows.x), accuracy * min(ridge / rows.w.max(), 1) / len(rows) ** 0.5, most
    )


class Generalised(Solver):
    def __post_init__(self) -> None:
        if min(self.penalties or [1]) < 1e-12 and not self.spec.descent:
            raise InputError("This family needs a ridge of 1e-12 or more: with none, its best fit may lie at infinity.")
        if self.spec.descent and np.isinf(self.family.highest_curvature):
            raise InputError(f"descent has no stable step for the {self.family.name} family: leave it out.")

    def cost(self, folds: Folds, kernel: Kernel, size: int, rank: int) -> Cost:
        problems, solves = (
            min(folds.count, size) * folds.repeats * self.family.outputs(np.zeros(1)).size,
            len(self.penalties or _AUTO_PATH[::2]),
        )
        if self.spec.descent:
            problems, solves = problems * len(self.penalties or _AUTO_PATH[::5]), 1
        return self._cost(size, rank, problems, solves)

    def _cost(self, size: int, rank: int, problems: int, solves: int) -> Cost:
        product, scoring = size * rank * max(READ, 2 * problems * FLOP), size * problems * SCORE
        solve = _PRODUCTS * product + 13 * scoring + 3 * size * rank * min(rank, 500) * FLOP
        if self.spec.descent:
            solve = _step_counts(self.spec.descent)[-1] * (4 * product + 3 * scoring + 5e-5)
        return Cost(solves * solve + 2 * size * rank**2 * FLOP, 8.0 * size * (1.1 * rank + 12 * problems))

    def fit(self, rows: Rows, kernel: Kernel, settings: Settings, with_df: bool) -> Solution:
        spec, size, ridge, run, losses = self.spec, len(rows), settings.ridge or 0.0, None, None
        asked = min(size, spec.max_rank or size)
        rank = largest(lambda rank: self._cost(size, rank, 1, 1).affordable, asked)
        rank = max(rank, min(asked, spec.max_rank or 20))
        if not (cost := self._cost(size, rank, 1, 1)).within(current().time_limit):
            raise BudgetError(f"This fit on {size:,} rows {cost.beside_limits()}: use fewer rows or steps.")
        factor = _factor(rows, kernel, ridge, rank, 1e-10)  # The model answers between the rows too, where E is larger.
        problem, df = (self.family, factor.features, rows.y, rows.w[None], spec.intercept), None
        if spec.descent:
            steps = settings.descent.steps if settings.descent else _step_counts(spec.descent)[0]
            run = Steps(steps, stable_step(spec.descent, largest_step(self.family, factor.features, rows.w, ridge)))
            descender = Descender(*problem, np.array([ridge]))
            losses = [
                Loss(count, descender.advance(count, run.step_size).loss()) for count in listed_steps(steps).tolist()
            ]
            parameters = descender.parameters
        else:
            with blas_for(isqrt(factor.features.size)):
                newton = Newton(*problem).solve(np.array([ridge]), 1e-8)
                parameters, df = newton.parameters[0], newton.effective_df(ridge) if with_df else None
        coefficients, intercept = factor.coefficients(parameters.T[1:]), parameters[:, 0]
        if len(parameters) == 1:
            coefficients, intercept = coefficients[:, 0], intercept[0]
        expansion = Expansion(kernel, rows.x[factor.pivots], coefficients, intercept)
        method = f"{'pivoted_cholesky' if factor.complete else 'nystrom'}_{'descent' if run else 'newton'}"
        return Solution(expansion, report.Solver(method, factor.complete, len(factor.pivots)), df, False, run, losses)

    def score(self, folds: Folds, kernel: Kernel) -> Candidates:
        rows, given, descent = folds.rows, self.penalties, self.spec.descent
        if not np.isfinite(kernel.diagonal(kernel.points(rows.x))).all():
            return self.failed(folds, kernel)
        features = _factor(rows, kernel, min(given or [1e-3 * rows.w.max()]), self.most, 1e-7).features
        labels, each = folds.labels[:, None], np.arange(folds.count)[:, None]
        trains = (labels < each if folds.ordered else labels != each).reshape(-1, len(rows))
        weights, scales = trains * rows.w, self.scales(folds, trains.sum(axis=1))
        owners = folds.labels[:, folds.held] + folds.count * np.arange(folds.repeats)[:, None]
        path = sorted(given, reverse=True) if given else (self._auto_path(folds, features) / scales.mean()).tolist()

        def tallied(point: Point, predicted: Array) -> Candidates:
            tally = Tally(folds, 1, self.family)
            for repeat, held_out in enumerate(predicted[owners, folds.held]):
                tally.add(folds.held, held_out if held_out.shape[-1] == 1 else held_out[:, None], repeat)
            return tally.candidates(self.settings(kernel, [point]))

        def descents(descent: Descent, path: list[float]) -> Iterator[Candidates]:
            """Every penalty's folds advance together."""
            sizes = [
                stable_step(descent, largest_step(self.family, features, rows.w, each * self.scale)) for each in path
            ]
            ridges, stacked = np.outer(path, scales).ravel(), np.tile(weights, (len(path), 1))
            descender = Descender(self.family, features, rows.y, stacked, self.spec.intercept, ridges)
            for count in _step_counts(descent):
                parts = np.split(
                    descender.advance(count, np.repeat(sizes, len(weights))).predicted[..., None], len(path)
                )
                points = [(penalty, Steps(count, size)) for penalty, size in zip(path, sizes, strict=True)]
                yield Candidates.join([*map(tallied, points, parts)])

        if descent:
            return Candidates.join(_until_past_the_best(descents(descent, given or path[::5]), descent.steps == "auto"))
        newton = Newton(self.family, features, rows.y, weights, self.spec.intercept)

        def solved(penalty: float) -> Candidates:
            with blas_for(isqrt(features.size)):
                return tallied((penalty, None), newton.solve(penalty * scales, 1e-6 if given else 1e-4).predicted)

        scored = _until_past_the_best(map(solved, path), not given)
        if not given and (lowest := vertex(np.log(path).tolist(), [each.error for each in scored])) is not None:
            scored.append(solved(float(np.exp(lowest))))
        return Candidates.join(scored)

    def _auto_path(self, folds: Folds, features: Array) -> Array:
        rows = folds.rows
        flat = self.family.link(np.array([rows.mean])).clip(-30, 300)
        curvature = (
            0.25
            if self.family.metric == "log_loss"
            else 4 * float(self.family.derivatives(self.family.mean(flat), flat)[1][0])
        )
        squares = float(np.einsum("ij,ij,i->", features, features, rows.w))
        shared = float(np.sum((rows.w @ features) ** 2) / rows.w.sum()) * self.spec.intercept
        if not validates(folds, self.family):
            return np.array([max(squares, 1e-50) * min(self.family.highest_curvature, 1)])
        return np.asarray(max(squares - shared, 1e-4 * squares, 1e-50) * curvature * _AUTO_PATH)


def _until_past_the_best(path: Iterator[Candidates], stops: bool) -> list[Candidates]:
    scored = []
    for each in path:
        scored.append(each)
        if stops and each.error > _PAST_THE_BEST * min(earlier.error for earlier in scored):
            break
    return scored
