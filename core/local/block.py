"""The tiled method: nearby queries share one centre, so that all their moments are one product K @ V."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.linalg.distances import (
    LOWEST_EXPONENT,
    exponentiate,
    exponents,
)
from kernelwright.core.linalg.tiles import tiles
from kernelwright.core.local.patch import FARTHEST, Patch, Where
from kernelwright.core.local.smoother import Queries, Smoother
from kernelwright.core.local.solve import NormalEquations

REACH = 10.0
"""Points further than this many Gaussian bandwidths are skipped. A query with none much nearer is ill-conditioned."""
_WORTH_SKIPPING = 2_000
"""With fewer points, looking for far ones costs more than it saves."""


class Block(Patch):
    def __init__(self, smoother: Smoother, queries: Queries) -> None:
        super().__init__(smoother, queries)
        design, terms = self.design, smoother.terms
        self._near = self._nearby() if len(design) >= _WORTH_SKIPPING else slice(0, len(design))
        some = self.places[:, :: len(queries) // 16 + 1]
        self._centre = np.sort(some, axis=1)[:, some.shape[1] // 2, None]
        self._points, self._targets = self._scaled(design.numbers[:, self._near]), self._scaled(self.places)
        self._basis = self._bounded(self._points) if terms.count > 1 else self._points
        if smoother.gaussian:
            self._exponents, self._lowest = exponents(self._targets.T, self._points.T)
        # Under a Gaussian, a mean's derivatives are more columns of the same product.
        self._fused = smoother.gaussian and terms.count == 1 and not design.categorical
        self._fused &= queries.extra in ("slopes", "gradient")
        self._sums = self._summed()
        gram, moments = self._sums[terms.products], self._sums[terms.doubled.count :][: terms.count]
        sizes = gram.diagonal().T + self._neglected() * REACH ** (2.0 * terms.degrees[:, None])
        self.solution = NormalEquations(terms, gram, moments, terms.at(self._bounded(self._targets)), sizes)

    def _nearby(self) -> Where:
        """The points of the boxes that are within reach of the one around the queries."""
        gaps = self.design.boxes.gaps(self.places.T) / self.smoother.widths
        near = np.einsum("ij,ij->j", gaps, gaps) < self._reach**2 if self.smoother.gaussian else (gaps <= 1).all(axis=0)
        return self.design.boxes.members(np.flatnonzero(near))

    @property
    def _reach(self) -> float:
        return REACH

    def _scaled(self, points: Array) -> Array:
        gaps = points - self._centre
        return np.divide(gaps, self.smoother.widths, out=gaps)

    def _bounded(self, u: Array) -> Array:
        return (u * self.smoother.stretch).clip(-FARTHEST, FARTHEST)

    def _neglected(self) -> float:
        """The size, as `NormalEquations` counts it, of the weight that skipping or clamping may have changed."""
        if not self.smoother.gaussian and not self.design.categorical:
            return 0.0
        skipped = self.smoother.gaussian and self._points.shape[1] < len(self.design)
        clamped, degree = np.exp(LOWEST_EXPONENT), self.smoother.terms.degree
        if degree:
            clamped *= (np.abs(self._basis).max(initial=REACH) / REACH) ** (2 * degree)
        return float(1e13 * self.design.weight * (clamped + skipped * np.exp(-(REACH**2) / 2)))

    def _where(self, columns: slice) -> Where:
        near = self._near
        return (
            slice(near.start + columns.start, near.start + columns.stop) if isinstance(near, slice) else near[columns]
        )

    def _fill_exponents(self, rows: slice, columns: slice, out: Array) -> None:
        """−u²/2 over the categories, and over the numbers too under a Gaussian."""
        if self.smoother.gaussian:
            self._exponents(rows, columns, out)
        else:
            out.fill(0.0)
        for feature in self.design.categorical:
            out -= self.mismatch(feature, self._where(columns), 0.5)

    def _fill(self, rows: slice, columns: slice, out: Array) -> None:
        smoother, queries, where = self.smoother, self.queries, self._where(columns)
        if not self.design.categorical and not smoother.gaussian:
            out.fill(1.0)
        else:
            self._fill_exponents(rows, columns, out)
            exponentiate(out, -np.inf if self.design.categorical else self._lowest)
        for number in range(0 if smoother.gaussian else len(self.places)):
            out *= smoother.kernel.weights(self.u(number, where))
        if queries.own is None:
            return
        if self.design.labels is None:
            inside = ((self._own >= columns.start) & (self._own < columns.stop)).nonzero()[0]
            out[inside, self._own[inside] - columns.start] = 0
        else:
            out *= ~self.design.excluded(queries.own, where)

    @cached_property
    def _own(self) -> Index:
        """The column of each held-out query's point, which is always near."""
        near, own = self._near, self.queries.own
        assert own is not None
        return own - near.start if isinstance(near, slice) else near.searchsorted(own)

    def _tiles(self) -> Iterator[tuple[slice, Array]]:
        return tiles(self._fill, slice(0, len(self.queries)), self._points.shape[1])

    def _summed(self) -> Array:
        """Σ K·w × each product of two terms, then Σ K·wy × each term: shape (sums, queries)."""
        terms, values = self.smoother.terms, self.design.values[:, self._near]
        count = terms.doubled.count + terms.count
        if self._fused:
            count += 2 * len(self.places) * (1 if self.queries.extra == "slopes" else 2)
        sums = np.zeros((len(self.queries), count))
        for columns, tile in self._tiles():
            if count == 2:  # Two products with a vector are quicker than one with a thin matrix.
                sums += np.matvec(tile, values[:, columns]).T
                continue
            products = np.empty((count, tile.shape[1]))
            terms.doubled.at(self._basis[:, columns], values[0, columns], products[: terms.doubled.count])
            terms.at(self._basis[:, columns], values[1, columns], products[terms.doubled.count :][: terms.count])
            if self._fused:
                powers = self._powers(self._points[:, columns])[:, None]
                np.multiply(powers, values[:, columns], out=products[2:].reshape(len(powers), 2, -1))
            sums += tile @ products.T
        return np.ascontiguousarray(sums.T)

    def pieces(self) -> Iterator[tuple[Where, Array, Array]]:
        for columns, tile in self._tiles():
            yield self._where(columns), tile, self.smoother.terms.at(self._basis[:, columns])

    def weight_derivatives(self) -> Array:
        if not self._fused:
            return super().weight_derivatives()
        return self._about_queries((self._sums[3::2] - self.solution.value * self._sums[2::2]) / self._sums[0])

    def moved(self, influences: Array, where: Where) -> Array:
        if not self.smoother.gaussian:
            return super().moved(influences, where)
        return self._about_queries(self._powers(self._scaled(self.design.numbers[:, where])) @ influences.T)

    def _powers(self, points: Array) -> Array:
        points = points.clip(-FARTHEST, FARTHEST)
        return points if self.queries.extra == "slopes" else np.concatenate([points, points * points])

    def _about_queries(self, sums: Array) -> Array:
        """Σ influence·u or Σ influence·u². The influences add up to 0, so the query's own power goes."""
        count = len(self.places)
        return sums if self.queries.extra == "slopes" else sums[count:] - 2 * self._targets * sums[:count]

    def ill_conditioned(self) -> Mask:
        ill_conditioned = self.solution.ill_conditioned(self.queries.extra == "slopes")
        if self.smoother.terms.count > 1 or self.queries.extra:
            ill_conditioned |= (np.abs(self._targets) > FARTHEST / 100).any(axis=0)
        if self.smoother.gaussian:  # Past this, differences from the centre have lost the digits that weights need.
            ill_conditioned |= (np.abs(self._targets) > FARTHEST).any(axis=0)
        return ill_conditioned


def tiled(smoother: Smoother, queries: Queries) -> tuple[Array, Mask]:
    """The answers, and which are ill-conditioned."""
    with np.errstate(all="ignore"):
        block = Block(smoother, queries)
        return block.evaluate(), block.ill_conditioned()
