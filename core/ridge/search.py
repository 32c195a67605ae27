"""Where the penalised fit searches, and on how many rows. Its solver scores each kernel along a path of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.cost import Cost
from kernelwright.core.data.replicates import shuffled
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import BudgetError
from kernelwright.core.estimator import Task
from kernelwright.core.families import Gaussian
from kernelwright.core.kernels import Kernel, Scaled
from kernelwright.core.linalg.cholesky import numerical_rank
from kernelwright.core.ridge.solver import Solver
from kernelwright.core.runtime import current, spread, step, using
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates, clearly_better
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
_JOINT_SCORES = 10
"""About how many it takes to settle a bandwidth and a penalty together."""
_RIVAL, _SETTLED = 1.01, 1e-4
"""The multiple of the lowest error that a better penalty may overturn, and the share that is not worth a score."""
_FEWEST_ROWS = 50
"""Errors on fewer are noise."""


@dataclass(frozen=True)
class Found:
    kernel: Kernel
    candidates: Candidates
    folds: Folds
    """The rows that the candidates were scored on: fewer than the task's, if those would have passed the budget."""
    searched: Array | None = None
    """The lowest and highest bandwidths on the winner's line, and penalties if those were searched with them."""

    def estimate(self, rows: int) -> str | None:
        """A sentence for the report, if the task's folds had more rows."""
        if len(self.folds.rows) >= rows:
            return None
        return (
            f"To stay within the budget, the candidates were cross-validated on {len(self.folds.rows):,} of the "
            f"{rows:,} rows, drawn at random, which tends to overstate their errors."
        )


