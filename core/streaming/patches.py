"""Leaves that each keep a few centres, and fit what a coarser model leaves.

Each row joins one leaf, whose moments add up over chunks. Its ridge comes from empirical Bayes:
the leaves together show which ridges are common, and so a leaf that holds only noise is dropped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf
from scipy.spatial.distance import cdist
from scipy.special import softmax

from kernelwright.core import cost
from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.estimator import Predictor, Spread, Spreader
from kernelwright.core.inference.pairs import correlated
from kernelwright.core.kernels import Scaled, Sum
from kernelwright.core.kernels.base import differences
from kernelwright.core.kernels.stationary import Matern32
from kernelwright.core.linalg import lapack
from kernelwright.core.linalg.partition import Partition, partition, right_share
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.runtime import spread, threaded
from kernelwright.core.stored import stored

CENTRES = 128
"""Of a leaf. Its moments grow with their square."""
_WIDTH = 3.0
"""A leaf's bandwidth, in its own radii."""
_APART = 1e-7
"""A centre that the others explain but for this share would cost the moments their digits."""
_RIDGES = np.append(np.geomspace(1e-9, 10, 31), np.inf)
"""For each unit of a leaf's weight."""
_IDLE = 0.5
"""Degrees of freedom that are not worth a leaf's centres."""
_BLENDED_ROWS, _TILE_ROWS = 2**15, 500
"""At once: so many rows give each leaf a few, and a tile stays in the cache."""
_TUNINGS, _GRADIENT_ROWS = 3, 5_000
"""The coordinates have then settled."""
_FIRST_RATIO, _SHORTEST, _MOST_AXES = 2.0, 0.1, 24
"""Of the axes' scales, at first and at last: none is ignored. A leaf's centres cannot resolve more axes."""
_LEAF_ROWS, _MOST_LEAVES = 4_000, 1_024
"""A leaf's centres need some thirty rows each. The most leaves have 69 MB of moments."""
_CANDIDATES = 3 * CENTRES // 2
"""Sampled rows that a leaf chooses its centres among."""
ROW_SECONDS, _SOLVE_SECONDS = 8 * CENTRES * cost.EXPONENTIAL, 5e-3
"""For a row in one leaf; and for a leaf's ridges."""
_UPPER = np.triu_indices(CENTRES + 1)


