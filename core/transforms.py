"""Predictors that wrap another: of warped features, of one output, and of the target's logarithm."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.warp import Warp
from kernelwright.core.estimator import Predictor, Spread, Spreader
from kernelwright.core.inference.pairs import scaled
from kernelwright.core.stored import stored


@dataclass(frozen=True)
class _Wrapper(Predictor):
    inner: Predictor

    def seconds(self, rows: int) -> float:
        return self.inner.seconds(rows)

    def spread_seconds(self) -> float:
        return self.inner.spread_seconds()


@stored("warped")
@dataclass(frozen=True)
class Warped(_Wrapper):
    warp: Warp

    def predict(self, x: Array) -> Array:
        return self.inner.predict(self.warp(x))

    def slopes(self, x: Array) -> Array:
        return self.inner.slopes(self.warp(x)) * self.warp.slopes(x)

    def spreader(self, weighs_precision: bool) -> Spreader:
        inner = self.inner.spreader(weighs_precision)
        return lambda x, paired=False: inner(self.warp(x), paired)


class LastOutput(_Wrapper):
    def predict(self, x: Array) -> Array:
        return np.asarray(self.inner.predict(x)[-1])

    def slopes(self, x: Array) -> Array:
        return np.asarray(self.inner.slopes(x)[-1])

    def spreader(self, weighs_precision: bool) -> Spreader:
        inner = self.inner.spreader(weighs_precision)
        return lambda x, paired=False: (spread := inner(x, paired))._replace(
            centre=spread.centre[-1], error=spread.error[-1]
        )


@stored("exponentiated")
@dataclass(frozen=True)
class Exponentiated(_Wrapper):
    """factor·exp(f) − shift. Past the logarithm of the highest target it goes on as a line, and so cannot explode."""

    shift: float
    highest: float
    factor: float

    @staticmethod
    def of(inner: Predictor, rows: Rows, shift: float, held_out: Array) -> "Exponentiated":
        """The factor makes the held-out predictions add up to the targets, so that they are means and not medians."""
        plain = Exponentiated(inner, 0.0, float(np.log(rows.y.max() + shift)), 1.0)
        factor = np.average(rows.y + shift, weights=rows.w) / np.average(plain.restored(held_out), weights=rows.w)
        return replace(plain, shift=shift, factor=float(factor) if np.isfinite(factor) else 1.0)

    def _slope(self, logs: Array) -> Array:
        return self.factor * np.exp(np.minimum(logs, self.highest))

    def restored(self, logs: Array) -> Array:
        return np.asarray(self._slope(logs) * (1 + np.maximum(logs - self.highest, 0)) - self.shift)

    def predict(self, x: Array) -> Array:
        return self.restored(self.inner.predict(x))

    def slopes(self, x: Array) -> Array:
        return self.inner.slopes(x) * self._slope(self.inner.predict(x))[:, None]

    def spreader(self, weighs_precision: bool) -> Spreader:
        inner = self.inner.spreader(weighs_precision)

        def at(x: Array, paired: bool = False) -> Spread:
            logs, error, df, _ = inner(x, paired)
            return Spread(self.restored(logs), scaled(error, self._slope(logs), paired), df)

        return at
