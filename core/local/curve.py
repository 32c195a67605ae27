"""A fitted local polynomial: its training rows, and how to smooth them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import InputError
from kernelwright.core.inference.band import Band, Banded, Variances
from kernelwright.core.inference.pairs import correlated, partners, squares
from kernelwright.core.local.damping import damped
from kernelwright.core.local.design import Design
from kernelwright.core.local.extrapolation import ExtrapolationBias
from kernelwright.core.local.methods import by_reference, evaluate
from kernelwright.core.local.pairs import correlations
from kernelwright.core.local.rates import seconds
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Queries, Smoother, Smoothing
from kernelwright.core.stored import stored

_FEWEST_RESIDUALS, _MOST_RESIDUALS = 1_000, 5_000
"""Enough to estimate the noise. Between them, as many as `_RESIDUAL_SECONDS` allow."""
_RESIDUAL_SECONDS = 0.04
_NARROWER = 0.7
"""Bias goes as the bandwidth squared, so this halves it."""
_HALF_RANGE = 3**0.5
"""Of even rows, in standard deviations: about the radius of a span of 1."""
_INTERPOLATED = 1e-8
"""Under this variance factor, a residual is rounding error."""


@stored("local")
@dataclass(frozen=True)
class LocalCurve(Banded):
    no_answer = "empty_window"

    rows: Rows
    """Sorted, if they have one feature. In more, any order is right, and keeping neighbours together is quicker."""
    kernel: str
    degree: int
    bandwidth: Array
    span: float | None = None
    replicated: bool = False
    damped: bool = False

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(
            Design.of(self.rows),
            Smoothing(self.kernel, self.degree, self.bandwidth, self.span, self.replicated, self.damped),
        )

    def predict(self, x: Array) -> Array:
        return damped(self._smoother, Queries(x.T))[VALUE, :] + self._smoother.design.offset

    def slopes(self, x: Array) -> Array:
        if not self._smoother.kernel.continuous:
            raise InputError(
                f"slopes: the {self.kernel} kernel's curve jumps, so it has none. Fit with another kernel."
            )
        return damped(self._smoother, Queries(x.T, extra="slopes"))[EXTRA].T

    def seconds(self, rows: int) -> float:
        return seconds(self._smoother, rows)

    def spread_seconds(self) -> float:
        return seconds(self._smoother, self._residual_rows, derivatives=True)

    @cached_property
    def _residual_rows(self) -> int:
        affordable = _RESIDUAL_SECONDS * _MOST_RESIDUALS / seconds(self._smoother, _MOST_RESIDUALS)
        most = _MOST_RESIDUALS if self._smoother.design.on_line else min(affordable, _MOST_RESIDUALS)
        return min(max(int(most), _FEWEST_RESIDUALS), len(self.rows))

    def residuals(self) -> tuple[Rows, Array]:
        """A row's residual is (1 − l)·its noise less the others' parts, so it is divided by √(1 − 2l + Σ l²)."""
        chosen, design = sample(len(self.rows), self._residual_rows), self._smoother.design
        rows = self.rows.take(chosen)
        found = evaluate(self._smoother, Queries(rows.x.T, extra="variance", noise=self._point_noise))
        with np.errstate(all="ignore"):
            variance_factor = 1 - 2 * rows.w / found[PRECISION] + found[EXTRA][0]
            residuals = (rows.y - design.offset - found[VALUE]) / np.sqrt(variance_factor)
        if len(alone := np.flatnonzero(~(variance_factor > _INTERPOLATED))):
            residuals[alone] = self._held_out_residuals(rows.take(alone), design.point_of(chosen[alone]))
        return replace(rows, y=residuals), np.nan_to_num(variance_factor).clip(0, 1)

    def _held_out_residuals(self, rows: Rows, own: Index) -> Array:
        """The same quantity, r / √(1 + Σ l²) with the row left out, where the fit passes through it and r is lost."""
        design = self._smoother.design
        if len(design) < 2:
            return np.full(len(rows), np.nan)
        queries = Queries(rows.x.T, own, "variance", self._point_noise)
        found = by_reference(self._smoother, queries)
        return np.asarray((rows.y - design.offset - found[VALUE]) / np.sqrt(1 + found[EXTRA][0]))

    @cached_property
    def _point_noise(self) -> Array:
        """The variance of each point's mean, per unit of a row's."""
        design = self._smoother.design
        return design.totals(self.rows.w**2) / design.w**2

    def band(self, noise: Variances) -> Band:
        """A narrower fit, with half the bias, is the centre. Its distance from the curve stands for the other half."""
        design = self._smoother.design
        variances = design.totals(self.rows.w**2 * noise(self.rows)) / design.w**2
        smoothing, dimensions = self._smoother.smoothing, max(len(design.numeric), 1)
        narrow, usual = smoothing.at(self.bandwidth * _NARROWER), smoothing
        if self.span is not None:
            narrow = replace(smoothing, span=self.span * _NARROWER**dimensions)
            usual = replace(smoothing, bandwidth=self.bandwidth * _HALF_RANGE * self.span ** (1 / dimensions))
        narrower, extrapolation = Smoother(design, narrow), ExtrapolationBias(Smoother(design, usual), self.predict)

        def band(x: Array, paired: bool = False) -> tuple[Array, Array]:
            queries = Queries(x.T, extra="variance", noise=variances)
            found = damped(narrower, queries)
            if len(empty := np.flatnonzero(np.isnan(found[VALUE]))):
                found[:, empty] = damped(self._smoother, queries.take(empty))
            centre, error = found[VALUE] + design.offset, found[EXTRA][0]
            if paired:
                alike = correlations(narrower, queries)
                if len(empty := np.flatnonzero(np.isnan(alike))):
                    alike[empty] = correlations(self._smoother, queries.take(empty))
                scales = (roots := np.sqrt(np.abs(error))) * roots[partners(len(x))]
                error = correlated(error, np.where(scales > 0, alike * scales, 0))
            biases = np.array([centre - self.predict(x), np.sqrt(extrapolation.squared_bias(x))])
            return centre, error + squares(biases, paired).sum(axis=0)

        return band
