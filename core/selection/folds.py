"""Which rows are held out together, and which rows train the model that predicts them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.spec import Scheme


@dataclass(frozen=True)
class Split:
    repeat: int
    fold: int
    held: Index


@dataclass(frozen=True)
class Folds:
    """All six schemes as one shape: a fold label for each row, and one rule for the rows that train a fold."""

    scheme: Scheme
    rows: Rows
    """The training rows, followed under `holdout` by the held-out table's."""
    labels: Index
    """Shape (repeats, rows). Every fold from 0 to `count` − 1 has rows; a row labelled −1 is never held out."""
    count: int
    sources: Index | None = None
    """Each row's position among the task's, where these are some of them or in another order."""
    strict: bool = True
    """Whether the lowest error wins however slightly, as it does under a scheme that a request names."""

    def positions(self, rows: Index) -> Index:
        return rows if self.sources is None else self.sources[rows]

    @property
    def ordered(self) -> bool:
        """Whether a fold trains on the lower labels alone. Otherwise it trains on all the other labels."""
        return self.scheme in ("forward", "holdout")

    @property
    def single(self) -> bool:
        """Whether each row is held out alone, so that leave-one-out shortcuts apply."""
        return not self.ordered and self.count == len(self.rows)

    @property
    def repeats(self) -> int:
        return len(self.labels)

    @cached_property
    def held(self) -> Index:
        """The rows that are held out, once in each repeat."""
        return np.flatnonzero(self.labels[0] >= 0)

    def splits(self) -> Iterator[Split]:
        for repeat, labels in enumerate(self.labels):
            order = np.argsort(labels, kind="stable")
            edges = np.searchsorted(labels[order], np.arange(self.count + 1))
            for fold in range(self.count):
                yield Split(repeat, fold, order[edges[fold] : edges[fold + 1]])

    def train(self, split: Split) -> Index:
        labels = self.labels[split.repeat]
        return np.flatnonzero(labels < split.fold if self.ordered else labels != split.fold)

    def train_totals(self, values: Array) -> Array:
        """Σ values over each fold's training rows: shape (repeats, count). No subtraction, so nothing cancels."""
        totals = np.array([np.bincount(labels + 1, values, self.count + 1) for labels in self.labels])
        before = np.cumsum(totals, axis=1)[:, :-1]
        if not self.ordered:
            before[:, :-1] += np.cumsum(totals[:, :1:-1], axis=1)[:, ::-1]
        return before

    @cached_property
    def train_means(self) -> Array:
        """The target's mean over each fold's training rows: shape (repeats, count)."""
        return self.train_totals(self.rows.w * self.rows.y) / self.train_totals(self.rows.w)

    def among(self, kept: Index) -> "Folds":
        """The same scheme on some of the rows. Folds that lose all their rows go."""
        relabelled = [np.unique(labels[kept], return_inverse=True)[1] - self.ordered for labels in self.labels]
        count = max(int(labels.max()) for labels in relabelled) + 1
        labels = np.array([labels for labels in relabelled if labels.max() + 1 == count])
        return replace(self, rows=self.rows.take(kept), labels=labels, count=count, sources=self.positions(kept))

    def joined(self, most: int) -> "Folds":
        """Neighbouring folds joined into at most so many."""
        if self.count <= most:
            return self
        return replace(self, labels=np.where(self.labels < 0, -1, self.labels * most // self.count), count=most)

    def thinned(self, most: int) -> "Folds":
        """The same scheme on about `most` rows, for a rough search. Its first and last folds always keep a row."""
        if len(self.rows) <= most:
            return self
        first = self.labels[0]
        if not self.ordered:
            return self.among(np.union1d(sample(len(first), most), [first.argmin(), first.argmax()]))
        parts = np.flatnonzero(first < 0), self.held
        shares = [max(most // 5, most * len(part) // len(first), 1) for part in parts]
        return self.among(np.sort(np.concatenate([p[sample(len(p), n)] for p, n in zip(parts, shares, strict=True)])))
