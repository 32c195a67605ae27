"""A fitted local polynomial: its training rows, and how to smooth them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.estimator import Band, Variance
from kernelwright.core.local.methods import answer, careful_answers
from kernelwright.core.local.rates import seconds
from kernelwright.core.local.sites import Sites
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Question, Smoother, Smoothing
from kernelwright.core.local.voids import Voids
from kernelwright.core.stored import stored

_FEWEST_RESIDUALS, _MOST_RESIDUALS = 1_000, 5_000
_RESIDUAL_SECONDS = 0.04
_NARROWER = 0.7
_INTERPOLATED = 1e-8


@stored("local")
@dataclass(frozen=True)
class LocalCurve:
    rows: Rows
    """Sorted, if they have one feature. In more, any order is right, and keeping neighbours together is quick."""
    kernel: str
    degree: int
    bandwidth: Array

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(Sites.of(self.rows), Smoothing(self.kernel, self.degree, self.bandwidth))

    def predict(self, x: Array) -> Array:
        return answer(self._smoother, Question(x.T))[VALUE, :] + self._smoother.sites.offset

    def slopes(self, x: Array) -> Array:
        return answer(self._smoother, Question(x.T, extra="slopes"))[EXTRA].T

    def seconds(self, rows: int) -> float:
        return seconds(self._smoother, rows)

    def band_seconds(self) -> float:
        return seconds(self._smoother, self._residual_rows, quick=True, derivatives=True)

    @cached_property
    def _residual_rows(self) -> int:
        affordable = _RESIDUAL_SECONDS * _MOST_RESIDUALS / seconds(self._smoother, _MOST_RESIDUALS, quick=True)
        most = _MOST_RESIDUALS if self._smoother.sites.on_line else min(affordable, _MOST_RESIDUALS)
        return min(max(int(most), _FEWEST_RESIDUALS), len(self.rows))

    def residuals(self) -> Rows:
        """A row's residual is (1 − l)·its noise less the others' parts, so it is divided by √(1 − 2l + Σ l²)."""
        chosen, sites = sample(len(self.rows), self._residual_rows), self._smoother.sites
        rows = self.rows.take(chosen)
        found = answer(self._smoother, Question(rows.x.T, extra="variance", noise=self._site_noise, quick=True))
        with np.errstate(all="ignore"):
            swelling = 1 - 2 * rows.w / found[PRECISION] + found[EXTRA][0]
            residuals = (rows.y - sites.offset - found[VALUE]) / np.sqrt(swelling)
        if len(alone := np.flatnonzero(~(swelling > _INTERPOLATED))):
            residuals[alone] = self._held_out_residuals(rows.take(alone), sites.site_of(chosen[alone]))
        return replace(rows, y=residuals, weights=np.nan_to_num(swelling).clip(0, 1))

    def _held_out_residuals(self, rows: Rows, own: Index) -> Array:
        """The same quantity, r / √(1 + Σ l²) with the row left out, where the fit passes through it and r is lost."""
        sites = self._smoother.sites
        if len(sites) < 2:
            return np.full(len(rows), np.nan)
        question = Question(rows.x.T, own, "variance", self._site_noise)
        found = careful_answers(self._smoother, question)
        return np.asarray((rows.y - sites.offset - found[VALUE]) / np.sqrt(1 + found[EXTRA][0]))

    @cached_property
    def _site_noise(self) -> Array:
        """The variance of each site's mean, per unit of a row's."""
        sites = self._smoother.sites
        return sites.totals(self.rows.w**2) / sites.w**2

    def band(self, noise: Variance) -> Band:
        """A narrower fit, with half the bias, is the centre. Its distance from the curve stands for the other half."""
        sites = self._smoother.sites
        variances = noise(sites.x.T) * self._site_noise
        narrow = Smoother(sites, Smoothing(self.kernel, self.degree, self.bandwidth * _NARROWER))
        voids = Voids(self._smoother, self.predict)

        def band(x: Array) -> tuple[Array, Array]:
            question = Question(x.T, extra="variance", noise=variances)
            found = answer(narrow, question)
            if len(empty := np.flatnonzero(np.isnan(found[VALUE]))):
                found[:, empty] = answer(self._smoother, question.take(empty))
            centre = found[VALUE] + sites.offset
            return centre, found[EXTRA][0] + (centre - self.predict(x)) ** 2 + voids.squared_bias(x)

        return band
