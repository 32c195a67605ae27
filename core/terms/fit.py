"""A penalised fit whose kernel is a sum of terms."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.replicates import merged, replicated_points, shuffled
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.estimator import Outcome, Predictor, Task
from kernelwright.core.families import Binomial, Gaussian
from kernelwright.core.kernels import Sum
from kernelwright.core.report import Settings, Solver
from kernelwright.core.ridge import fit as ridge
from kernelwright.core.ridge.curve import RidgeCurve
from kernelwright.core.ridge.expansion import Expansion
from kernelwright.core.ridge.planner import dense_cost, most_centres
from kernelwright.core.ridge.solve import Setting, solve
from kernelwright.core.runtime import step
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Tally
from kernelwright.core.spec import KernelLogistic, KernelRidge, Leaves, Term
from kernelwright.core.terms.exact import ExactFit
from kernelwright.core.terms.leaves import fit_leaves, leaves_of
from kernelwright.core.terms.likelihood import Covariance, maximise
from kernelwright.core.terms.tuning import TUNING_ROWS, neighbourhoods, prior_of, tune, written
from kernelwright.core.transforms import Exponentiated

EXACT_ROWS = 4_000
"""Past this, leaves are about as accurate as one exact fit, and several times as quick."""
_COARSE_RANK, _COARSE_ROWS = 450, 50_000
"""Enough for the additive terms and the broad shape, which is all that leaves need beneath them."""
_DENSE_ROWS = 120_000
"""The leaves' kernel is tuned among so many rows, which show as fine a detail as matters."""
_TUNING_LEAVES = 6
"""As many rows as the other settings are tuned on."""
_LEAF_RADIUS = 0.15
"""In bandwidths: the least at which a leaf shows how the kernel decays."""
_WORTH_LEAVES = 0.003
"""Their gain in log-likelihood for each row, which is that share of the RMSE."""
_MOST_REFITS = 5
"""Where held-out predictions need real refits, folds are joined into this many."""


@dataclass(frozen=True)
class _Fit:
    predictor: Predictor
    solver: Solver
    df: float
    leave_one_out: Array
    exact: ExactFit | None = None
    leaves: Leaves | None = None
    max_rank: int | None = None


def fit(task: Task, spec: KernelRidge | KernelLogistic) -> Outcome:
    assert spec.terms
    order = shuffled(task.rows)
    rows = task.rows.take(order)
    given_ridge = spec.ridge if isinstance(spec.ridge, int | float) else None
    if (
        task.family != Gaussian()
        or spec.descent
        or not spec.intercept
        or spec.ridge_per_row
        or spec.ridge not in (None, "auto", given_ridge or None)
    ):
        return _by_solver(task, spec, rows)
    target = _Target(rows, spec.log_shift)
    rows, points = target.transformed(rows), replicated_points(rows)
    means = rows if points is None else merged(rows, points)
    uneven = given_ridge is None and np.ptp(means.w) > 0
    prior, free = prior_of(
        spec.terms, means, task.features, given_ridge, spec.shared_noise or (None if uneven else 0.0)
    )
    with step(0, 0.3, 0.3):
        tuned = tune(means, prior, free, _blocks_in_time(means) if task.time is not None else None)
    covariance = tuned.covariance
    weights = covariance.weighted(means).w
    rows = replace(rows, weights=weights if points is None else rows.w * (weights / means.w)[points])
    with step(0.3, 0.9, len(rows) * 4e-5):
        fitted = _fitted(rows, covariance, spec, task.features, tuned=bool(free.any()))
    predictor = target.restored(fitted.predictor, fitted.leave_one_out)
    settings = Settings(
        kind=spec.kind,
        terms=written(covariance.kernel, task.features),
        ridge=covariance.ridge,
        shared_noise=covariance.shared or None,
        log_shift=spec.log_shift,
        leaves=fitted.leaves,
        max_rank=fitted.max_rank,
        intercept=True,
    )
    outcome = Outcome(
        predictor=predictor, settings=settings, solver=fitted.solver, effective_df=fitted.df, tuned_df=tuned.df
    )
    if task.folds is None:
        return outcome
    fixed = replace(spec, leaves=fitted.leaves, max_rank=fitted.max_rank)
    with step(0.9, 1):
        held_out, estimate = _held_out(task.folds, fitted, rows, order, covariance, fixed, task.features)
    tally = Tally(task.folds, 1)
    for repeat, predicted in enumerate(held_out):
        values = predictor.restored(predicted) if isinstance(predictor, Exponentiated) else predicted
        tally.add(task.folds.held, values[task.folds.held, None], repeat)
    return replace(outcome, candidates=tally.candidates([settings]), folds=task.folds, estimate=estimate)


