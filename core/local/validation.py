"""Cross-validation of a smoother, equal to refitting it without each fold."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.cost import SCORE
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.linalg.boxes import nearby_order
from kernelwright.core.local.damping import damped, undamped_precision
from kernelwright.core.local.design import Design
from kernelwright.core.local.methods import evaluate, evaluate_counting
from kernelwright.core.local.rates import SETUP_SECONDS, reference_seconds, seconds
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Queries, Smoother, Smoothing
from kernelwright.core.runtime import checkpoint, current, spread
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.selection.search import Domain, Trials

_FEW_ROWS = 150
"""So few make one tile, in any order."""
_WORTH_THREADS = 1e-3
"""Shorter evaluations are mostly Python, which threads cannot share."""
_LONG_SCORE = 0.12
"""Longer ones go one by one, with their rows shared out, so that progress moves and memory holds one."""


Method = Callable[[Smoother, Queries], Array]


def nearby_rows(rows: Rows, bandwidth: Array) -> Index:
    """The order that `Design` wants: sorted in one feature, neighbours together in more. NaN is an unknown bandwidth.

    In more, the rows are first sorted by a blend of their values, so that a sample ignores the order they came in.
    """
    if rows.x.shape[1] == 1:
        return nearby_order(rows.x)
    if len(rows) <= _FEW_ROWS:
        return np.arange(len(rows))
    gaps, blend = rows.x - rows.low, np.sqrt(np.arange(rows.x.shape[1]) + np.pi)
    spans = np.where(rows.high > rows.low, rows.high - rows.low, 1)
    order = np.argsort(gaps @ (blend / spans) + (rows.y - rows.mean) / (np.ptp(rows.y) or 1))
    # Unequal stretches keep the tree from choosing by rounding between features that are equally wide.
    widths = np.where(np.isnan(bandwidth), rows.scales, bandwidth) if np.isnan(bandwidth).any() else bandwidth
    widths = np.where(rows.levels, np.inf, widths * (1 + blend / 1e3))
    return order[nearby_order((gaps[order] / widths).clip(0, 1e100))]


def arranged(folds: Folds, bandwidth: Array) -> Folds:
    """The same folds in that order. Rows that tie in one feature are grouped by fold, so that they share points."""
    rows = folds.rows
    order = nearby_rows(rows, bandwidth)
    if folds.scheme == "loo" and folds.single:  # Its labels have no order to keep.
        return replace(folds, rows=rows.take(order), sources=folds.positions(order))
    if rows.x.shape[1] == 1 and not np.diff(rows.x[order, 0]).all():
        order = np.lexsort((folds.labels[0], rows.x[:, 0]))
    return replace(folds, rows=rows.take(order), labels=folds.labels[:, order], sources=folds.positions(order))


class Repeat:
    """One pass over the held-out rows."""

    def __init__(self, folds: Folds, repeat: int, held: Index, passes: float, design: Design) -> None:
        self.design = design
        self._held, self._own, self._positions = held, held, None
        if self.design.starts is not None:
            self._own, self._positions = np.unique(self.design.point_of(held), return_inverse=True)
        x = self.design.x if len(self._own) == len(self.design) else self.design.x[:, self._own]
        self._queries = Queries(x, self._own, passes=passes)
        labelled = self.design.on_line and not folds.single
        self._folds = np.unique(folds.labels[repeat, held]) if labelled else np.empty(0, dtype=np.intp)

    def _split_seconds(self, smoothing: Smoothing) -> float:
        """On a line, a few folds are quicker one by one, in linear time, than all at once with their pairs masked."""
        if not len(self._folds):
            return np.inf
        unlabelled = Smoother(replace(self.design, labels=None), smoothing)
        return len(self._folds) * (2 * SETUP_SECONDS + seconds(unlabelled, len(self._own) // len(self._folds)))

    def seconds(self, smoothing: Smoothing, gradient: bool) -> float:
        smoother, queries = Smoother(self.design, smoothing), self._queries
        direct = seconds(smoother, len(queries), derivatives=gradient)
        return min(self._split_seconds(smoothing), direct)

    def _splits(self, smoothing: Smoothing, gradient: bool) -> bool:
        return len(self._folds) > 0 and self._split_seconds(smoothing) <= self.seconds(smoothing, gradient)

    def calls(self, smoothing: Smoothing) -> int:
        """How many evaluations its answers take."""
        return len(self._folds) if self._splits(smoothing, False) else 1

    def _by_split(self, smoothing: Smoothing, method: Method) -> Array:
        labels, answers = self.design.labels, self._queries.blank()
        assert labels is not None
        for fold in self._folds:
            held = labels[self._own] == fold
            smoother = Smoother(self.design.only(labels < fold if self.design.ordered else labels != fold), smoothing)
            answers[:, held] = method(smoother, Queries(self._queries.x[:, held]))
        return answers

    def answers(self, smoothing: Smoothing, gradient: bool, method: Method = evaluate) -> Array:
        """A column for each held-out row."""
        design, smoother = self.design, Smoother(self.design, smoothing)
        if self._splits(smoothing, gradient):
            answers = self._by_split(smoothing, method)
        else:
            answers = method(smoother, replace(self._queries, extra="gradient") if gradient else self._queries)
        if self._positions is None:
            return answers
        answers = answers.take(self._positions, axis=1)
        if design.labels is None:
            self._restore_ties(answers, self._own[self._positions])
        return answers

    def _restore_ties(self, answers: Array, own: Index) -> None:
        """Put back the other rows of each left-out point. Lying at the query, they join the fit as a weighted mean."""
        design, rows = self.design, self.design.rows
        w, y = rows.w[self._held], rows.y[self._held] - design.offset
        others, precision = design.w[own] - w, np.fmax(answers[PRECISION], 0)
        pooled = precision * np.nan_to_num(answers[VALUE]) + design.values[1, own] - w * y
        answers[PRECISION] = precision + others
        np.divide(pooled, answers[PRECISION], out=answers[VALUE], where=others > 0)


class Validator:
    """Scores smoothings on the held-out rows of arranged folds, or on `most` of them, against all their training rows.

    `passes` is about how many scores the whole job will ask for.
    """

    def __init__(self, folds: Folds, most: int | None = None, passes: float = 1) -> None:
        self.folds, self.passes = folds, passes
        self.held = folds.held if most is None else folds.held[sample(len(folds.held), most)]
        self.whole = len(self.held) == len(folds.held)

    @cached_property
    def repeats(self) -> list[Repeat]:
        folds = self.folds
        designs = (Design.of(folds.rows, None if folds.single else labels, folds.ordered) for labels in folds.labels)
        return [Repeat(folds, repeat, self.held, self.passes, design) for repeat, design in enumerate(designs)]

    @property
    def design(self) -> Design:
        return self.repeats[0].design

    @property
    def may_bin(self) -> bool:
        """Whether errors on binned rows can stand in for these."""
        return self.design.on_line and self.folds.scheme == "loo" and self.folds.single

    def seconds(self, smoothing: Smoothing, gradient: bool = False) -> float:
        once = self.repeats[0].seconds(smoothing, gradient) + 2 * SCORE * len(self.held) + 3 * SETUP_SECONDS
        return len(self.repeats) * once

    def score(self, smoothing: Smoothing, gradient: bool = False) -> Candidates:
        rows, tally, count = self.folds.rows, Tally(self.folds, 1), len(self.repeats)
        held = slice(None) if len(self.held) == len(rows) else self.held
        w, effective_df, jacobians, residuals = rows.w[held], None, [], []
        sparse = np.zeros(len(w), np.bool_)
        retaken = []

        def method(smoother: Smoother, queries: Queries) -> Array:
            answers, again = evaluate_counting(smoother, queries)
            retaken.append(reference_seconds(smoother, again))
            return answers

        for position, repeat in enumerate(self.repeats):
            checkpoint()
            answers = repeat.answers(smoothing, gradient, method)
            if smoothing.damped and smoothing.degree:
                sparse |= ~(answers[PRECISION] >= undamped_precision(repeat.design))
            predicted = np.add(answers[VALUE], repeat.design.offset, out=answers[VALUE])
            tally.add(held, predicted[:, None], position)
            if gradient:
                known = np.isfinite(answers[EXTRA]).all(axis=0) & np.isfinite(predicted)
                roots = np.sqrt(2 * w[known] / count / w.sum())
                jacobians.append(answers[EXTRA][:, known] * roots)
                residuals.append((predicted - rows.y[held])[known] * roots)
            if self.folds.single:
                effective_df = float(np.mean(w / (w + np.fmax(answers[PRECISION], 0)))) * len(rows)
        scored = tally.candidates([smoothing.settings])
        scored = replace(scored, effective_df=effective_df, sparse=self.held[sparse], extra_seconds=sum(retaken))
        if not gradient:
            return scored
        jacobian = np.hstack(jacobians)
        with np.errstate(all="ignore"):
            return replace(scored, gradient=jacobian @ np.concatenate(residuals), curvature=jacobian @ jacobian.T)

    def damped(self, smoothing: Smoothing, scored: Candidates) -> Candidates:
        """With the smoothing's held-out predictions as its damped fit makes them."""
        if scored.held_out is None or scored.sparse is None or not len(scored.sparse):
            return scored
        held_out, sparse = scored.held_out.copy(), scored.sparse
        for position, repeat in enumerate(self.repeats):
            predicted = Repeat(self.folds, position, sparse, 1, repeat.design).answers(smoothing, False, damped)[VALUE]
            held_out[position, sparse] = np.where(
                np.isnan(predicted), held_out[position, sparse], predicted + repeat.design.offset
            )
        return replace(scored, held_out=held_out)

    def score_all(self, smoothings: list[Smoothing]) -> list[Candidates]:
        total = sum(map(self.seconds, smoothings)) if len(smoothings) >= 4 else 0.0
        longest = np.inf if current().cluster and self.design.on_line else _LONG_SCORE
        calls = len(smoothings) * (self.repeats[0].calls(smoothings[0]) if total else 1)
        if _WORTH_THREADS * calls < total < longest * len(smoothings):
            return spread(type(self).score, self, smoothings, total * max(self.passes / len(smoothings), 1))
        return [*map(self.score, smoothings)]

    def trials(self, pattern: Smoothing, domain: Domain) -> Trials:
        def score(bandwidths: list[Array], gradient: bool) -> list[Candidates]:
            smoothings = [*map(pattern.at, bandwidths)]
            return [self.score(each, gradient) for each in smoothings] if gradient else self.score_all(smoothings)

        # The largest of p squared normal deviates is about 2·log p.
        return Trials(domain, score, 0.0 if self.folds.strict else 2 * np.log(max(len(domain), 1)) / len(self.held))
