"""Where the penalised fit searches, and on how many rows. Its solver scores each kernel along a path of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.distance import cdist

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.cost import Cost
from kernelwright.core.data.replicates import shuffled
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import BudgetError
from kernelwright.core.estimator import Task
from kernelwright.core.kernels import Kernel, Scaled
from kernelwright.core.linalg.cholesky import numerical_rank
from kernelwright.core.ridge.solver import Solver
from kernelwright.core.runtime import current, spread, step, using
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import Domain, Trials, lowest_of
from kernelwright.core.terms.tuning import relevant_bandwidths

_SPACING, _STRIDE = 0.6, 0.35
"""Of the scan and of the refinement, in log bandwidth. The ridge makes up for much, so the valleys are wide."""
_WIDEST = 30.0
"""Times the rows' own extent. Wider kernels differ only in digits that the smallest ridge hides."""
_HOPELESS = 1.2
"""A multiple of the lowest error that more rows will not overturn."""
_AUTO_SHARE = 0.4
"""Of the time budget, for `auto`'s last stage. A grid, which was asked for by name, may take it all."""
_FEWEST_ROWS = 50
"""Errors on fewer are noise."""


@dataclass(frozen=True)
class Found:
    kernel: Kernel
    candidates: Candidates
    folds: Folds
    """The rows that the candidates were scored on: fewer than the task's, if those would have passed the budget."""
    searched: Array | None = None
    """The lowest and highest bandwidths on the winner's line."""


