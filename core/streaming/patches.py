"""Leaves that each keep a few centres, and fit what a coarser model leaves.

A leaf weighs a row by its share of the blend, so its moments add up over chunks. Its ridge comes from empirical Bayes:
the leaves together show which ridges are common, and so a leaf that holds only noise is dropped.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf
from scipy.spatial.distance import cdist
from scipy.special import softmax

from kernelwright.core import cost
from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Predictor, Spread, Spreader
from kernelwright.core.inference.pairs import correlated
from kernelwright.core.kernels import Sum
from kernelwright.core.kernels.base import differences
from kernelwright.core.linalg import lapack
from kernelwright.core.linalg.partition import Partition, partition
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
_BLENDED_ROWS = 2**14
"""At once. Each lies in a few leaves."""
_LEAST_SHARE = 0.2
"""Of a row's largest share. It counts too little for a leaf below this to repay the time."""
_LEAF_ROWS, _MOST_LEAVES = 4_000, 1_024
"""A leaf's centres need some thirty rows each. The most leaves have 69 MB of moments."""
_CANDIDATES = 3 * CENTRES // 2
"""Sampled rows that a leaf chooses its centres among."""
ROW_SECONDS, _SOLVE_SECONDS = 3 * CENTRES * 4 * cost.EXPONENTIAL, 5e-3
"""For a row, which lies in about three leaves; and for a leaf's ridges."""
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