@dataclass(frozen=True)
class _Budget:
    """Foresees a kernel's rank from a sample of the rows: one that is low stops growing with them."""

    solver: Solver
    folds: Folds
    ranks: dict[tuple[str, int], int] = field(default_factory=dict)

    def cost(self, kernel: Kernel, size: int) -> Cost:
        rank = min(size, self.solver.most)
        for probe in (each for each in (160, 640) if size > 3 * each):
            if (key := (repr(kernel.settings()), probe)) not in self.ranks:
                self.ranks[key] = numerical_rank(kernel, self.folds.rows.x[sample(len(self.folds.rows), probe)])
            if (found := self.ranks[key]) < 0.7 * probe:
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

    def spares_path(self, start: "_Start", size: int) -> bool:
        """Whether a search of one penalty at a time is the cheaper, as where a path takes an eigendecomposition."""
        if not self.solver.separable or not start.kernel.normalised:
            return False
        best, lowest, _ = start.penalties().tolist()
        if best < 100 * lowest:  # Near the end of the path, rounding makes the error too jagged for a quadratic.
            return False
        single = _Budget(self.solver.at(best), self.folds, self.ranks)
        return _JOINT_SCORES * single.cost(start.at(), size).seconds < 3 * self.cost(start.at(), size).seconds

    def scores(self, folds: Folds, trials: Sequence[tuple[Solver, Kernel]]) -> list[Candidates]:
        """As many at once as the memory holds. One alone has all the threads."""
        runtime, costs = current(), [self.cost(kernel, len(folds.rows)) for _, kernel in trials]
        at_once = int(runtime.memory // max(*(cost.memory for cost in costs), 1))
        if at_once < 2 and runtime.cluster is None:
            return [_score(folds, trial) for trial in trials]
        with using(replace(runtime, threads=min(runtime.threads, max(at_once, 1)))):
            return spread(_score, folds, trials, sum(cost.seconds for cost in costs))

    def trials(self, shared: tuple[Solver, Folds], kernel: Scaled, domain: Domain) -> Trials:
        """The domain holds the bandwidths, and then the penalty if that is searched with them."""
        (solver, folds), count = shared, len(kernel.bandwidth)

        def trial(values: Array) -> tuple[Solver, Kernel]:
            return solver.at(float(values[count])) if len(values) > count else solver, kernel.at(values[:count])

        return Trials(domain, lambda points, _: self.scores(folds, [*map(trial, points)]))


def _score(folds: Folds, trial: tuple[Solver, Kernel]) -> Candidates:
    return trial[0].score(folds, trial[1])


@dataclass(frozen=True)
class _Start:
    kernel: Scaled
    trials: Trials
    position: float
    rows: int

    def at(self, offset: float = 0.0) -> Scaled:
        return self.kernel.at(self.trials.domain.at(self.position + offset))

    def penalties(self, offset: float = 0.0) -> Array:
        """The best on the path there, the lowest and the highest."""
        scored = self.trials.scored(self.position + offset)
        path = [each.ridge_per_row or each.ridge or 0.0 for each in scored.settings]
        return np.array([path[scored.best], min(path), max(path)])


def search(task: Task, solver: Solver, tried: Sequence[Kernel]) -> Found:
    """`auto` scans a few rows for the error's valleys, and then refines the best on as many as the budget allows."""
    assert task.folds is not None
    budget, count, seconds = _Budget(solver, task.folds), len(task.folds.rows), current().time_budget
    automatic = [kernel for kernel in tried if isinstance(kernel, Scaled) and np.isnan(kernel.bandwidth).any()]
    if not automatic:
        folds, planned = budget.afford(tried, seconds, count)
        with step(0, 1, planned):
            scored = lowest_of(lambda run: budget.scores(folds, [(solver, each) for each in tried[run]]), len(tried))
        return Found(tried[int(np.argmin([each.error for each in scored]))], Candidates.join(scored), folds)

    guesses, size = (
        [_first_guess(task.rows, solver, kernel) for kernel in automatic],
        int(np.clip(count // 4, 400, 1_000)),
    )
    rough, planned = budget.afford(guesses * 15, seconds * _AUTO_SHARE / 2, count if count < 1.25 * size else size)
    shared = solver, rough
    with step(0, 0.3, planned):
        starts = [_starts(task, budget, shared, guess, np.isnan(automatic[0].bandwidth)) for guess in guesses]
    every = [start for each in starts for start in each]
    leader = min(every, key=lambda start: start.trials.scored(start.position).error)
    jointly = count > len(rough.rows) and budget.spares_path(leader, count)
    if jointly:
        budget = _Budget(solver.at(float(leader.penalties()[0])), task.folds, budget.ranks)
    narrower = [each[-1].at(-_STRIDE) for each in starts] * (_JOINT_SCORES if jointly else 3)
    folds, planned = budget.afford([start.at() for start in every] + narrower, seconds * _AUTO_SHARE, count)
    with step(0.3, 1, planned):
        if len(folds.rows) <= len(rough.rows):  # Brent's method takes many scores, which only closed forms make cheap.
            tolerance = 0.02 if solver.family == Gaussian() or rough.strict else None
            folds, valleys = rough, [_refined(each, 0.02, tolerance) for each in starts]
        else:
            times = len(folds.rows) / len(rough.rows)
            moved = [[_on_more_rows(budget, (solver, folds), start, times) for start in each] for each in starts]
            valleys = [
                _settled(budget, (solver, folds), *pair) if jointly else _refined(pair[1], 0.0, None)
                for pair in zip(starts, moved, strict=True)
            ]
            if solver.family == Gaussian():
                valleys = [_without_chance_valleys(each, folds) for each in valleys]
    lines = list({start.trials: start for each in valleys for start in each}.values())
    best = min(lines, key=lambda start: start.trials.lowest)
    domain, candidates = best.trials.domain, Candidates.join([start.trials.candidates() for start in lines])
    searched = np.array([domain.at(domain.low), domain.at(domain.high)])
    return Found(best.kernel.at(np.array(candidates.chosen.bandwidth or [])), candidates, folds, searched)


def _refined(starts: list[_Start], margin: float, tolerance: float | None) -> list[_Start]:
    """Each bandwidth is scored along its whole path of penalties."""
    errors = [start.trials.errors([start.position])[0] for start in starts]
    for start, error in zip(starts, errors, strict=True):
        if error <= min(errors) * (1 + margin):
            start.trials.refine(start.position, _STRIDE, tolerance)
    return starts


def _without_chance_valleys(starts: list[_Start], folds: Folds) -> list[_Start]:
    """As `Trials.drop_chance_valleys`, for valleys that were found on fewer rows and scored apart."""
    best = min(starts, key=lambda start: start.trials.lowest)
    wider = [start for start in starts if start.kernel is best.kernel and start.position > best.position]
    if folds.strict or all(clearly_better(best.trials.candidates(), w.trials.candidates(), folds.rows) for w in wider):
        return starts
    return _without_chance_valleys([start for start in starts if start is not best], folds)


def _settled(budget: _Budget, shared: tuple[Solver, Folds], rough: list[_Start], starts: list[_Start]) -> list[_Start]:
    """The bandwidth and the penalty move together, from the best penalty on fewer rows."""
    joint = []
    for before, start in zip(rough, starts, strict=True):
        line, (penalty, *ends) = start.trials.domain, before.penalties()
        low, high = np.log(np.array(ends) * len(shared[1].rows) / before.rows / penalty)  # As the trace of K grows.
        domain = Domain(
            np.append(line.centre, penalty),
            block_diag(line.axes, np.eye(1)),
            np.append(line.low, low),
            np.append(line.high, high),
        )
        joint.append(replace(start, trials=budget.trials(shared, start.kernel, domain)))
    errors = [start.trials.errors(np.array([[start.position, 0]]))[0] for start in joint] if len(joint) > 1 else [0]
    for before, start, error in zip(rough, joint, errors, strict=True):
        if error <= min(errors) * _RIVAL:
            # A narrower kernel wants a higher penalty, so the valley runs aslant.
            slant = np.log(before.penalties(-_STRIDE)[0] / before.penalties()[0]).clip(0, 3)
            start.trials.settle(np.array([start.position, 0]), np.array([[_STRIDE, -slant], [0, 1]]) * 0.7, _SETTLED)
    return joint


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
    if len(rough.rows) == solver.fold_rows and solver.family == Gaussian():
        trials.drop_chance_valleys(rough)
    starts = [_Start(guess, trials, position, len(rough.rows)) for position in trials.minima(0.1)]
    if guess.normalised and solver.spec.gamma is None and free.sum() > 1 and min(errors) > 0:
        proposal = guess.at(relevant_bandwidths(_tuning_rows(task.rows), guess, free))
        relevant = budget.trials(shared, proposal, _line(proposal, free, -3.0, 3.0))
        if len(rough.rows) < solver.fold_rows and min(errors) > _HOPELESS * relevant.errors([0.0])[0]:
            starts.clear()
        starts.append(_Start(proposal, relevant, 0.0, len(rough.rows)))
    return starts