@dataclass(frozen=True)
class _Target:
    """The target, or its logarithm."""

    rows: Rows
    shift: float | None

    def transformed(self, rows: Rows) -> Rows:
        if self.shift is None:
            return rows
        if rows.y.min() + self.shift <= 0:
            raise InputError(
                f"log_shift must be above {-rows.y.min():g}, since the target goes down to {rows.y.min():g}."
            )
        return replace(rows, y=np.log(rows.y + self.shift))

    def restored(self, predictor: Predictor, held_out: Array) -> Predictor:
        return predictor if self.shift is None else Exponentiated.of(predictor, self.rows, self.shift, held_out)


def _blocks_in_time(rows: Rows) -> list[Rows]:
    """A trend and a season show only over the whole span, so each block is drawn from all of it."""
    return [rows.take(slice(start, start + 700)) for start in (0, 700) if start == 0 or len(rows) >= start + 350]


def log_likelihood(task: Task, terms: list[Term]) -> float:
    """Of a series, at the terms' best settings, over that of noise alone."""
    rows = task.rows.take(shuffled(task.rows))
    blocks = _blocks_in_time(rows)
    return tune(rows, *prior_of(terms, rows, task.features, None), blocks).gain * sum(map(len, blocks))


def _fitted(
    rows: Rows, covariance: Covariance, spec: KernelRidge | KernelLogistic, names: list[str], tuned: bool
) -> _Fit:
    kernel, penalty, size = covariance.kernel, covariance.ridge, len(rows)
    cost = dense_cost(kernel, size)
    if not spec.leaves and size <= (spec.max_rank or (EXACT_ROWS if tuned else size)) and (cost + cost).affordable:
        exact = ExactFit(rows, kernel, penalty)
        curve = RidgeCurve.of(Expansion(kernel, rows.x, exact.coefficients, exact.intercept), rows, penalty, True, True)
        return _Fit(curve, Solver("cholesky", True, size), exact.df, exact.leave_one_out, exact, max_rank=spec.max_rank)
    rank = most_centres(kernel, size, min(spec.max_rank or _COARSE_RANK, size - 1), spectral=False)

    def on_centres(some: Rows) -> tuple[RidgeCurve, float]:
        solution = solve(some, Setting(kernel, penalty, max_rank=rank, with_df=True))
        return RidgeCurve.of(solution.expansion, some, penalty, True, False), solution.effective_df or rank

    wanted, fine = spec.leaves or (Leaves() if tuned and not spec.max_rank else None), None
    coarse, df = on_centres(rows.take(slice(_COARSE_ROWS)) if wanted else rows)
    left = np.empty(0)
    if wanted:
        first = rows.take(slice(_DENSE_ROWS))
        left = first.y - coarse.predict(first.x)
        fine = _tuned_leaves(replace(first, y=left), covariance, wanted, names, needed=spec.leaves is not None)
        if not fine and size > _COARSE_ROWS:
            (coarse, df), left = on_centres(rows), left[:0]
    if len(left) < size:
        left = np.append(left, rows.y[len(left) :] - coarse.predict(rows.x[len(left) :]))
    if not fine:
        solver = Solver("nystrom", False, len(coarse.expansion.centres))
        return _Fit(coarse, solver, df, rows.y - left / (1 - df / size), max_rank=rank)
    curve_of_leaves, held_out, fine_df = fit_leaves(coarse, replace(rows, y=left), fine.kernel, fine.ridge)
    leaves, solver = Leaves(terms=written(fine.kernel, names), ridge=fine.ridge), Solver("leaves", False, size)
    return _Fit(curve_of_leaves, solver, max(df, fine_df), held_out + rows.y - left, None, leaves, rank)