@stored("leaf_centres")
@dataclass(frozen=True)
class LeafCentres:
    kernel: Sum
    """Its first term gives the coordinates."""
    tree: Partition
    starts: Index
    """Of each leaf's centres, and then their end."""
    centres: Array
    widths: Array

    @staticmethod
    def among(x: Array, kernel: Sum, total: int) -> tuple["LeafCentres", Index]:
        """For a table of `total` rows, from a sample of them. With the rows that are centres."""
        points = _embedding(kernel, x)
        tree, members = partition(points, max(-(-len(x) // (sample_size(total) // _CANDIDATES)), _CANDIDATES))
        widths, chosen = np.empty(len(members)), []
        for leaf, own in enumerate(each[:: -(-len(each) // (2 * _CANDIDATES))] for each in members):
            widths[leaf] = _WIDTH * np.linalg.norm(points[own].std(axis=0)) or 1.0
            _, order, rank, _ = dpstrf(matern(points[own], points[own], widths[leaf]), tol=_APART, lower=True)
            chosen.append(own[order[: min(rank, CENTRES)] - 1])
        rows = np.concatenate(chosen)
        return LeafCentres(kernel, tree, np.cumsum([0, *map(len, chosen)]), points[rows], widths), rows

    @property
    def moment_bytes(self) -> int:
        return 8 * len(self.widths) * len(_UPPER[0])

    def of(self, leaf: int) -> slice:
        return slice(self.starts[leaf], self.starts[leaf + 1])

    def blend(self, x: Array) -> tuple[Array, Index, Index, Array]:
        """The points; and pairs of a row and a leaf, with their shares."""
        points, blocks = _embedding(self.kernel, x), runs(len(x), _BLENDED_ROWS)
        rows, leaves, shares = zip(*(self.tree.blend(points[run]) for run in blocks), strict=True)
        owners = np.concatenate([own + run.start for own, run in zip(rows, blocks, strict=True)])
        return points, owners, np.concatenate(leaves), np.concatenate(shares)

    def tiles(self, x: Array, least: float = 0.0) -> Iterator[tuple[int, Index, Array, Array]]:
        """Each leaf, with some of its rows, their shares, and the kernel between them and its centres."""
        points, owners, leaves, shares = self.blend(x)
        largest = np.zeros(len(x))
        np.maximum.at(largest, owners, shares)
        counted = shares >= least * largest[owners]
        owners, leaves, shares = owners[counted], leaves[counted], shares[counted]
        order = np.argsort(leaves.astype(np.uint16), kind="stable")
        owners, shares, ends = owners[order], shares[order], np.bincount(leaves, minlength=len(self.widths)).cumsum()
        sizes = np.diff(ends, prepend=0)
        for leaf in np.flatnonzero(sizes * np.diff(self.starts)).tolist():
            for start in range(ends[leaf] - sizes[leaf], ends[leaf], 1_000):
                rows = owners[own := slice(start, min(start + 1_000, ends[leaf]))]
                yield leaf, rows, shares[own], matern(points[rows], self.centres[self.of(leaf)], self.widths[leaf])

    def moments(self, rows: Rows) -> Array:
        """For each leaf, with v = weight × share and z = (k, y): the upper triangle of Σ v·zzᵀ, Σ v and Σ (v·y)²."""
        sums = np.zeros((len(self.widths), len(_UPPER[0]) + 2))
        flat = np.ravel_multi_index(_UPPER, (CENTRES + 1,) * 2)
        for leaf, own, shares, tile in self.tiles(rows.x, _LEAST_SHARE) if len(rows) else ():
            weights, z = shares * rows.w[own], np.zeros((len(own), CENTRES + 1))
            roots = np.sqrt(weights)
            np.multiply(tile, roots[:, None], out=z[:, : tile.shape[1]])
            z[:, -1] = scaled = roots * rows.y[own]
            sums[leaf, :-2] += (z.T @ z).take(flat)
            sums[leaf, -2] += weights.sum()
            sums[leaf, -1] += weights @ scaled**2
        return sums


def _embedding(kernel: Sum, x: Array) -> Array:
    return kernel.terms[0].embedding(x[:, kernel.columns[0]])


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

    def predict(self, x: Array) -> Array:
        def block(run: slice) -> Array:
            sums = np.zeros(run.stop - run.start)
            for leaf, rows, shares, tile in self.leaves.tiles(x[run]):
                sums[rows] += shares * (tile @ self.coefficients[self.leaves.of(leaf)])
            return sums

        return np.concatenate(threaded(block, runs(len(x), 2 * _BLENDED_ROWS)))

    def blended(self, x: Array, by_leaf: Array, power: int = 1) -> Array:
        _, rows, leaves, shares = self.leaves.blend(x)
        return np.asarray(np.bincount(rows, shares**power * by_leaf[leaves], len(x)), np.float64)

    def error(self, x: Array, paired: bool) -> Array:
        """A curve's error changes over the distance that one of its degrees of freedom covers."""
        errors = self.blended(x, self.errors)
        if not paired:
            return errors
        leaves, points = self.leaves, _embedding(self.leaves.kernel, x)
        df, dimensions = self.df / np.count_nonzero(np.diff(leaves.starts)), len(leaves.kernel.columns[0])
        lengths = self.blended(x, leaves.widths)[::2, None] / max(df, 1) ** (1 / dimensions)
        alike = matern((points[::2] - points[1::2]) / lengths, 0 * points[:1], 1.0)[:, 0]
        return correlated(errors, (alike * np.sqrt(errors[::2] * errors[1::2])).repeat(2))

    def leverage(self, rows: Rows) -> Array:
        return rows.w * self.blended(rows.x, self.leverages, 2)


@stored("patched")
@dataclass(frozen=True)
class Patched(Predictor):
    coarse: Predictor
    fine: LeafFits

    def predict(self, x: Array) -> Array:
        return self.coarse.predict(x) + self.fine.predict(x)

    def slopes(self, x: Array) -> Array:
        leaves = self.fine.leaves
        first = leaves.kernel.terms[0]
        columns, bandwidths = leaves.kernel.columns[0][first.numeric], first.bandwidth[first.numeric]
        return self.coarse.slopes(x) + differences(self.fine.predict, x, columns, bandwidths * leaves.widths.min())

    def seconds(self, rows: int) -> float:
        return self.coarse.seconds(rows) + rows * ROW_SECONDS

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
