"""Training rows laid out for smoothing."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.replicates import replicated_points
from kernelwright.core.data.rows import Rows
from kernelwright.core.linalg.boxes import Boxes
from kernelwright.core.linalg.distances import Singles
from kernelwright.core.local.cell_sums import run_starts


@dataclass(frozen=True)
class Design:
    """Weighted points. In one feature they are sorted, and rows that tie (within a fold) share a point."""

    rows: Rows
    """What the design points were made from."""
    x: Array
    """Shape (features, design points)."""
    y: Array
    """Less `offset`, so that sums of it cancel little and a constant target stays exact."""
    w: Array
    offset: float
    starts: Index | None = None
    """Each point's first row, where some have several."""
    labels: Index | None = None
    """Each point's fold."""
    ordered: bool = False
    """Whether a fold trains on the lower labels alone."""
    counts: Index | None = None
    """Each point's rows, where some have several."""

    @staticmethod
    def of(rows: Rows, labels: Index | None = None, ordered: bool = False) -> "Design":
        """Rows of one feature must be sorted by it."""
        x, offset = np.ascontiguousarray(rows.x.T), float(np.clip(rows.mean, rows.y.min(), rows.y.max()))
        design = Design(rows, x, rows.y - offset, rows.w, offset, None, labels, ordered)
        if len(x) > 1 or not (x[0, 1:] == x[0, :-1]).any():
            return design
        starts = run_starts(x[0]) if labels is None else np.union1d(run_starts(x[0]), run_starts(labels))
        w = np.add.reduceat(design.w, starts)
        y = np.add.reduceat(design.w * design.y, starts) / w
        labels, counts = None if labels is None else labels[starts], np.diff(starts, append=len(rows))
        return replace(design, x=x[:, starts], y=y, w=w, starts=starts, labels=labels, counts=counts)

    def __len__(self) -> int:
        return len(self.y)

    def only(self, kept: Mask) -> "Design":
        at = np.flatnonzero(kept)
        counts = None if self.counts is None else self.counts[at]
        return Design(self.rows, self.x.take(at, axis=1), self.y[at], self.w[at], self.offset, counts=counts)

    def point_of(self, rows: Index) -> Index:
        return rows if self.starts is None else self.starts.searchsorted(rows, side="right") - 1

    def totals(self, values: Array) -> Array:
        """Σ over each point's rows."""
        return values if self.starts is None else np.add.reduceat(values, self.starts)

    def excluded(self, own: Index, where: Index | slice) -> Mask:
        """Which of the design points `where` do not train the fit at each point of `own`: shape (own, where)."""
        labels = self._labels
        return labels[where] >= labels[own, None] if self.ordered else labels[where] == labels[own, None]

    @cached_property
    def _labels(self) -> Index:
        return np.arange(len(self)) if self.labels is None else self.labels

    @cached_property
    def pooled_weights(self) -> Array:
        """Each point's weight with that of its replicates, which is the same whether or not they were merged."""
        if len(self.x) == 1 and self.labels is None:
            return self.w
        if len(self.x) == 1:
            starts = run_starts(self.x[0])
            return np.add.reduceat(self.w, starts).repeat(np.diff(starts, append=len(self)))
        points = replicated_points(self.rows)
        return self.w if points is None else np.bincount(points, self.w).astype(np.float64)[points]

    @cached_property
    def heaviest_pooled(self) -> float:
        return float(self.pooled_weights.max())

    @cached_property
    def numeric(self) -> Index:
        return np.flatnonzero(np.array(self.rows.levels) == 0)

    @cached_property
    def categorical(self) -> list[int]:
        return [feature for feature, levels in enumerate(self.rows.levels) if levels]

    @cached_property
    def on_line(self) -> bool:
        return self.rows.levels == (0,)

    @cached_property
    def numbers(self) -> Array:
        return self.x[self.numeric] if self.categorical else self.x

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """Of `numbers`, as columns."""
        if self.on_line:
            return self.x[:, :1], self.x[:, -1:]
        return self.numbers.min(axis=1, keepdims=True), self.numbers.max(axis=1, keepdims=True)

    @cached_property
    def spread(self) -> float:
        """On a line: how far most of the design points extend."""
        x, tail = self.x[0], len(self) // 20
        return float(x[-1 - tail] - x[tail]) / 4 or float(x[-1] - x[0]) or 1.0

    @cached_property
    def boxes(self) -> Boxes:
        return Boxes.around(self.numbers.T)

    @cached_property
    def values(self) -> Array:
        """w and wy."""
        values = np.empty((2, len(self)))
        values[0] = self.w
        np.multiply(self.w, self.y, out=values[1])
        return values

    @cached_property
    def singles(self) -> Singles:
        """w, wy and w|y| in single precision, in units of `heaviest` and `deviation`."""
        w, y = self.w / self.heaviest, self.y / self.deviation
        return np.array([w, w * y, w * np.abs(y)], dtype=np.float32)

    @cached_property
    def heaviest(self) -> float:
        return float(self.w.max())

    @cached_property
    def farthest(self) -> float:
        """The largest |y|."""
        return float(np.abs(self.y).max())

    @cached_property
    def deviation(self) -> float:
        """Of y; 1 if it is constant."""
        return float(np.sqrt(np.average(self.y**2, weights=self.w / self.heaviest))) or 1.0

    @cached_property
    def weight(self) -> float:
        return float(self.w.sum())