def sample_size(total: int) -> int:
    """For the leaves of a table of so many rows."""
    return _CANDIDATES * min(1 << (total // _LEAF_ROWS).bit_length(), _MOST_LEAVES)


def matern(points: Array, centres: Array, width: float) -> Array:
    """Matérn 3/2. A leaf's tiles are too small to repay a `Kernel`'s set-up."""
    tile = cdist(points, centres, "sqeuclidean")
    np.sqrt(tile, out=tile)
    tile *= -(3**0.5) / width
    factors = 1 - tile
    return np.asarray(np.multiply(np.exp(tile, out=tile), factors, out=tile))


@stored("leaf_coordinates")
@dataclass(frozen=True)
class Coordinates:
    kernel: Scaled
    """It scales these columns, and turns their labels into numbers."""
    columns: Index
    axes: Array

    def __call__(self, x: Array) -> Array:
        return self.kernel.embedding(x[:, self.columns]) @ self.axes


@stored("leaf_centres")
@dataclass(frozen=True)
class LeafCentres:
    coordinates: Coordinates
    tree: Partition
    starts: Index
    """Of each leaf's centres, and then their end."""
    centres: Array
    widths: Array

    @staticmethod
    def among(x: Array, coordinates: Coordinates, total: int) -> tuple["LeafCentres", Index]:
        """For a table of `total` rows, from a sample of them. With the rows that are centres."""
        points = coordinates(x)
        tree, members = partition(points, max(-(-len(x) * _CANDIDATES // sample_size(total)), _CANDIDATES))
        widths, chosen = np.empty(len(members)), []
        for leaf, own in enumerate(each[:: -(-len(each) // (2 * _CANDIDATES))] for each in members):
            widths[leaf] = _WIDTH * np.linalg.norm(points[own].std(axis=0)) or 1.0
            _, order, rank, _ = dpstrf(matern(points[own], points[own], widths[leaf]), tol=_APART, lower=True)
            chosen.append(own[order[: min(rank, CENTRES)] - 1])
        rows = np.concatenate(chosen)
        return LeafCentres(coordinates, tree, np.cumsum([0, *map(len, chosen)]), points[rows], widths), rows

    def of(self, leaf: int) -> slice:
        return slice(self.starts[leaf], self.starts[leaf + 1])

    def drawn(self, points: Array) -> Index:
        """A leaf for each point, with the chances of the tree's blend. That is quicker than weighing it in several."""
        tree, cells, generator = self.tree, np.zeros(len(points), np.intp), np.random.default_rng(len(points))
        for _ in range(len(tree.cuts).bit_length()):
            along = np.einsum("ij,ij->i", points, tree.axes.take(cells, axis=0))
            across = ((along - tree.cuts[cells]) / tree.margins[cells]).clip(-1, 1)
            cells = 2 * cells + 1 + (generator.random(len(points)) < right_share(across))
        return cells - len(tree.cuts)

    def tiles(self, points: Array, leaves: Index) -> Iterator[tuple[int, Index, Array]]:
        """Each leaf, with some of its points, and the kernel between them and its centres."""
        order, sizes = np.argsort(leaves.astype(np.uint16), kind="stable"), np.bincount(leaves, None, len(self.widths))
        ends = sizes.cumsum()
        for leaf in np.flatnonzero(sizes * np.diff(self.starts)).tolist():
            for start in range(ends[leaf] - sizes[leaf], ends[leaf], _TILE_ROWS):
                own = order[start : min(start + _TILE_ROWS, ends[leaf])]
                yield leaf, own, matern(points[own], self.centres[self.of(leaf)], self.widths[leaf])

    @property
    def moment_shape(self) -> tuple[int, int]:
        return len(self.widths), len(_UPPER[0]) + 2

    def add_moments(self, rows: Rows, sums: Array) -> Array:
        """For each leaf, with z = (k, y): the upper triangle of Σ w·zzᵀ, Σ w and Σ (w·y)²."""
        points, roots, flat = self.coordinates(rows.x), np.sqrt(rows.w), _UPPER[0] * (CENTRES + 1) + _UPPER[1]
        for leaf, own, tile in self.tiles(points, leaves := self.drawn(points)):
            z = np.zeros((len(own), CENTRES + 1))
            z[:, : tile.shape[1]], z[:, -1] = tile, rows.y[own]
            if rows.weights is not None:
                z *= roots[own, None]
            sums[leaf, :-2] += (z.T @ z).take(flat)
        sums[:, -2] += np.bincount(leaves, rows.w, len(sums))
        sums[:, -1] += np.bincount(leaves, (rows.w * rows.y) ** 2, len(sums))
        return sums


@stored("leaf_fits")
@dataclass(frozen=True)
class LeafFits:
    leaves: LeafCentres
    coefficients: Array
    leverages: Array
    """For each leaf: the mean, for each unit of weight."""
    errors: Array
    """For each leaf: the mean squared error of its curve."""
    df: float

    def _blend(self, x: Array, function: Callable[[Array, Index, Array], Array]) -> Array:
        """Each row's sum of the function over its leaves, given its point, the leaves and their shares."""

        def block(run: slice) -> Array:
            rows, leaves, shares = self.leaves.tree.blend(points := self.leaves.coordinates(x[run]))
            return np.asarray(np.bincount(rows, function(points[rows], leaves, shares), len(points)), np.float64)

        return np.concatenate(threaded(block, runs(len(x), _BLENDED_ROWS)))

    def _curves(self, points: Array, leaves: Index, shares: Array) -> Array:
        values = np.zeros(len(points))
        for leaf, own, tile in self.leaves.tiles(points, leaves):
            values[own] = tile @ self.coefficients[self.leaves.of(leaf)]
        return shares * values

    def predict(self, x: Array) -> Array:
        return self._blend(x, self._curves)

    def _blended(self, x: Array, by_leaf: Array, power: int = 1) -> Array:
        return self._blend(x, lambda _, leaves, shares: shares**power * by_leaf[leaves])

    def error(self, x: Array, paired: bool) -> Array:
        """A curve's error changes over the distance that one of its degrees of freedom covers."""
        errors = self._blended(x, self.errors)
        if not paired:
            return errors
        leaves, points = self.leaves, self.leaves.coordinates(x)
        df, dimensions = self.df / np.count_nonzero(np.diff(leaves.starts)), len(leaves.coordinates.columns)
        lengths = self._blended(x, leaves.widths)[::2, None] / max(df, 1) ** (1 / dimensions)
        alike = matern((points[::2] - points[1::2]) / lengths, 0 * points[:1], 1.0)[:, 0]
        return correlated(errors, (alike * np.sqrt(errors[::2] * errors[1::2])).repeat(2))

    def gradient_products(self, x: Array) -> Array:
        """Σ ∇f·∇fᵀ over the rows, along the coordinates, up to a factor. ∇k = −3(p − c)·exp(−√3·d) / width²."""
        points = self.leaves.coordinates(x)
        products = np.zeros((points.shape[1],) * 2)
        for leaf, own, _ in self.leaves.tiles(points, self.leaves.drawn(points)):
            centres, width = self.leaves.centres[self.leaves.of(leaf)], self.leaves.widths[leaf]
            factors = np.exp(-(3**0.5) / width * cdist(points[own], centres)) * self.coefficients[self.leaves.of(leaf)]
            gradients = (factors @ centres - factors.sum(axis=1)[:, None] * points[own]) / width**2
            products += gradients.T @ gradients
        return products

    def leverage(self, rows: Rows) -> Array:
        return rows.w * self._blended(rows.x, self.leverages, 2)


@stored("patched")
@dataclass(frozen=True)
class Patched(Predictor):
    coarse: Predictor
    fine: LeafFits

    def predict(self, x: Array) -> Array:
        return self.coarse.predict(x) + self.fine.predict(x)

    def slopes(self, x: Array) -> Array:
        leaves = self.fine.leaves
        kernel = leaves.coordinates.kernel
        columns, bandwidths = leaves.coordinates.columns[kernel.numeric], kernel.bandwidth[kernel.numeric]
        return self.coarse.slopes(x) + differences(self.fine.predict, x, columns, bandwidths * leaves.widths.min())

    def seconds(self, rows: int) -> float:
        return self.coarse.seconds(rows) + 3 * rows * ROW_SECONDS  # A query lies in about three.

    def spread_seconds(self) -> float:
        return self.coarse.spread_seconds()

    def spreader(self, weighs_precision: bool) -> Spreader:
        coarse = self.coarse.spreader(weighs_precision)

        def at(x: Array, paired: bool = False) -> Spread:
            centre, error, df, _ = coarse(x, paired)
            return Spread(centre + self.fine.predict(x), error + self.fine.error(x, paired), df)

        return at


class _Path(NamedTuple):
    """A leaf's fit at each of the ridges."""

    likelihoods: Array
    """Their logarithms, up to a constant."""
    coefficients: Array
    dfs: Array
    errors: Array


def _path(centres: Array, width: float, sums: Array, change: Array) -> _Path:
    """With K the centres' kernel matrix and G their Gram matrix, V makes VᵀKV = I and VᵀGV = diag(d)."""
    count, full = len(centres), np.empty((CENTRES + 1,) * 2)
    full[_UPPER] = full.T[_UPPER] = sums[:-2]
    inverse = lapack.inverse_factor(np.tril(matern(centres, centres, width)))
    values, vectors = np.linalg.eigh(inverse @ full[:count, :count] @ inverse.T)
    values, basis = np.maximum(values, 0), inverse.T @ vectors
    cross, (squares, weight, scatter) = full[-1, :count] @ basis, np.maximum(sums[-3:], 1e-100)
    # So many rows of equal weight would give the moments the same noise (the sandwich).
    rows, moved, ridges = squares * weight / scatter, inverse @ change @ vectors, _RIDGES * weight
    squares, cross = max(squares - moved @ (2 * cross - values * moved), 1e-100), cross - values * moved
    gains = 1 / (values + ridges[:, None])
    left, dfs = np.maximum(1 - gains @ cross**2 / squares, 1e-12), gains @ values
    likelihoods = -(rows * np.log(left) + np.log1p(values / ridges[:, None]).sum(axis=1)) / 2
    missed = max(weight - values.sum(), 0) / ridges  # The process's variance that the centres cannot hold.
    return _Path(likelihoods, (gains * cross) @ basis.T, dfs, (dfs + missed) * left * squares / weight / rows)


def _paths(_: None, leaves: list[tuple[Array, float, Array, Array]]) -> list[_Path]:
    return [_path(*each) for each in leaves]


def _posterior(logs: Array) -> Array:
    """Over the ridges, for each leaf, under the prior that makes all the leaves likeliest (EM)."""
    prior, likelihoods = np.full(logs.shape[1], 1 / logs.shape[1]), softmax(logs, axis=1)
    for _ in range(500):
        prior *= (1 / (likelihoods @ prior)) @ likelihoods / len(logs)
    return np.asarray(likelihoods * prior / (likelihoods @ prior)[:, None])


def fitted(leaves: LeafCentres, sums: Array, change: Array) -> LeafFits:
    """From their `moments`. The coarser model has risen by `change`, at the centres, since those were taken."""
    each = [
        (leaves.centres[leaves.of(at)], leaves.widths[at], own, change[leaves.of(at)]) for at, own in enumerate(sums)
    ]
    parts = spread(_paths, None, [each[run] for run in runs(len(each), 16)], len(each) * _SOLVE_SECONDS)
    paths = [path for part in parts for path in part]
    chances = _posterior(np.array([path.likelihoods for path in paths]))
    dfs, errors = (np.vecdot(chances, [getattr(path, name) for path in paths]) for name in ("dfs", "errors"))
    kept, sizes = dfs > _IDLE, np.diff(leaves.starts)
    coefficients = np.concatenate([own @ path.coefficients for own, path in zip(chances, paths, strict=True)])
    pruned = replace(leaves, starts=np.append(0, np.cumsum(sizes * kept)), centres=leaves.centres[kept.repeat(sizes)])
    leverages = kept * dfs / np.maximum(sums[:, -2], 1e-100)
    return LeafFits(pruned, coefficients[kept.repeat(sizes)], leverages, errors, float(kept @ dfs))


def tuned_coordinates(residuals: Rows, coarse: Sum) -> Coordinates:
    """Stretched along the directions in which leaves fitted to these rows are steepest (the average gradient outer
    product). They start from the coarse kernel's first term, whose idle features may hold just what it has missed."""
    own, widths = residuals.only(coarse.columns[0]), coarse.terms[0].bandwidth
    relative = widths / own.scales / (widths / own.scales).min()
    kernel = Matern32.of(own, own.scales * np.minimum(relative, _FIRST_RATIO))
    coordinates = Coordinates(kernel, coarse.columns[0], np.eye(kernel.embedding(own.x[:1]).shape[1]))
    for _ in range(_TUNINGS):
        leaves, chosen = LeafCentres.among(residuals.x, coordinates, len(residuals))
        fits = fitted(leaves, leaves.add_moments(residuals, np.zeros(leaves.moment_shape)), np.zeros(len(chosen)))
        products = fits.gradient_products(residuals.x[sample(len(residuals), _GRADIENT_ROWS)])
        values, vectors = np.linalg.eigh(coordinates.axes @ products @ coordinates.axes.T)
        if not values[-1] > 0:
            break
        axes = vectors * np.maximum(values / values[-1], _SHORTEST**4) ** 0.25
        coordinates = replace(coordinates, axes=np.ascontiguousarray(axes[:, -_MOST_AXES:]))
    return coordinates
