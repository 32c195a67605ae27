"""A penalised fit of a sample, fitted again on every row with the same settings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.cost import Cost, largest
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import BudgetError
from kernelwright.core.estimator import Predictor
from kernelwright.core.families import Gaussian
from kernelwright.core.kernels import Kernel, Sum
from kernelwright.core.kernels.stationary import MOST_INDICATORS
from kernelwright.core.linalg.cholesky import ROUNDING, pivoted_cholesky
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.report import Notice, Settings, Solver
from kernelwright.core.ridge.curve import LinkedCurve, RidgeCurve
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.planner import SAMPLE_PER_CENTRE, factor_cost, pass_seconds
from kernelwright.core.runtime import current, spread, step
from kernelwright.core.spec import Leaves, Penalised
from kernelwright.core.streaming import patches
from kernelwright.core.streaming.centres import Centres, Solved, newton
from kernelwright.core.streaming.passes import cores
from kernelwright.core.streaming.refit import Refit, Sampled
from kernelwright.core.terms.likelihood import Covariance
from kernelwright.core.transforms import Exponentiated

MOMENT_ROWS = 1_000_000
"""Their moments are within a few percent of the table's, so one step from their fit is as good as the optimum."""
_FEWEST_CENTRES = 50
_CANDIDATES = 5_000
"""The fewest rows that centres are chosen among."""
_USUAL_PASSES = 2


def _candidates(rank: int) -> int:
    return max(SAMPLE_PER_CENTRE * rank, _CANDIDATES)


def _planned(kernel: Kernel, rows: int, most: int, linked: bool, leaves: bool) -> tuple[int, float, float]:
    """The centres that the limits allow on the cores at hand; and one thread's seconds for moments, and the rest."""
    count = cores()

    def seconds(rank: int) -> tuple[float, float]:
        first = (1 + linked) * pass_seconds(kernel, min(rows, MOMENT_ROWS), rank, gram=True)
        each = pass_seconds(kernel, rows, rank, gram=False)
        return first, each + rows * patches.ROW_SECONDS if leaves else _USUAL_PASSES * each * (rows > MOMENT_ROWS)

    def work(rank: int) -> Cost:
        return Cost(sum(seconds(rank)) / count, 160.0 * rank**2) + factor_cost(kernel, _candidates(rank), rank)

    rank = largest(lambda rank: work(rank).within(current().time_limit / 2), most)
    if rank < (fewest := min(_FEWEST_CENTRES, most)):
        raise BudgetError(
            f"A kernel fit on {rows:,} rows, with {count} core(s), {work(fewest).beside_limits()}: "
            "use fewer rows or features, raise the limits, or add Dask workers."
        )
    return rank, *seconds(rank)


@dataclass(frozen=True)
class _Scale:
    """That on which the centres fit the target."""

    logs: Exponentiated | None
    noise: Covariance | None

    def __call__(self, rows: Rows) -> Rows:
        rows = replace(rows, y=np.log(rows.y + self.logs.shift)) if self.logs else rows
        return self.noise.weighted(rows) if self.noise else rows

    def restored(self, linear: Array) -> Array:
        return self.logs.restored(linear) if self.logs else linear


def _thinned(weight: float, rows: Rows) -> Rows:
    """Rows of about this weight each, which stand for all. A heavier row is always kept."""
    marks = np.floor(np.cumsum(np.append(weight / 2, rows.w)) / weight)
    kept = rows.take(np.flatnonzero(np.diff(marks)))
    return replace(kept, weights=np.maximum(kept.w, weight))


def _shuffled(rows: Rows) -> Rows:
    """So that thinning does not keep in step with a cycle in the rows' order."""
    return rows.take(np.random.default_rng(len(rows)).permutation(len(rows)))


def _totals(expansion: Expansion, logs: Exponentiated, rows: Rows) -> Array:
    predicted = logs.restored(expansion.predict(rows.x)) if len(rows) else rows.y
    return np.asarray((np.array([rows.y, predicted]) + logs.shift) @ rows.w)


def _started(rows: Sampled, centres: Centres, scale: _Scale, pilot: Expansion) -> tuple[Solved, _Scale]:
    """The fit of up to `MOMENT_ROWS`. Rare rows join them, so that no direction's curvature is far understated."""
    stream, extra, some = rows.stream, rows.rare.take(slice(0)), scale(rows.some.take(slice(_CANDIDATES)))
    if rows.total > MOMENT_ROWS:
        weight = rows.census.weight / MOMENT_ROWS
        stream = stream.mapped(_shuffled).mapped(partial(_thinned, weight))
        means = centres.family.mean(pilot.predict(rows.rare.x))  # Their own targets are extreme, and may be wild.
        extra = replace(scale(replace(rows.rare, weights=np.maximum(rows.rare.w, weight))), y=means)
    start = np.append(np.zeros(len(centres.x)), some.mean * centres.intercept)
    if centres.family != Gaussian():
        plain, through = replace(centres, family=Gaussian()), replace(rows.some, y=pilot.predict(rows.some.x))
        start = plain.solved(plain.moments(0 * start, through), 0 * start, len(through)).point
    solved = newton(stream.mapped(scale), centres, start, extra)
    if not scale.logs:
        return solved, scale
    # The factor makes the predictions add up to the targets.
    logs = replace(scale.logs, factor=1.0)
    targets, predicted = stream.total(partial(_totals, centres.expansion(solved.point), logs))
    return solved, replace(scale, logs=replace(logs, factor=float(targets / predicted)))


