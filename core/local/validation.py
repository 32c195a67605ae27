"""Cross-validation of a smoother, equal to refitting it without each fold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.linalg.boxes import nearby_order
from kernelwright.core.local.methods import answer
from kernelwright.core.local.rates import seconds
from kernelwright.core.local.sites import Sites
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Question, Smoother, Smoothing
from kernelwright.core.report import Settings
from kernelwright.core.runtime import current, spread, stage
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.scores import Candidates, Tally

_FEW_ROWS = 150
_SPLIT_SECONDS = 3e-4
_SCORE_SECONDS = 4e-4
_MANY_PAIRS = 100_000
"""From here weights are rounded to single precision, which moves a pooled error by about 1e-8 of itself."""
_WORTH_THREADS = 1e-3
"""Shorter scores are mostly Python, which threads cannot share."""
_LONG_SCORE = 0.12


def settings_of(smoothing: Smoothing) -> Settings:
    return Settings(
        kind="local_polynomial" if smoothing.degree else "nadaraya_watson",
        kernel=smoothing.kernel,
        bandwidth=smoothing.bandwidth.tolist(),
        degree=smoothing.degree or None,
    )


def nearby_rows(rows: Rows, bandwidth: Array) -> Index:
    """The order that `Sites` wants: sorted in one feature, neighbours together in more. NaN is an unknown bandwidth.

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
    """The same folds in that order. Rows that tie in one feature are grouped by fold, so that they share sites."""
    rows = folds.rows
    order = nearby_rows(rows, bandwidth)
    if folds.scheme == "loo" and folds.single:  # Its labels have no order to keep.
        return replace(folds, rows=rows.take(order))
    if rows.x.shape[1] == 1 and not np.diff(rows.x[order, 0]).all():
        order = np.lexsort((folds.labels[0], rows.x[:, 0]))
    return replace(folds, rows=rows.take(order), labels=folds.labels[:, order])


@dataclass(frozen=True)
class Score:
    smoothing: Smoothing
    candidate: Candidates
    effective_df: float | None
    """Where it comes free, from leave-one-out."""
    gradient: Array | None
    """Of the error, by log bandwidth, if it was asked for."""

    @property
    def error(self) -> float:
        return self.candidate.error


