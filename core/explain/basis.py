"""Bases for series regression: a natural spline or indicators for each column, and products of pairs."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.interpolate import CubicSpline

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows

MOST_LABELS = 50
"""Of a category, the commonest. Rarer ones get no contrast."""
_MOST_PRODUCTS, _ROWS_A_PRODUCT = 100, 10


def common_codes(column: Array) -> Array:
    """In order."""
    codes, counts = np.unique(column, return_counts=True)
    return np.sort(codes[np.argsort(-counts, kind="stable")[:MOST_LABELS]])


def _expansion(column: Array, categorical: bool, knots: int) -> Callable[[Array], Array]:
    if categorical:
        codes = common_codes(column)
        indicated = codes[int(len(codes) < MOST_LABELS) :]
        return lambda values: 1.0 * (values[:, None] == indicated)
    low, span = column.min(), np.ptp(column) or 1
    places = np.unique(np.quantile((column - low) / span, np.linspace(0, 1, knots), method="nearest"))
    if len(places) < 2:
        return lambda values: np.empty((len(values), 0))
    spline = CubicSpline(places, np.eye(len(places))[:, 1:], bc_type="natural")
    return lambda values: np.asarray(spline((values - low) / span), np.float64)


class Basis:
    def __init__(self, rows: Rows, columns: list[int], knots: int, products: bool) -> None:
        """Two knots give a line. The products are of the earliest `columns`."""
        self._columns, x = columns, rows.x
        self._own = {at: _expansion(x[:, at], rows.levels[at] > 0, knots) for at in columns}
        self._lines = {at: _expansion(x[:, at], rows.levels[at] > 0, 2) for at in columns}
        self._widths = widths = {at: line(x[:1, at]).shape[1] for at, line in self._lines.items()}
        pairs = [(columns[i], columns[j]) for i, j in sorted(combinations(range(min(len(columns), 15)), 2), key=max)]
        self._pairs, room = [], products * min(_MOST_PRODUCTS, len(rows) // _ROWS_A_PRODUCT)
        for left, right in pairs:
            if 0 < (width := widths[left] * widths[right]) <= room:
                self._pairs.append((left, right))
                room -= width
        self.width = 1 + sum(own(x[:1, at]).shape[1] for at, own in self._own.items())
        self.width += sum(widths[left] * widths[right] for left, right in self._pairs)

    def __call__(self, x: Array) -> Array:
        lines = {at: self._lines[at](x[:, at]) for at in {at for pair in self._pairs for at in pair}}
        products = [
            (lines[left][:, :, None] * lines[right][:, None]).reshape(len(x), -1) for left, right in self._pairs
        ]
        return np.hstack([np.ones((len(x), 1)), *(self._own[at](x[:, at]) for at in self._columns), *products])

    def change(self, x: Array, column: int, start: Array | float, end: Array | float) -> Array:
        """Each function's mean change over these rows, as a column goes from `start` to `end`."""
        start, end = np.broadcast_to(start, len(x)), np.broadcast_to(end, len(x))

        def own(at: int) -> Array:
            function = self._own[at]
            if at != column:
                return np.zeros(function(x[:1, at]).shape[1])
            return np.asarray((function(end) - function(start)).mean(axis=0))

        def product(*pair: int) -> Array:
            if column not in pair:
                return np.zeros(self._widths[pair[0]] * self._widths[pair[1]])
            left, right = (moved if at == column else self._lines[at](x[:, at]) for at in pair)
            return np.asarray((left.T @ right).ravel() / len(x))

        moved = self._lines[column](end) - self._lines[column](start)
        return np.concatenate([np.zeros(1), *map(own, self._columns), *(product(*pair) for pair in self._pairs)])
