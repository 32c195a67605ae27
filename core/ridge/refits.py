"""A real refit for each fold, on shared features. Only each fold's Gram matrix is its own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.ridge.spectrum import Problem, moments
from kernelwright.core.selection.folds import Folds

BATCH_VALUES = 2**22
"""In the Gram matrices that are held at once."""
_MOST_FOLDS = 256
"""Summing the others' moments takes time in the square of a batch's folds."""
_SMALL_VALUES = 2**17
"""Up to here, folds are padded to one size and multiplied in one call."""
_BLOCK_ROWS = 8_192
"""Bounds the copy of the held-out rows' features."""


@dataclass(frozen=True)
class Batch:
    """Some folds of one repeat, with the problem on each one's training rows."""

    repeat: int
    features: Array
    held: Index
    """Shape (folds, rows), padded with −1."""
    trained: Array
    """How many rows each fold trains on."""
    problem: Problem

    def predictions(self, thetas: Array) -> Iterator[tuple[Index, Array]]:
        """Blocks of held-out rows, and their predictions for θ of shape (folds, rank, candidates)."""
        intercepts = self.problem.intercepts(thetas)
        if self.held.size * self.features.shape[1] <= _SMALL_VALUES and self.held.size <= _BLOCK_ROWS:
            real = self.held >= 0
            yield self.held[real], (self.features[self.held] @ thetas + intercepts[:, None])[real]
            return
        for padded, theta, intercept in zip(self.held, thetas, intercepts, strict=True):
            held = padded[padded >= 0]
            for run in runs(len(held), _BLOCK_ROWS):
                yield held[run], self.features[held[run]] @ theta + intercept


def members(labels: Index, count: int) -> tuple[Index, Index, Index]:
    """The rows in order of their folds; and each fold's start in that order, and size."""
    sizes = np.bincount(labels + 1, minlength=count + 1)
    return np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1], sizes[1:]


def batches(folds: Folds, features: Array, intercept: bool, repeat: int, which: Index) -> Iterator[Batch]:
    """The folds `which`, which must be all of them where the scheme is ordered. Nothing is subtracted, so a held-out
    outlier leaves no rounding error behind in its training set."""
    rows, labels, width = folds.rows, folds.labels[repeat], features.shape[1] + 2
    order, starts, sizes = members(labels, folds.count)
    length = np.clip(min(BATCH_VALUES // width**2, 4 * BATCH_VALUES // sizes.max()), 1, _MOST_FOLDS)
    for run in runs(len(which), int(length)):
        some = which[run]
        places = np.arange(sizes[some].max())
        held = np.where(places < sizes[some, None], order.take(starts[some, None] + places, mode="clip"), -1)
        if held.size * width <= _SMALL_VALUES:
            z = np.ones((*held.shape, width))
            z[..., :-2], z[..., -2] = features[held], rows.y[held]
            z *= (np.sqrt(rows.w[held]) * (held >= 0))[..., None]
            own = z.mT @ z
        else:
            own = np.array([moments(features, rows.y, rows.weights, each[each >= 0]) for each in held])
        trains = np.tri(len(some), k=-1) if folds.ordered else 1 - np.eye(len(some))
        sums = (trains @ own.reshape(len(some), -1)).reshape(own.shape)
        if folds.ordered or len(some) < folds.count:
            others = labels < some[0] if folds.ordered else ~np.isin(labels, some)
            sums += moments(features, rows.y, rows.weights, np.flatnonzero(others))
        trained = starts[some] if folds.ordered else len(rows) - sizes[some]
        yield Batch(repeat, features, held, trained.astype(np.float64), Problem.of(sums, intercept))
