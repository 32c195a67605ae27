"""A fitted local polynomial: its training rows, and how to smooth them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.family import Band, Variance
from kernelwright.core.local.methods import answer, seconds
from kernelwright.core.local.sites import Sites
from kernelwright.core.local.smoother import EXTRA, PRECISION, VALUE, Question, Smoother, Smoothing
from kernelwright.core.rows import Rows, sample
from kernelwright.core.stored import stored

_RESIDUALS = 5_000


@stored("local")
@dataclass(frozen=True)
class LocalCurve:
    rows: Rows
    """Sorted, if they have one feature. In more, any order is right, and one that keeps neighbours together is quick."""
    kernel: str
    degree: int
    bandwidth: Array

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(Sites.of(self.rows), Smoothing(self.kernel, self.degree, self.bandwidth))

    def predict(self, x: Array) -> Array:
        return np.add(answer(self._smoother, Question(x.T))[VALUE], self._smoother.sites.offset)

    def slopes(self, x: Array) -> Array:
        return answer(self._smoother, Question(x.T, extra="slopes"))[EXTRA].T

    def seconds(self, rows: int) -> float:
        return seconds(self._smoother, rows)

    def residuals(self) -> Rows:
        """A row's residual is (1 − l)·its noise less the others' parts, so it is divided by √(1 − 2l + Σ l²)."""
        rows = self.rows.take(sample(len(self.rows), _RESIDUALS))
        found = answer(self._smoother, Question(rows.x.T, extra="variance", noise=self._site_noise))
        with np.errstate(all="ignore"):
            swelling = 1 - 2 * rows.w / found[PRECISION] + found[EXTRA][0]
            residuals = (rows.y - self._smoother.sites.offset - found[VALUE]) / np.sqrt(swelling)
        return replace(rows, y=np.where(swelling > 1e-8, residuals, np.nan))

    @cached_property
    def _site_noise(self) -> Array:
        """The variance of each site's mean, per unit of a row's."""
        sites = self._smoother.sites
        return sites.totals(self.rows.w**2) / sites.w**2

    def band(self, noise: Variance) -> Band:
        sites = self._smoother.sites
        variances = noise(sites.x.T) * self._site_noise
        narrow = Smoother(sites, Smoothing(self.kernel, self.degree, self.bandwidth * 0.7))

        def band(x: Array) -> tuple[Array, Array]:
            found = answer(narrow, Question(x.T, extra="variance", noise=variances))
            centre = found[VALUE] + sites.offset
            return centre, found[EXTRA][0] + (centre - self.predict(x)) ** 2

        return band