def _tuned_leaves(
    residuals: Rows, coarse: Covariance, spec: Leaves, names: list[str], needed: bool
) -> Covariance | None:
    """By default a rough kernel on the first term's features. None if the residuals are only noise."""
    columns, first = coarse.kernel.columns[0], coarse.kernel.terms[0]
    terms = spec.terms or [Term(kernel="matern12", features=[names[at] for at in columns])]
    prior, free = prior_of(terms, residuals, names, spec.ridge)
    if not free.any():
        return prior

    def at(widths: Array) -> Covariance:
        return replace(prior, kernel=replace(prior.kernel, terms=(prior.kernel.terms[0].at(widths),)))

    if not spec.terms:
        # Leaves resolve finer detail than the rows that the coarse kernel was tuned on could show.
        prior = at(np.minimum(first.bandwidth, 10 * prior.kernel.terms[0].bandwidth) / 3)
    members = leaves_of(residuals, prior.kernel, overlap=0.0)[1]
    chosen = np.linspace(0, len(members) - 1, min(_TUNING_LEAVES, len(members))).astype(int)
    blocks, own = [residuals.take(members[leaf]) for leaf in chosen], prior.kernel.terms[0]
    if not spec.terms:  # A kernel far wider than a leaf is a random walk there, and would never return to the curve.
        radius = np.median([np.linalg.norm(own.embedding(block.x[:, columns]).std(axis=0)) for block in blocks])
        prior = at(own.bandwidth * np.clip(radius / _LEAF_RADIUS, 1e-6, 1) ** 2)
    tuned = maximise(blocks, prior, free)
    return tuned.covariance if needed or tuned.gain > _WORTH_LEAVES else None


def _held_out(
    folds: Folds,
    fitted: _Fit,
    rows: Rows,
    order: Index,
    covariance: Covariance,
    spec: KernelRidge | KernelLogistic,
    names: list[str],
) -> tuple[Array, str | None]:
    """For each repeat and each row of the folds, with the settings as they are; and how, if it is an estimate."""
    predicted, places = np.full(folds.labels.shape, np.nan), np.argsort(order)
    if folds.scheme == "holdout":
        predicted[0, folds.held] = fitted.predictor.predict(folds.rows.x[folds.held])
        return predicted, None
    if folds.single:
        how = (
            "Each row was held out of its leaf, but not out of the coarse fit."
            if fitted.leaves
            else "The residuals were scaled up by their mean leverage."
        )
        return fitted.leave_one_out[places][None].repeat(folds.repeats, axis=0), None if fitted.exact else how
    joined = folds if fitted.exact else folds.joined(_MOST_REFITS)
    for split in joined.splits():
        train = np.sort(places[joined.train(split)])
        if fitted.exact and 2 * len(train) > len(rows):
            absent = (
                np.setdiff1d(np.arange(len(rows)), train, assume_unique=True)
                if folds.ordered
                else np.sort(places[split.held])
            )
            values = fitted.exact.held_out(absent)[absent.searchsorted(places[split.held])]
        else:
            values = _fitted(rows.take(train), covariance, spec, names, tuned=False).predictor.predict(
                folds.rows.x[split.held]
            )
        predicted[split.repeat, split.held] = values
    return (
        predicted,
        None if joined.count == folds.count else f"The folds were joined into {joined.count} for refitting.",
    )


def _by_solver(task: Task, spec: KernelRidge | KernelLogistic, rows: Rows) -> Outcome:
    """The likelihood of a working response sets the kernel, and cross-validation the ridge."""
    assert spec.terms
    if spec.leaves or spec.log_shift is not None or spec.shared_noise:
        raise InputError(
            "leaves, log_shift and shared_noise need least squares with an intercept and one positive ridge."
        )
    outputs = task.family.outputs(rows.y).T
    family = task.family if len(outputs) == 1 else Binomial()
    working = [family.working(replace(rows, y=y)) for y in outputs if len(outputs) == 1 or np.ptp(y) > 0]
    prior, free = prior_of(spec.terms, working[0], task.features, None)
    free[-2] = free.any()
    # Each block of rows serves a few classes in turn, each against the rest.
    parts = neighbourhoods(rows.take(slice(TUNING_ROWS)), prior.kernel)
    turns = max(min(len(working), 8 // len(parts)), 1)
    blocks = [
        working[(at * turns + turn) % len(working)].take(part) for at, part in enumerate(parts) for turn in range(turns)
    ]
    with step(0, 0.3, 0.3):
        tuned = tune(working[0], prior, free, blocks)
    kernel: Sum = tuned.covariance.kernel
    with step(0.3, 1):
        outcome = ridge.fit_kernels(task, spec, [kernel], {"terms": written(kernel, task.features)})
    return replace(outcome, tuned_df=tuned.df)