@dataclass(frozen=True)
class _Budget:
    """Foresees a kernel's rank from a sample of the rows: one that is low stops growing with them."""

    solver: Solver
    folds: Folds
    _ranks: dict[tuple[str, int], int] = field(default_factory=dict)

    def cost(self, kernel: Kernel, size: int) -> Cost:
        rank = min(size, self.solver.most)
        for probe in (each for each in (160, 640) if size > 3 * each):
            if (key := (repr(kernel.settings()), probe)) not in self._ranks:
                self._ranks[key] = numerical_rank(kernel, self.folds.rows.x[sample(len(self.folds.rows), probe)])
            if (found := self._ranks[key]) < 0.7 * probe:
                rank = min(rank, int(found * (1.2 + found / probe)) + 1)
                break
        return self.solver.cost(self.folds, kernel, size, rank)

    def afford(self, planned: Sequence[Kernel], seconds: float, size: int) -> tuple[Folds, float]:
        """The folds on up to `size` rows, as many as let every kernel be scored in these seconds; and the seconds."""
        while True:
            costs = [self.cost(kernel, size) for kernel in planned]
            total = Cost(sum(cost.seconds for cost in costs), max(cost.memory for cost in costs))
            if size <= _FEWEST_ROWS or total.within(seconds):
                break
            size = max(int(size * 0.85), _FEWEST_ROWS)
        if not total.within(current().time_limit):
            raise BudgetError(
                f"Even on {size} rows this search {total.beside_limits()}: use fewer candidates or folds."
            )
        return self.folds.thinned(size), total.seconds

    def scores(self, shared: tuple[Solver, Folds], kernels: Sequence[Kernel]) -> list[Candidates]:
        """As many at once as the memory holds. One alone has all the threads."""
        runtime, costs = current(), [self.cost(kernel, len(shared[1].rows)) for kernel in kernels]
        at_once = int(runtime.memory // max(*(cost.memory for cost in costs), 1))
        if at_once < 2 and runtime.cluster is None:
            return [_score(shared, kernel) for kernel in kernels]
        with using(replace(runtime, threads=min(runtime.threads, max(at_once, 1)))):
            return spread(_score, shared, kernels, sum(cost.seconds for cost in costs))

    def trials(self, shared: tuple[Solver, Folds], kernel: Scaled, domain: Domain) -> Trials:
        return Trials(domain, lambda bandwidths, _: self.scores(shared, [*map(kernel.at, bandwidths)]))


def _score(shared: tuple[Solver, Folds], kernel: Kernel) -> Candidates:
    return shared[0].score(shared[1], kernel)


@dataclass(frozen=True)
class _Start:
    kernel: Scaled
    trials: Trials
    position: float

    def at(self, offset: float = 0.0) -> Scaled:
        return self.kernel.at(self.trials.domain.at(self.position + offset))


def search(task: Task, solver: Solver, tried: Sequence[Kernel]) -> Found:
    """`auto` scans a few rows for the error's valleys, and then refines the best on as many as the budget allows."""
    assert task.folds is not None
    budget, count, seconds = _Budget(solver, task.folds), len(task.folds.rows), current().time_budget
    automatic = [kernel for kernel in tried if isinstance(kernel, Scaled) and np.isnan(kernel.bandwidth).any()]
    if not automatic:
        folds, planned = budget.afford(tried, seconds, count)
        shared = solver, folds
        with step(0, 1, planned):
            scored = lowest_of(lambda run: budget.scores(shared, tried[run]), len(tried))
        return Found(tried[int(np.argmin([each.error for each in scored]))], Candidates.join(scored), folds)

    guesses, size = (
        [_first_guess(task.rows, solver, kernel) for kernel in automatic],
        int(np.clip(count // 4, 400, 1_000)),
    )
    rough, planned = budget.afford(guesses * 15, seconds * _AUTO_SHARE / 2, count if count < 1.25 * size else size)
    shared = solver, rough
    with step(0, 0.3, planned):
        starts = [_starts(task, budget, shared, guess, np.isnan(automatic[0].bandwidth)) for guess in guesses]
    planning = [start.at() for each in starts for start in each] + [each[-1].at(-_STRIDE) for each in starts] * 3
    folds, planned = budget.afford(planning, seconds * _AUTO_SHARE, count)
    # Brent's method is used where scores are cheap, and one parabola where they are not.
    margin, tolerance = 0.02, 0.02 if len(folds.rows) <= len(rough.rows) else None
    if tolerance:
        folds = rough
    else:
        shared, margin = (solver, folds), 0.0
        starts = [
            [_on_more_rows(budget, shared, start, len(folds.rows) / len(rough.rows)) for start in each]
            for each in starts
        ]
    with step(0.3, 1, planned):
        for each in starts:
            errors = [start.trials.errors([start.position])[0] for start in each]
            for start, error in zip(each, errors, strict=True):
                if error <= min(errors) * (1 + margin):
                    start.trials.refine(start.position, _STRIDE, tolerance)
    lines = list({start.trials: start for each in starts for start in each}.values())
    best = min(lines, key=lambda start: start.trials.lowest)
    domain, candidates = best.trials.domain, Candidates.join([start.trials.candidates() for start in lines])
    searched = np.array([domain.at(domain.low), domain.at(domain.high)])
    return Found(best.kernel.at(np.array(candidates.chosen.bandwidth or [])), candidates, folds, searched)


def _on_more_rows(budget: _Budget, shared: tuple[Solver, Folds], start: _Start, times: float) -> _Start:
    """Narrower kernels then make sense, down to those that the budget can score."""
    domain, size = start.trials.domain, len(shared[1].rows)
    low = domain.low[0] - np.log(times) * (domain.low[0] < domain.high[0])
    for lower in np.arange(start.position - _STRIDE, max(low, start.position - 2), -_STRIDE):
        if not budget.cost(start.at(lower - start.position), size).within(current().time_budget * _AUTO_SHARE):
            low = lower + _STRIDE
            break
    return replace(start, trials=budget.trials(shared, start.kernel, replace(domain, low=np.array([low]))))


def _first_guess(rows: Rows, solver: Solver, kernel: Scaled) -> Scaled:
    scales = rows.scales if solver.spec.gamma is None else np.sqrt(np.mean(rows.scales**2))
    return kernel.at(np.where(np.isnan(kernel.bandwidth), scales, kernel.bandwidth))


def _tuning_rows(rows: Rows) -> Rows:
    some = rows.take(sample(len(rows), 20_000))
    return some.take(shuffled(some))


def _line(kernel: Scaled, free: Mask, low: float, high: float) -> Domain:
    return Domain(kernel.bandwidth, free[None].astype(np.float64), np.array([low]), np.array([high]))


def _grid(kernel: Scaled, free: Mask, rows: Rows) -> Array:
    """Log multiples of the bandwidths, from a kernel that is nearly flat to one that reaches only the nearest rows."""
    high, count = np.log(_WIDEST * np.linalg.norm(rows.scales[free] / kernel.bandwidth[free])), 12.0
    if kernel.normalised:
        some, numeric = rows.x[sample(len(rows), 200)], free & (np.array(rows.levels) == 0)
        left, right = ((x[:, numeric] - some[0, numeric]) / kernel.bandwidth[numeric] for x in (some, rows.x))
        distances = cdist(left, right, "sqeuclidean") if numeric.any() else np.zeros((len(some), len(rows)))
        for column in np.flatnonzero(free & ~numeric):
            distances += (some[:, column, None] != rows.x[:, column]) / kernel.bandwidth[column] ** 2
        if np.isinf(nearest := np.where(distances > 0, distances, np.inf).min(axis=1)).all():
            return np.zeros(1)
        count = np.clip(np.ceil((high - 0.5 * np.log(np.median(nearest)) + 1) / _SPACING), 7, 42)
    return np.asarray(high - _SPACING * np.arange(count + 1))


def _starts(task: Task, budget: _Budget, shared: tuple[Solver, Folds], guess: Scaled, free: Mask) -> list[_Start]:
    """The valleys along bandwidths in proportion to the features' scales; and one bandwidth each, by relevance."""
    solver, rough = shared
    absorbed = guess.homogeneous and free.all() and solver.penalties in (None, [0.0])
    grid = np.zeros(1) if absorbed else _grid(guess, free, rough.rows)
    trials = budget.trials(shared, guess, _line(guess, free, grid[-1], grid[0]))
    errors = trials.errors(grid[:8])
    # The narrowest cost most, and are left once the error climbs steadily.
    while len(errors) < len(grid) and not errors[-3] < errors[-2] < errors[-1] > _HOPELESS * min(errors):
        errors += trials.errors(grid[len(errors) :][:2])
    starts = [_Start(guess, trials, position) for position in trials.minima(0.1)]
    if guess.normalised and solver.spec.gamma is None and free.sum() > 1 and min(errors) > 0:
        proposal = guess.at(relevant_bandwidths(_tuning_rows(task.rows), guess, free))
        relevant = budget.trials(shared, proposal, _line(proposal, free, -3.0, 3.0))
        if len(rough.rows) < solver.fold_rows and min(errors) > _HOPELESS * relevant.errors([0.0])[0]:
            starts.clear()
        starts.append(_Start(proposal, relevant, 0.0))
    return starts
