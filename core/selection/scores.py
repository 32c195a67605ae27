"""From held-out predictions to each candidate's error."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.families import Family, Gaussian
from kernelwright.core.report import Settings
from kernelwright.core.selection.folds import Folds

LISTED_FOLDS = 1_000
"""Past this many, each fold's error would swell a reply and tell nothing more."""
_ERRORS = "errors", "standard_errors", "fold_errors", "repeat_errors"


@dataclass(frozen=True)
class Candidates:
    """Settings with their held-out errors. The first axis of every array runs over the settings."""

    settings: list[Settings]
    errors: Array
    """Infinite where not finite, so that such a candidate never wins."""
    standard_errors: Array
    fold_errors: Array
    """A column per fold of each repeat; none for leave-one-out, or past `LISTED_FOLDS`."""
    repeat_errors: Array
    unanswered: Index
    held_out: Array | None = None
    """The best one's predictions, of shape (repeats, rows of the folds[, classes]). NaN for an unscored row."""
    effective_df: float | None = None
    """The best one's, where scoring it gave that too."""
    gradient: Array | None = None
    """Of the best one's error, by log bandwidth, where that was asked for."""
    curvature: Array | None = None
    """The Gauss-Newton part of its Hessian, where the error is a sum of squares."""
    sparse: Index | None = None
    """The held-out rows whose windows are so sparse that the best one's damping may change their predictions."""
    extra_seconds: float = 0.0
    """What scoring the best one took beyond its plan, at the cost model's rates."""

    @property
    def best(self) -> int:
        return int(self.errors.argmin())

    @property
    def error(self) -> float:
        return float(self.errors.min())

    @property
    def chosen(self) -> Settings:
        return self.settings[self.best]

    @staticmethod
    def join(parts: Sequence["Candidates"]) -> "Candidates":
        """The parts must have been scored on the same rows."""
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in (*_ERRORS, "unanswered")
        }
        best = min(parts, key=lambda part: part.error)
        return replace(best, settings=[settings for part in parts for settings in part.settings], **joined)

    def anchored(self, measured: "Candidates") -> "Candidates":
        """These rough errors, each scaled as the best of them must be to equal its better measurement."""

        def scaled(estimates: Array, better: Array) -> Array:
            with np.errstate(all="ignore"):
                ratios = np.where(estimates == estimates[self.best], 1.0, estimates / estimates[self.best])
                return np.where(np.isfinite(ratios), ratios * better, estimates)

        unanswered = self.unanswered.copy()
        unanswered[self.best] = measured.unanswered[0]
        errors: dict[str, Any] = {name: scaled(getattr(self, name), getattr(measured, name)) for name in _ERRORS}
        return replace(measured, settings=self.settings, unanswered=unanswered, **errors)


def clearly_better(one: Candidates, other: Candidates, rows: Rows) -> bool:
    """Whether the first's held-out squared errors are the lower by two standard errors of their paired differences.

    A gain that rests on a few noisy rows has a standard error as large as itself.
    """
    assert one.held_out is not None
    assert other.held_out is not None
    gains = (rows.w * ((other.held_out - rows.y) ** 2 - (one.held_out - rows.y) ** 2)).mean(axis=0)
    gains = gains[np.isfinite(gains)]
    gains /= np.abs(gains).max(initial=0) or 1
    return bool(gains.sum() > 2 * gains.std() * len(gains) ** 0.5)


class Tally:
    """Sums the weighted losses of a path of candidates, a block of held-out rows at a time, from any thread.

    Only the rows that are added count, so a subset of the held-out rows gives an estimate.
    """

    def __init__(self, folds: Folds, width: int, family: Family | None = None) -> None:
        self._folds, self._family, self._lock = folds, family or Gaussian(), threading.Lock()
        self._blocks: list[tuple[int, Index | slice, Array]] = []
        self._by_row = folds.scheme == "loo" or folds.count == 1
        groups = 1 if self._by_row else folds.count
        self._weights = np.zeros((folds.repeats, groups))
        self._losses = np.zeros((folds.repeats, groups, width))
        self._moments = np.zeros((3, width))  # Σ w²·lossᵏ, for the standard error over rows
        self._rows = 0
        self._unanswered = np.zeros(width, dtype=np.intp)

    def add(self, held: Index | slice, predicted: Array, repeat: int = 0) -> "Tally":
        """Linear predictors: a row for each of `folds.rows[held]`, and a column per candidate. NaN is no answer."""
        rows, labels = self._folds.rows, self._folds.labels[repeat]
        y, w = rows.y[held, None], rows.w[held]
        moments = np.zeros_like(self._moments)
        with np.errstate(over="ignore", invalid="ignore"):
            losses, unanswered = self._family.error(y, predicted), None
            totals = w @ losses
            if np.isnan(totals).any():
                unanswered = np.isnan(predicted)
                means = self._folds.train_means[repeat, labels[held], None]
                predicted = np.where(unanswered, self._family.link(means), predicted)
                losses = self._family.error(y, predicted)
                totals = w @ losses
            if self._by_row:
                squares = w if rows.weights is None else w * w
                moments[0], moments[1] = squares.sum(), squares @ losses
                moments[2] = squares @ np.square(losses, out=losses)
                weights, totals = w.sum(keepdims=True), totals[None]
            else:
                own, count = labels[held], self._folds.count
                weights = np.bincount(own, w, count)
                if losses.shape[1] == 1:
                    totals = np.bincount(own, w * losses[:, 0], count).astype(np.float64)[:, None]
                else:
                    totals = np.asarray(csc_array((w, own, np.arange(len(w) + 1)), shape=(count, len(w))) @ losses)
        with self._lock:
            self._weights[repeat] += weights
            self._losses[repeat] += totals
            self._moments += moments
            self._rows += len(w)
            self._blocks.append((repeat, held, predicted))
            if unanswered is not None:
                self._unanswered += unanswered.sum(axis=0)
        return self

    def candidates(self, settings: list[Settings]) -> Candidates:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            repeat_errors = self._losses.sum(axis=1).T / self._weights.sum(axis=1)
            errors = repeat_errors.mean(axis=1)
            fold_errors = (self._losses / self._weights[..., None]).reshape(self._weights.size, -1).T
            if self._by_row:
                zeroth, first, second = self._moments
                variance = np.maximum(second - 2 * errors * first + errors**2 * zeroth, 0) / self._weights.sum() ** 2
                variance *= np.divide(self._rows, self._rows - 1)
            else:
                seen = fold_errors[:, self._weights.ravel() > 0]
                deviations = ((seen - seen.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)
                variance = deviations / (seen.shape[1] - 1) / (seen.shape[1] / self._folds.repeats)
        listed = self._folds.scheme != "loo" and self._weights.size <= LISTED_FOLDS
        errors, outputs = np.where(np.isfinite(errors), errors, np.inf), self._blocks[0][2].shape[2:]
        held_out = np.full(self._folds.labels.shape + outputs, np.nan)
        best = errors.argmin()
        for repeat, held, predicted in self._blocks:
            held_out[repeat, held] = self._family.mean(predicted[:, best])
        return Candidates(
            settings,
            errors,
            np.sqrt(variance),
            fold_errors if listed else np.empty((len(errors), 0)),
            np.where(np.isfinite(repeat_errors), repeat_errors, np.inf),
            self._unanswered // self._folds.repeats,
            held_out,
        )
