"""Nadaraya-Watson and local polynomials: choose the settings within the budget, and keep the rows."""

from dataclasses import replace
from math import comb

import numpy as np

from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import BudgetError
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.local.auto import search, search_seconds
from kernelwright.core.local.curve import LocalCurve
from kernelwright.core.local.methods import answer
from kernelwright.core.local.rates import seconds
from kernelwright.core.local.sites import Sites
from kernelwright.core.local.smoother import PRECISION, Question, Smoother, Smoothing
from kernelwright.core.local.space import Found, Space
from kernelwright.core.local.validation import Score, Scorer, anchored, arranged, nearby_rows, settings_of
from kernelwright.core.report import Solver
from kernelwright.core.runtime import current, stage
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import values
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.spec import LocalPolynomial, NadarayaWatson, kernels

MOST_TERMS = 300
_FEWEST_HELD = 300
_PASSES_A_SEARCH = 30
_SEARCH, _ROUGH, _FINAL = 0.55, 0.2, 0.25
"""Shares of the time budget."""


def fit(task: Task, spec: NadarayaWatson | LocalPolynomial) -> Outcome:
    degrees = [int(degree) for degree in values(spec.degree)] if isinstance(spec, LocalPolynomial) else [0]
    _check_terms(task.rows, max(degrees))
    patterns = [Smoothing(k, d, bandwidth) for k in kernels(spec) for d in degrees for bandwidth in task.bandwidths]
    if task.folds is None:
        return _outcome(task.rows.take(nearby_rows(task.rows, patterns[0].bandwidth)), patterns[0])
    guess = np.median(task.bandwidths, axis=0) if len(task.bandwidths) > 1 else task.bandwidths[0]
    with stage(0, 0.02):
        folds = arranged(task.folds, guess)
    spaces = [Space(folds.rows, pattern) for pattern in patterns if np.isnan(pattern.bandwidth).any()]
    fixed = [pattern for pattern in patterns if not np.isnan(pattern.bandwidth).any()]
    scorer = _within_budget(folds, fixed, spaces)
    with stage(0.02, 0.98 if scorer.whole and folds.single else 0.75):
        found = _searched(scorer, fixed, spaces)
    winner = min(found, key=lambda one: one.best.error)
    best, candidates = winner.best, Candidates.join([one.candidates for one in found])
    estimates = ["The search ran on binned rows, so the errors of candidates but the chosen one are estimates."]
    estimates *= any(one.binned for one in found)
    if not scorer.whole:
        with stage(0.75, 0.9):
            best, estimate = _rescored(scorer, best)
        candidates, estimates = anchored(candidates, best.candidate), [estimate]
    same_rows = folds.scheme != "holdout" and len(folds.rows) == len(task.rows)
    rows = folds.rows if same_rows else task.rows.take(nearby_rows(task.rows, best.smoothing.bandwidth))
    with stage(0.98 if scorer.whole and folds.single else 0.9, 1):
        effective_df = _effective_df(rows, best.smoothing) if best.effective_df is None else best.effective_df
    space = spaces[found.index(winner) - len(fixed)] if found.index(winner) >= len(fixed) else None
    return replace(
        _outcome(rows, best.smoothing),
        candidates=candidates,
        effective_df=effective_df,
        estimate=" ".join(estimates) or None,
        notices=space.edges(best.smoothing.bandwidth, task.features) if space and best.error > 0 else [],
    )


def _outcome(rows: Rows, smoothing: Smoothing) -> Outcome:
    return Outcome(
        curve=LocalCurve(rows, smoothing.kernel, smoothing.degree, smoothing.bandwidth),
        settings=settings_of(smoothing),
        solver=Solver("linear_time_sums" if rows.levels == (0,) else "tiled_sums", exact=True),
    )


def _check_terms(rows: Rows, degree: int) -> None:
    numeric = rows.levels.count(0)
    terms = comb(numeric + degree, degree)
    what = f"A polynomial of degree {degree} in {numeric} numeric features has {terms:,} terms"
    remedy = "lower the degree, use fewer features, or choose kernel_ridge."
    if terms > MOST_TERMS:
        raise BudgetError(f"{what}, and a local fit takes at most {MOST_TERMS}: {remedy}")
    if degree and 16 * terms * len(rows) > current().memory:
        raise BudgetError(f"{what}, which for {len(rows):,} rows pass the memory limit: {remedy}")


def _within_budget(folds: Folds, fixed: list[Smoothing], spaces: list[Space]) -> Scorer:
    """Score on as many of the held-out rows as the time budget allows."""

    def cost(scorer: Scorer) -> float:
        some = [fixed[position] for position in sample(len(fixed), 50)]
        grid = sum(map(scorer.seconds, some)) * len(fixed) / max(len(some), 1)
        return grid + sum(search_seconds(space, scorer) for space in spaces)

    runtime, passes = current(), len(fixed) + _PASSES_A_SEARCH * len(spaces)
    scorer = Scorer(folds, passes=passes)
    planned = cost(scorer)
    if planned > _SEARCH * runtime.time_budget:
        affordable = int(len(folds.held) * _SEARCH * runtime.time_budget / planned)
        partial = Scorer(folds, max(affordable, _FEWEST_HELD), passes)
        if cost(partial) < 0.7 * planned:  # Along a line, gathering each fold's training rows can be most of the cost.
            scorer, planned = partial, cost(partial)
    if planned > runtime.time_limit:
        raise BudgetError(
            f"Cross-validating about {passes:,} candidate(s) on {len(folds.rows):,} rows would take {planned:,.0f} s, "
            f"past the limit of {runtime.time_limit:g} s: use fewer rows, candidates, folds or repeats."
        )
    return scorer


def _searched(scorer: Scorer, fixed: list[Smoothing], spaces: list[Space]) -> list[Found]:
    """What each fixed smoothing scored, then what each search found."""
    ends = np.cumsum([len(fixed)] + [_PASSES_A_SEARCH] * len(spaces))
    ends = ends / ends[-1]
    with stage(0, ends[0]):
        found = [Found(score, score.candidate) for score in scorer.score_all(fixed)]
    for space, start, end in zip(spaces, ends, ends[1:], strict=False):
        with stage(start, end):
            found.append(search(space, scorer, _ROUGH * current().time_budget / len(spaces)))
    return found


def _rescored(scorer: Scorer, best: Score) -> tuple[Score, str]:
    """The winner's error on more of the held-out rows, and a sentence on what was done."""
    total, searched = len(scorer.folds.held), len(scorer.held)
    final = Scorer(scorer.folds, int(searched * _FINAL * current().time_budget / scorer.seconds(best.smoothing)))
    estimate = (
        f"Candidates were compared on {searched:,} of the {total:,} held-out rows, each with all its training rows"
    )
    if len(final.held) < 1.5 * searched and not final.whole:
        return best, f"{estimate}."
    rows = "all" if final.whole else f"{len(final.held):,}"
    return final.score(best.smoothing), f"{estimate}, then scaled to the chosen one's error on {rows} of them."


def _effective_df(rows: Rows, smoothing: Smoothing) -> float:
    """The trace of the smoother matrix: over all the rows, or as many as the budget allows."""
    smoother = Smoother(sites := Sites.of(rows), smoothing)
    affordable = len(sites) * 0.1 * current().time_budget / seconds(smoother, len(sites))
    some = sample(len(sites), max(int(affordable), _FEWEST_HELD))
    precision = answer(smoother, Question(sites.x[:, some]))[PRECISION]
    return float(np.mean(sites.w[some] / np.fmax(precision, sites.w[some]))) * len(sites)
