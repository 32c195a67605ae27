"""Nadaraya-Watson and local polynomials: choose the settings within the budget, and keep the rows."""

from dataclasses import replace
from itertools import product
from math import comb
from typing import TypeVar

import numpy as np

from kernelwright.core.cost import Cost
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.local.aicc import Aicc
from kernelwright.core.local.curve import LocalCurve
from kernelwright.core.local.design import Design
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.methods import evaluate
from kernelwright.core.local.rates import seconds
from kernelwright.core.local.search import SCAN_PASSES, domain_of, scan
from kernelwright.core.local.several import REFINING_PASSES, search_several
from kernelwright.core.local.smoother import PRECISION, Queries, Smoother, Smoothing
from kernelwright.core.local.span_search import scan_spans, span_domain, span_scales
from kernelwright.core.local.validation import Validator, arranged, nearby_rows
from kernelwright.core.report import Notice, Solver
from kernelwright.core.runtime import current, step
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import values
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import Domain, lowest_of
from kernelwright.core.spec import LocalPolynomial, NadarayaWatson, kernels

MOST_TERMS = 300
"""Each window's solve takes time in their cube."""
_FEWEST_HELD = 300
"""An error on fewer held-out rows is too noisy to search."""
_SEARCH, _EXPLORING, _FINAL = 0.55, 0.2, 0.25
"""Shares of the time budget."""
_AICC_OF_MEANS = Notice(
    "aicc_of_means", "AICc was taken over the means of the repeated rows. To take it over the rows, name a cv.scheme."
)

Scorer = TypeVar("Scorer", bound=Validator)


def fit(task: Task, spec: NadarayaWatson | LocalPolynomial) -> Outcome:
    patterns, notices = _patterns(task, spec), []
    if spec.criterion and (len(patterns) > 1 or patterns[0].undecided):
        patterns = [_lowest_aicc(task.rows, patterns)]
        notices = [_AICC_OF_MEANS] * _merged(task.rows)
    if task.folds is None:
        rows = task.rows.take(nearby_rows(task.rows, patterns[0].bandwidth))
        effective_df = _effective_df(rows, patterns[0]) if spec.criterion else None
        return replace(_outcome(rows, patterns[0]), effective_df=effective_df)
    return replace(_validated(task.rows, task.folds, patterns), notices=notices)


def _patterns(task: Task, spec: NadarayaWatson | LocalPolynomial) -> list[Smoothing]:
    """The crossed grids, with NaN for what is `auto`."""
    degrees = [int(degree) for degree in values(spec.degree)] if isinstance(spec, LocalPolynomial) else [0]
    _check_terms(task.rows, max(degrees))
    damped = not spec.fixes_bandwidth if spec.damped is None else spec.damped
    if spec.span is not None:  # A Gaussian has no edge to put at a row.
        compact = dict.fromkeys("tricube" if kernel == "gaussian" else kernel for kernel in kernels(spec))
        scales, merged = span_scales(task.rows, _merged(task.rows)), _merged(task.rows)
        crossed = product(compact, degrees, values(spec.span).tolist())
        return [Smoothing(kernel, degree, scales, span, merged, damped) for kernel, degree, span in crossed]
    widen = {kernel: KERNELS[kernel].canonical if spec.bandwidth == "plug_in" else 1 for kernel in kernels(spec)}
    return [Smoothing(k, d, h * widen[k], damped=damped) for k, d, h in product(widen, degrees, task.bandwidths)]


def _merged(rows: Rows) -> bool:
    """Whether these are the means of replicates, whose weights count the table's rows."""
    return rows.copies > 1 and not (rows.w % 1).any() and float(rows.w.sum()) == round(rows.copies * len(rows))


def _arranged(folds: Folds, patterns: list[Smoothing]) -> tuple[Folds, list[Domain]]:
    """With the domain of each pattern, if they are to be searched."""
    folds = arranged(folds, np.median([pattern.bandwidth for pattern in patterns], axis=0))
    domain = domain_of if patterns[0].span is None else span_domain
    return folds, [domain(folds.rows, pattern) for pattern in patterns if pattern.undecided]


def _lowest_aicc(rows: Rows, patterns: list[Smoothing]) -> Smoothing:
    folds, domains = _arranged(Folds("loo", rows, np.arange(len(rows))[None], len(rows)), patterns)
    validator, planned = _within_budget(Aicc, folds, patterns, domains)
    with step(0, 0.9, planned):
        scored, _ = _searched(validator, patterns, domains)
    position = int(np.argmin([each.error for each in scored]))
    best = patterns[position].of(scored[position].chosen)
    if not np.isfinite(scored[position].error):
        raise InputError(
            "criterion: AICc needs over two more rows than degrees of freedom. Leave it out, or smooth more."
        )
    return validator.polished(best, domains[position]) if domains and best.span is None else best