def _predictor(rows: Sampled, solved: Solved, scale: _Scale) -> Predictor:
    centres = solved.centres
    curve = RidgeCurve.of(centres.expansion(solved.point), scale(rows.some), centres.ridge, centres.intercept, False)
    curve = replace(curve, stands_for=rows.total / len(curve.rows))
    if centres.family == Gaussian():
        return replace(scale.logs, inner=curve) if scale.logs else curve
    working = replace(curve, rows=centres.family.working(curve.rows, curve.predict(curve.rows.x)))
    return LinkedCurve(curve.expansion, centres.family, working)


def _with_each_label(x: Array, levels: tuple[int, ...], kernel: Kernel, rank: int) -> Array:
    """The candidates for centres. Pivots drawn among many labels would miss some, which then had no offset."""
    firsts = [np.unique(x[:, at], return_index=True)[1] for at, count in enumerate(levels) if count > MOST_INDICATORS]
    if not firsts or len(needed := np.unique(np.concatenate(firsts))) >= rank:
        return x
    spare = pivoted_cholesky(kernel, kernel.points(x), ROUNDING, rank - len(needed), even=True).pivots
    return x[np.union1d(needed, spare)]


def refit_ridge(rows: Sampled, pilot: Predictor, settings: Settings, spec: Penalised) -> Refit:
    curve = pilot.inner if isinstance(pilot, Exponentiated) else pilot
    assert isinstance(curve, RidgeCurve | LinkedCurve)
    family, kernel = curve.family if isinstance(curve, LinkedCurve) else Gaussian(), curve.expansion.kernel
    most, has_leaves = spec.max_rank or 0, spec.leaves is not None and family == Gaussian()
    rank, first, rest = _planned(kernel, rows.total, most, family != Gaussian(), has_leaves)
    ridge = settings.ridge or 0.0
    if spec.ridge_per_row is not None and settings.ridge_per_row is not None:
        ridge = settings.ridge_per_row * rows.census.used
    covariance = Covariance(kernel, ridge, settings.shared_noise or 0.0) if isinstance(kernel, Sum) else None
    x = np.vstack([rows.random.x[sample(len(rows.random), _candidates(rank))], rows.rare.x])
    x = _with_each_label(x, rows.random.levels, kernel, rank)
    centres = Centres.among(x, kernel, rank, family, ridge, spec.intercept)
    scale = _Scale(pilot if isinstance(pilot, Exponentiated) else None, covariance)
    with step(0, first / (first + rest), first):
        solved, scale = _started(rows, centres, scale, curve.expansion)
    fine = None
    with step(first / (first + rest), 1, rest):
        if has_leaves and covariance:
            solved, fine = _with_leaves(rows, solved, scale, covariance)
        elif rows.total > MOMENT_ROWS:
            solved = solved.refined(rows.stream.mapped(scale), rows.total)
    detail = f"The limits allow {rank:,} centres of the {most:,} wanted, on {cores()} core(s)."
    coarse = Refit(
        _predictor(rows, solved, scale),
        replace(
            settings,
            ridge=ridge,
            ridge_per_row=settings.ridge_per_row and ridge / rows.census.used,
            max_rank=rank,
            leaves=Leaves() if has_leaves else None,
        ),
        Solver("nystrom", False, len(centres.x)),
        solved.df,
        rows.some.w * solved.df / rows.census.weight,
        [Notice("rank_limited", detail)] * (rank < most),
    )
    if not fine or not fine.df:
        return coarse
    return replace(
        coarse,
        predictor=patches.Patched(coarse.predictor, fine),
        solver=Solver("leaves", False, len(centres.x) + len(fine.coefficients)),
        df=coarse.df + fine.df,
        leverages=coarse.leverages + fine.leverage(rows.some),
    )


@dataclass
class _Sums:
    gradient: Array
    leaves: Array

    def __add__(self, other: "_Sums") -> "_Sums":
        """In place, since the leaves' moments are large."""
        self.gradient += other.gradient
        self.leaves += other.leaves
        return self


def _both(centres: Centres, point: Array, scale: _Scale, leaves: patches.LeafCentres, chunks: Iterator[Rows]) -> _Sums:
    sums = _Sums(np.zeros(len(point) + 1), np.zeros(leaves.moment_shape))
    for rows in filter(len, chunks):
        gradient, linear = centres.gradient(point, scale(rows))
        sums.gradient += gradient
        leaves.add_moments(replace(rows, y=rows.y - scale.restored(linear)), sums.leaves)
    return sums


def _predicted(shared: tuple[Expansion, _Scale], x: Array) -> Array:
    return shared[1].restored(shared[0].predict(x))


def _with_leaves(
    rows: Sampled, solved: Solved, scale: _Scale, covariance: Covariance
) -> tuple[Solved, patches.LeafFits]:
    """One pass gives the centres their last step, and the leaves the moments of what was left before that step."""

    def predicted(fit: Solved, x: Array) -> Array:
        expansion, parts = fit.centres.expansion(fit.point), [x[run] for run in runs(len(x), _CANDIDATES)]
        return np.concatenate(spread(_predicted, (expansion, scale), parts, 3 * expansion.seconds(len(x))))

    residuals = replace(rows.random, y=rows.random.y - predicted(solved, rows.random.x))
    coordinates = patches.tuned_coordinates(residuals, covariance.kernel)
    leaves, chosen = patches.LeafCentres.among(rows.random.x, coordinates, rows.total)
    both = partial(_both, solved.centres, solved.point, scale, leaves)
    sums = rows.stream.total_of_tasks(both, 8 * prod(leaves.moment_shape))
    if rows.total <= MOMENT_ROWS:
        return solved, patches.fitted(leaves, sums.leaves, np.zeros(len(chosen)))
    stepped, x = solved.stepped(sums.gradient), rows.random.x[chosen]
    return stepped, patches.fitted(leaves, sums.leaves, predicted(stepped, x) - predicted(solved, x))
