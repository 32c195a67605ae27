"""Tiles of distances and exponentials between points that are already divided by their bandwidths."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from kernelwright.core.arrays import Array

Singles = NDArray[np.float32]
Fill = Callable[[slice, slice, Array], object]
"""Writes the values between `queries[rows]` and `sources[columns]` into a C-contiguous tile. Any thread may call it."""

LOWEST_EXPONENT = -300.0
"""`np.exp` and BLAS are many times slower near underflow, so exponents stop here: a product of two is still normal."""
LOWEST_SINGLE_EXPONENT = -80.0
"""The same, in single precision."""
_FEW_QUERIES = 8
"""Up to here, plain differences cost less than preparing a matrix product."""
_FAR = 2_000.0
"""a·b − ½‖a‖² − ½‖b‖² errs by about ε‖a‖² where a is near b. Past this ‖a‖², differences are taken instead."""
_CANCELLED = 1e-4
"""A squared distance under this share of ‖a‖² has lost digits that its square root needs."""


class Pairwise(Protocol):
    @property
    def reach(self) -> float:
        """Points further apart than this have a value under 1e-18 of the peak. It may be infinite."""

    def between(self, queries: Array, sources: Array) -> Fill:
        """Prepare once for all the tiles between two sets of points, each of shape (points, features)."""


class _Product:
    """scale·‖a − b‖² as one matrix product, about a centre among the queries."""

    def __init__(self, queries: Array, sources: Array, scale: float) -> None:
        some = queries[:: len(queries) // 16 + 1]
        centre = np.sort(some, axis=0)[len(some) // 2, :, None]
        self._queries, self._sources, self._scale = queries, sources, scale
        left, self._right = np.empty((len(centre) + 2, len(queries))), np.empty((len(centre) + 2, len(sources)))
        a, b = np.subtract(queries.T, centre, out=left[2:]), np.subtract(sources.T, centre, out=self._right[2:])
        with np.errstate(over="ignore"):
            self.query_norms, self.source_norms = np.einsum("ij,ij->j", a, a), np.einsum("ij,ij->j", b, b)
        left[0], self._right[0] = self.query_norms, scale
        left[1], self._right[1] = scale, self.source_norms
        a *= -2 * scale
        self._left = left.T.copy()
        self.largest_norm = float(self.query_norms.max(initial=0))
        self.widest = self.largest_norm**0.5 + float(self.source_norms.max(initial=0)) ** 0.5

    def __call__(self, rows: slice, columns: slice, out: Array) -> None:
        if self.widest < 1e100 and (self.largest_norm <= _FAR or self.query_norms[rows].max() <= _FAR):
            np.matmul(self._left[rows], self._right[:, columns], out=out)
        else:
            cdist(self._queries[rows], self._sources[columns], "sqeuclidean", out=out)
            out *= self._scale


def squared_distances(queries: Array, sources: Array) -> Fill:
    """‖a − b‖², to about 1e-11 of itself even for the nearest points, so that its square root is accurate too."""
    product = _Product(queries, sources, 1.0) if len(queries) > _FEW_QUERIES and queries.shape[1] > 2 else None

    def fill(rows: slice, columns: slice, out: Array) -> None:
        a, b = queries[rows], sources[columns]
        if product is not None:
            product(rows, columns, out)
            near = np.flatnonzero(out <= _CANCELLED * min(product.query_norms[rows].max(), _FAR))
            if len(near) * 32 < out.size:
                if len(near):
                    gaps = a[near // len(b)] - b[near % len(b)]
                    out.flat[near] = np.einsum("ij,ij->i", gaps, gaps)
                return
        cdist(a, b, "sqeuclidean", out=out)

    return fill


def exponents(queries: Array, sources: Array) -> tuple[Fill, float]:
    """−½‖a − b‖², to about 1e-12 where that matters to its exponential; and a value that none falls below."""
    if len(queries) > _FEW_QUERIES:
        product = _Product(queries, sources, -0.5)
        return product, -0.5 * product.widest * product.widest

    def fill(rows: slice, columns: slice, out: Array) -> None:
        cdist(queries[rows], sources[columns], "sqeuclidean", out=out)
        out *= -0.5

    return fill, -np.inf


def exponentiate(tile: Array, lowest: float = -np.inf) -> None:
    """`np.exp` in place, for exponents that are at most about 0 and are known to be at least `lowest`."""
    if lowest < LOWEST_EXPONENT and tile.min(initial=0) < LOWEST_EXPONENT:
        tile.clip(LOWEST_EXPONENT, 1.0, out=tile)
    np.exp(tile, out=tile)


def exponentiate_singly(tile: Array, out: Array | Singles) -> None:
    """`np.exp` in single precision: three times as fast without AVX-512, and enough for weights, though not for a
    sum whose terms cancel. A result under exp(`LOWEST_SINGLE_EXPONENT`) is only known to be that small.
    """
    some = tile.ravel()[::127]
    if 200 * np.count_nonzero(some < LOWEST_SINGLE_EXPONENT) > len(some):  # A few denormals cost less than clamping.
        tile.clip(LOWEST_SINGLE_EXPONENT, 1.0, out=tile)
    np.exp(tile, out=out, dtype=np.float32)
