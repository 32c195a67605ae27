"""Where a table has rows: within an ellipsoid around each, a little wider than the rows lie apart.

The ellipsoid has the shape of the features' covariance, so a row that breaks a strong correlation is far. A new row
is as likely as any training row to lie far from the rest, so few ordinary ones fall outside, in any dimension.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.linalg.tiles import TILE_PAIRS, runs

_QUANTILE, _MARGIN = 0.995, 1.5
"""The radius is so many times this quantile of the distances from a row to its nearest."""
_OUTLIER = 2.5
"""Times the third greatest distance. One or two rows that lie further apart are outliers, and set no radius."""
_LEAST_RADIUS, _LABELS_APART = 0.07, 2.0
"""In standard deviations. The two values of an even indicator lie as far apart as two labels."""
_STEPS = 0.75
"""Of a feature's usual step between values, so that the rows of a design reach across its levels."""
_MOST_COLUMNS = 100
"""More would cost time and hardly change the answer."""
_FIRST_ROWS = 32
"""Most queries are near one of a few rows, and need no more distances."""
_FARTHEST = 1e6
"""In radii. A product of further points would lose the digits that tell near from far."""
_MOST_OUTLYING = 2_000
"""They at most double the time of a query."""


@dataclass(frozen=True)
class Region:
    rows: Array
    """Filled, distinct, and in no order."""
    numeric: Index
    categorical: Index
    centre: Array
    axes: Array
    """Turns the numeric columns into coordinates in which the radius is 1."""
    mismatch: float
    """The squared distance between two labels, in those."""

    @staticmethod
    def of(x: Array, levels: tuple[int, ...], columns: list[int]) -> "Region":
        """Of filled rows, as seen in these columns."""
        columns = columns[:: len(columns) // _MOST_COLUMNS + 1]
        numeric, categorical = (
            np.array([at for at in columns if kind == bool(levels[at])], np.intp) for kind in (0, 1)
        )
        keys = np.ascontiguousarray(x[:, columns]).view(f"V{8 * len(columns)}") if columns else np.zeros(len(x))
        x = x[np.random.default_rng(0).permutation(np.unique(keys, return_index=True)[1])]
        numbers = x[:, numeric]
        centre, scales = np.median(numbers, axis=0), Rows(numbers, x[:, 0], None, (0,) * len(numeric)).scales
        z = ((numbers - centre) / scales).clip(-4, 4)
        z -= z.mean(axis=0)
        # Few rows understate the narrowest directions.
        covariance = z.T @ z / len(x) + (0.01 + 3 * len(numeric) / len(x)) * np.eye(len(numeric))

        def shaped(covariance: Array, mismatch: float) -> Region:
            axes = np.linalg.inv(np.linalg.cholesky(covariance)).T / scales[:, None]
            return Region(x, numeric, categorical, centre, axes, mismatch)

        radius = max(_MARGIN * shaped(covariance, _LABELS_APART**2)._spacing(), _LEAST_RADIUS)
        steps = np.array([np.median(gaps) if len(gaps := np.diff(np.unique(each))) else 0 for each in numbers.T])
        slack = np.diag(np.minimum(_STEPS * steps / scales, 1e3) ** 2)
        return shaped(radius**2 * covariance + slack, (_LABELS_APART / radius) ** 2)

    def including(self, x: Array) -> "Region":
        return replace(self, rows=np.vstack([self.rows, x]))

    def outlying(self, x: Array) -> Array:
        """A few of these rows, with which the region would hold them all, unless very many lie apart."""
        found, x = x[:0], x[self.far(x)]
        while len(x) and len(found) < _MOST_OUTLYING:
            some = x[sample(len(x), 4 * _FIRST_ROWS)]
            found, x = np.vstack([found, some]), x[replace(self, rows=some).far(x)]
        return found

    def far(self, x: Array) -> Mask:
        """For filled rows within the features' ranges."""
        if len(x) == 1 and not len(self.categorical):  # One row is served in a few calls.
            point = (x[0].take(self.numeric) - self.centre) @ self.axes
            if (square := point @ point) < _FARTHEST**2:
                return np.array([(self._sources[:, :-2] @ point + self._sources[:, -2]).min() + square > 1])
        far = np.zeros(len(x), dtype=np.bool_)
        for run in runs(len(x), TILE_PAIRS // 4):
            left, queries, start = np.arange(run.start, run.stop), self._points(x[run]), 0
            while len(left) and start < len(self.rows):
                stop = start + max(TILE_PAIRS // len(left), _FIRST_ROWS)
                apart = self._squared_distances(queries, slice(start, stop)).min(axis=0) > 1
                left, queries, start = left[apart], queries[apart], stop
            far[left] = True
        return far

    def _points(self, x: Array) -> Array:
        """The coordinates a, then 1, ‖a‖² and the labels."""
        count, points = len(self.numeric), np.ones((len(x), len(self.numeric) + 2 + len(self.categorical)))
        points[:, :count] = a = ((x[:, self.numeric] - self.centre) @ self.axes).clip(-_FARTHEST, _FARTHEST)
        points[:, count + 1], points[:, count + 2 :] = np.einsum("ij,ij->i", a, a), x[:, self.categorical]
        return points

    @cached_property
    def _sources(self) -> Array:
        """−2b, ‖b‖² and 1, whose product with a point is ‖a − b‖²."""
        count, points = len(self.numeric), self._points(self.rows)
        return np.hstack([-2 * points[:, :count], points[:, [count + 1, count]]])

    def _squared_distances(self, queries: Array, rows: slice) -> Array:
        """Shape (rows, queries)."""
        width = len(self.numeric) + 2
        distances = self._sources[rows] @ queries[:, :width].T
        for codes, column in zip(queries[:, width:].T, self.categorical, strict=True):
            distances += self.mismatch * (self.rows[rows, column, None] != codes)
        return np.asarray(distances)

    def _spacing(self) -> float:
        if len(self.rows) < 2:
            return 1.0
        nearest = []
        for run in runs(len(self.rows), _FIRST_ROWS):
            distances = self._squared_distances(self._points(self.rows[run]), slice(None))
            np.fill_diagonal(distances[run], np.inf)
            nearest.append(distances.min(axis=0))
        ordered = np.sqrt(np.sort(np.concatenate(nearest)).clip(min=0))
        return float(min(ordered[int(_QUANTILE * len(ordered))], _OUTLIER * ordered[-3:][0]))