class Repeat:
    """One pass over the held-out rows."""

    def __init__(self, folds: Folds, repeat: int, held: Index, passes: float) -> None:
        self.sites = Sites.of(folds.rows, None if folds.single else folds.labels[repeat], folds.ordered)
        self._held, self._own, self._positions = held, held, None
        if self.sites.starts is not None:
            self._own, self._positions = np.unique(self.sites.site_of(held), return_inverse=True)
        x = self.sites.x if len(self._own) == len(self.sites) else self.sites.x[:, self._own]
        self._question = Question(x, self._own, quick=len(self._own) * len(self.sites) >= _MANY_PAIRS, passes=passes)
        labelled = self.sites.on_line and not folds.single
        self._folds = np.unique(folds.labels[repeat, held]) if labelled else np.empty(0, dtype=np.intp)

    def _split_seconds(self, smoothing: Smoothing) -> float:
        """On a line, a few folds are quicker one by one, in linear time, than all at once with their pairs masked."""
        if not len(self._folds):
            return np.inf
        unlabelled = Smoother(replace(self.sites, labels=None), smoothing)
        return len(self._folds) * (_SPLIT_SECONDS + seconds(unlabelled, len(self._own) // len(self._folds)))

    def seconds(self, smoothing: Smoothing, gradient: bool) -> float:
        smoother, question = Smoother(self.sites, smoothing), self._question
        direct = seconds(smoother, len(question), quick=question.quick, derivatives=gradient)
        return min(self._split_seconds(smoothing), direct)

    def _by_split(self, smoothing: Smoothing) -> Array:
        labels, answers = self.sites.labels, self._question.blank()
        assert labels is not None
        for done, fold in enumerate(self._folds):
            held = labels[self._own] == fold
            smoother = Smoother(self.sites.only(labels < fold if self.sites.ordered else labels != fold), smoothing)
            with stage(done / len(self._folds), (done + 1) / len(self._folds)):
                answers[:, held] = answer(smoother, Question(self._question.x[:, held]))
        return answers

    def answers(self, smoothing: Smoothing, gradient: bool) -> Array:
        """A column for each held-out row."""
        sites, smoother = self.sites, Smoother(self.sites, smoothing)
        if len(self._folds) and self._split_seconds(smoothing) <= self.seconds(smoothing, gradient):
            answers = self._by_split(smoothing)
        else:
            answers = answer(smoother, replace(self._question, extra="gradient") if gradient else self._question)
        if self._positions is None:
            return answers
        answers = answers.take(self._positions, axis=1)
        if sites.labels is None:
            self._restore_ties(answers, self._own[self._positions])
        return answers

    def _restore_ties(self, answers: Array, own: Index) -> None:
        """Put back the other rows of each left-out site. Lying at the query, they join the fit as a weighted mean."""
        sites, rows = self.sites, self.sites.rows
        w, y = rows.w[self._held], rows.y[self._held] - sites.offset
        others, precision = sites.w[own] - w, np.fmax(answers[PRECISION], 0)
        pooled = precision * np.nan_to_num(answers[VALUE]) + sites.values[1, own] - w * y
        answers[PRECISION] = precision + others
        np.divide(pooled, answers[PRECISION], out=answers[VALUE], where=others > 0)


class Scorer:
    """Scores smoothings on the held-out rows of arranged folds, or on `most` of them, against all their training rows.

    `passes` is about how many scores the whole job will ask for.
    """

    def __init__(self, folds: Folds, most: int | None = None, passes: float = 1) -> None:
        self.folds, self.passes = folds, passes
        self.held = folds.held if most is None else folds.held[sample(len(folds.held), most)]
        self.whole = len(self.held) == len(folds.held)

    @cached_property
    def repeats(self) -> list[Repeat]:
        return [Repeat(self.folds, repeat, self.held, self.passes) for repeat in range(self.folds.repeats)]

    @property
    def sites(self) -> Sites:
        return self.repeats[0].sites

    def seconds(self, smoothing: Smoothing, gradient: bool = False) -> float:
        once = self.repeats[0].seconds(smoothing, gradient) + 30e-9 * len(self.held) + _SCORE_SECONDS
        return len(self.repeats) * once

    def score(self, smoothing: Smoothing, gradient: bool = False) -> Score:
        rows, tally, count = self.folds.rows, Tally(self.folds, 1), len(self.repeats)
        held = slice(None) if len(self.held) == len(rows) else self.held
        w, slope, effective_df = rows.w[held], np.zeros(rows.x.shape[1]), None
        for position, repeat in enumerate(self.repeats):
            with stage(position / count, (position + 1) / count):
                answers = repeat.answers(smoothing, gradient)
            predicted = np.add(answers[VALUE], repeat.sites.offset, out=answers[VALUE])
            tally.add(held, predicted[:, None], position)
            if gradient:
                with np.errstate(all="ignore"):
                    pulls = answers[EXTRA] * (w * (predicted - rows.y[held]))
                slope += pulls.sum(axis=1, where=np.isfinite(pulls)) * (2 / count / w.sum())
            if self.folds.single:
                effective_df = float(np.mean(w / (w + np.fmax(answers[PRECISION], 0)))) * len(rows)
        return Score(smoothing, tally.candidates([settings_of(smoothing)]), effective_df, slope if gradient else None)

    def score_all(self, smoothings: list[Smoothing]) -> list[Score]:
        total = sum(map(self.seconds, smoothings)) if len(smoothings) >= 4 else 0.0
        # Long scores go one by one, with their rows shared out, so that progress moves and memory holds one.
        longest = np.inf if current().cluster and self.sites.on_line else _LONG_SCORE
        if _WORTH_THREADS * len(smoothings) < total < longest * len(smoothings):
            return spread(Scorer.score, self, smoothings, total * max(self.passes / len(smoothings), 1))
        scores = []
        for done, smoothing in enumerate(smoothings):
            with stage(done / len(smoothings), (done + 1) / len(smoothings)):
                scores.append(self.score(smoothing))
        return scores


def anchored(rough: Candidates, best: Candidates) -> Candidates:
    """Rough errors, each scaled as the best of them must be to equal its better measurement."""

    def scaled(estimates: Array, measured: Array) -> Array:
        reference = estimates[rough.best]
        with np.errstate(all="ignore"):
            ratios = np.where(estimates == reference, 1.0, estimates / reference)
            result: Array = np.where(np.isfinite(ratios), ratios * measured, estimates)
        result[rough.best] = measured[0]
        return result

    unanswered = rough.unanswered.copy()
    unanswered[rough.best] = best.unanswered[0]
    fields = "errors", "standard_errors", "fold_errors", "repeat_errors"
    errors = {name: scaled(getattr(rough, name), getattr(best, name)) for name in fields}
    return Candidates(settings=rough.settings, unanswered=unanswered, **errors)
