"""The tiled method: nearby queries share one centre, so that all their moments are one product K @ V."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.linalg.distances import (
    LOWEST_EXPONENT,
    LOWEST_SINGLE_EXPONENT,
    exponentiate,
    exponentiate_singly,
    exponents,
)
from kernelwright.core.linalg.tiles import TILE_PAIRS, tiles
from kernelwright.core.local.patch import FARTHEST, Patch, Where
from kernelwright.core.local.smoother import Question, Smoother
from kernelwright.core.local.solve import Solution

REACH = 10.0
"""Sites further than this many Gaussian bandwidths are skipped. A query with none much nearer is in doubt."""
PAIRS = 2 * TILE_PAIRS
"""In a tile of single-precision weights, where Python's share of the time would otherwise show."""
_WORTH_SKIPPING = 2_000
_WORTH_GATHERING = 0.9
_FEW_FEATURES = 8
"""In more, the box around the queries rules out few sites."""


class Block(Patch):
    def __init__(self, smoother: Smoother, question: Question) -> None:
        super().__init__(smoother, question)
        sites, terms = self.sites, smoother.terms
        self._near = self._nearby() if len(sites) >= _WORTH_SKIPPING else slice(0, len(sites))
        some = self.queries[:, :: len(question) // 16 + 1]
        self._centre = np.sort(some, axis=1)[:, some.shape[1] // 2, None]
        self._points, self._asked = self._scaled(sites.numbers[:, self._near]), self._scaled(self.queries)
        self._basis = self._bounded(self._points) if terms.count > 1 else self._points
        if smoother.gaussian:
            self._exponents, self._lowest = exponents(self._asked.T, self._points.T)
        # Under a Gaussian, a mean's derivatives are more columns of the same product.
        self._fused = smoother.gaussian and terms.count == 1 and not sites.categorical
        self._fused &= question.extra in ("slopes", "gradient")
        self._sums = self._summed()
        gram, moments = self._sums[terms.products], self._sums[terms.doubled.count :][: terms.count]
        sizes = gram.diagonal().T + self._neglected() * REACH ** (2.0 * terms.degrees[:, None])
        self.solution = Solution(terms, gram, moments, terms.at(self._bounded(self._asked)), sizes)

    def _nearby(self) -> Where:
        """The boxes within reach of the one around the queries, and then their sites, if that spares enough."""
        low, high = self.queries.min(axis=1, keepdims=True), self.queries.max(axis=1, keepdims=True)
        near = self.sites.boxes.members(np.flatnonzero(self._reaches(self.sites.boxes.gaps(self.queries.T))))
        if len(self.queries) > _FEW_FEATURES:
            return near
        points = self.sites.numbers[:, near]
        some = points[:, :: points.shape[1] // 200 + 1]
        if np.count_nonzero(self._reaches(some - some.clip(low, high))) >= _WORTH_GATHERING * some.shape[1]:
            return near
        kept = np.flatnonzero(self._reaches(points - points.clip(low, high)))
        return kept + near.start if isinstance(near, slice) else near[kept]

    def _reaches(self, gaps: Array) -> Mask:
        gaps /= self.smoother.widths
        if self.smoother.gaussian:
            return np.asarray(np.einsum("ij,ij->j", gaps, gaps) < self._reach**2)
        return np.asarray((np.abs(gaps) <= 1).all(axis=0))

    @property
    def _reach(self) -> float:
        return REACH

    def _scaled(self, points: Array) -> Array:
        gaps = points - self._centre
        return np.divide(gaps, self.smoother.widths, out=gaps)

    def _bounded(self, u: Array) -> Array:
        return (u * self.smoother.stretch).clip(-FARTHEST, FARTHEST)

    def _neglected(self) -> float:
        """The size, as `Solution` counts it, of the weight that skipping or clamping may have left out or put in."""
        if not self.smoother.gaussian and not self.sites.categorical:
            return 0.0
        skipped = self.smoother.gaussian and self._points.shape[1] < len(self.sites)
        clamped, degree = (
            np.exp(LOWEST_SINGLE_EXPONENT if self.question.quick else LOWEST_EXPONENT),
            self.smoother.terms.degree,
        )
        if degree:
            clamped *= (np.abs(self._basis).max(initial=REACH) / REACH) ** (2 * degree)
        return float(1e13 * self.sites.weight * (clamped + skipped * np.exp(-(REACH**2) / 2)))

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
        for feature in self.sites.categorical:
            out -= self.mismatch(feature, self._where(columns), 0.5)

    def _fill(self, rows: slice, columns: slice, out: Array) -> None:
        smoother, question, where = self.smoother, self.question, self._where(columns)
        if not self.sites.categorical and not smoother.gaussian:
            out.fill(1.0)
        else:
            self._fill_exponents(rows, columns, out)
            if question.quick:
                exponentiate_singly(out, out)
            else:
                exponentiate(out, -np.inf if self.sites.categorical else self._lowest)
        for number in range(0 if smoother.gaussian else len(self.queries)):
            out *= smoother.kernel.weights(self.u(number, where))
        if question.own is None:
            return
        if self.sites.labels is None:
            inside = ((self._own >= columns.start) & (self._own < columns.stop)).nonzero()[0]
            out[inside, self._own[inside] - columns.start] = 0
        else:
            out *= ~self.sites.excluded(question.own, where)

    @cached_property
    def _own(self) -> Index:
        """The column of each held-out query's site, which is always near."""
        near, own = self._near, self.question.own
        assert own is not None
        return own - near.start if isinstance(near, slice) else near.searchsorted(own)

    def _tiles(self) -> Iterator[tuple[slice, Array]]:
        pairs = PAIRS if self.question.quick else TILE_PAIRS
        return tiles(self._fill, slice(0, len(self.question)), self._points.shape[1], pairs)

    def _summed(self) -> Array:
        """Σ K·w × each product of two terms, then Σ K·wy × each term: shape (sums, queries)."""
        terms, values = self.smoother.terms, self.sites.values[:, self._near]
        count = terms.doubled.count + terms.count
        if self._fused:
            count += 2 * len(self.queries) * (1 if self.question.extra == "slopes" else 2)
        sums = np.zeros((len(self.question), count))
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

    def residuals(self, fitted: Array, monomials: Array, where: Where) -> Array:
        left = np.vstack([-fitted, np.ones(len(self.question))]).T
        return np.asarray(left @ np.vstack([monomials, self.sites.y[where]]))

    def moved(self, pulls: Array, where: Where) -> Array:
        if not self.smoother.gaussian:
            return super().moved(pulls, where)
        return self._about_queries(self._powers(self._scaled(self.sites.numbers[:, where])) @ pulls.T)

    def _powers(self, points: Array) -> Array:
        points = points.clip(-FARTHEST, FARTHEST)
        return points if self.question.extra == "slopes" else np.concatenate([points, points * points])

    def _about_queries(self, sums: Array) -> Array:
        """Σ pulls·u or Σ pulls·u², from sums of `_powers`. A fit's pulls add up to 0, so the query's own power goes."""
        count = len(self.queries)
        return sums if self.question.extra == "slopes" else sums[count:] - 2 * self._asked * sums[:count]

    def doubtful(self) -> Mask:
        doubtful = self.solution.doubtful(self.question.extra == "slopes")
        if self.smoother.terms.count > 1 or self.question.extra:
            doubtful |= (np.abs(self._asked) > FARTHEST / 100).any(axis=0)
        if self.smoother.gaussian:  # Past this, differences from the centre have lost the digits that weights need.
            doubtful |= (np.abs(self._asked) > FARTHEST).any(axis=0)
        return doubtful


def tiled(smoother: Smoother, question: Question) -> tuple[Array, Mask]:
    """The answers, and which are in doubt."""
    with np.errstate(all="ignore"):
        block = Block(smoother, question)
        return block.answer(), block.doubtful()