def _validated(every: Rows, folds: Folds, patterns: list[Smoothing]) -> Outcome:
    """Candidates are compared by the textbook formula. The winner's held-out predictions are those of its own fit."""
    folds, domains = _arranged(folds, patterns)
    validator, planned = _within_budget(Validator, folds, patterns, domains)
    with step(0, 0.95 if validator.whole else 0.75, planned):
        scored, binned = _searched(validator, patterns, domains)
    position, candidates = int(np.argmin([each.error for each in scored])), Candidates.join(scored)
    best = patterns[position].of(candidates.chosen)
    estimate = "The search ran on binned rows, so the errors of candidates but the chosen one are estimates." * binned
    if not validator.whole:
        with step(0.75, 0.95, _FINAL * current().time_budget):
            validator, candidates, estimate = _rescored(validator, candidates, best)
    candidates = validator.damped(best, candidates)
    same_rows = folds.scheme != "holdout" and len(folds.rows) == len(every)
    rows = folds.rows if same_rows else every.take(nearby_rows(every, best.bandwidth))
    domain = domains[position] if domains else None
    return replace(
        _outcome(rows, best),
        candidates=candidates,
        folds=folds,
        searched=np.array([domain.at(domain.low), domain.at(domain.high)]) if domain else None,
        effective_df=_effective_df(rows, best) if candidates.effective_df is None else candidates.effective_df,
        estimate=estimate or None,
    )


def _outcome(rows: Rows, smoothing: Smoothing) -> Outcome:
    several = "tiled_sums" if smoothing.span is None else "nearest_rows"
    return Outcome(
        predictor=LocalCurve(rows, **vars(smoothing)),
        settings=smoothing.settings,
        solver=Solver("linear_time_sums" if rows.levels == (0,) else several, exact=True),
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


def _within_budget(
    kind: type[Scorer], folds: Folds, patterns: list[Smoothing], domains: list[Domain]
) -> tuple[Scorer, float]:
    """Score on as many of the held-out rows as the time budget allows. With the seconds that this should take."""
    dimensions = len(domains[0]) if domains else 0
    passes = len(patterns) * (1, SCAN_PASSES, REFINING_PASSES)[min(dimensions, 2)]
    some = [patterns[at].at(domains[at].centre) if domains else patterns[at] for at in sample(len(patterns), 50)]

    def cost(validator: Validator) -> float:
        return passes * float(np.mean([validator.seconds(each, gradient=dimensions > 1) for each in some]))

    validator, allowed = kind(folds, passes=max(passes, 30 * len(domains))), _SEARCH * current().time_budget
    if (planned := cost(validator)) > allowed:
        partial = kind(folds, max(int(len(folds.held) * allowed / planned), _FEWEST_HELD), validator.passes)
        if cost(partial) < 0.7 * planned:  # Along a line, gathering each fold's training rows can be most of the cost.
            validator, planned = partial, cost(partial)
    if planned > current().time_limit:
        work = f"Cross-validating about {passes:,} candidate(s) on {len(folds.rows):,} rows"
        raise BudgetError(f"{work} {Cost(planned).beside_limits()}: use fewer rows, candidates, folds or repeats.")
    return validator, planned


def _searched(validator: Validator, patterns: list[Smoothing], domains: list[Domain]) -> tuple[list[Candidates], bool]:
    """Each pattern's candidates, and whether any search ran in bins."""
    if not domains or not len(domains[0]):
        fixed = [each.at(domain.centre) for each, domain in zip(patterns, domains, strict=False)] or patterns
        return lowest_of(lambda run: validator.score_all(fixed[run]), len(fixed)), False
    pairs = list(zip(patterns, domains, strict=True))
    if len(domains[0]) > 1:
        spare = _EXPLORING * current().time_budget / len(patterns)
        return [search_several(validator, *pair, spare) for pair in pairs], False
    scans = [(scan if patterns[0].span is None else scan_spans)(validator, *pair) for pair in pairs]
    return [scored for scored, _ in scans], any(binned for _, binned in scans)


def _rescored(validator: Validator, candidates: Candidates, best: Smoothing) -> tuple[Validator, Candidates, str]:
    """Scaled to the winner's error on more of the held-out rows, with a sentence on what was done."""
    total, searched = len(validator.folds.held), len(validator.held)
    final = Validator(validator.folds, int(searched * _FINAL * current().time_budget / validator.seconds(best)))
    said = f"Candidates were compared on {searched:,} of the {total:,} held-out rows, each with all its training rows"
    if len(final.held) < 1.5 * searched and not final.whole:
        return validator, candidates, f"{said}."
    rows = "all" if final.whole else f"{len(final.held):,}"
    said += f", then scaled to the chosen one's error on {rows} of them."
    return final, candidates.anchored(final.score(best)), said


def _effective_df(rows: Rows, smoothing: Smoothing) -> float:
    """The trace of the smoother matrix: over all the rows, or as many as the budget allows."""
    smoother = Smoother(design := Design.of(rows), smoothing)
    affordable = len(design) * 0.1 * current().time_budget / seconds(smoother, len(design))
    some = sample(len(design), max(int(affordable), _FEWEST_HELD))
    precision = evaluate(smoother, Queries(design.x[:, some]))[PRECISION]
    return float(np.mean(design.w[some] / np.fmax(precision, design.w[some]))) * len(design)
