"""Leave-one-out errors along one feature, estimated from rows gathered into even bins, for many bandwidths at once."""

import numpy as np
from scipy.fft import irfft, rfft

from kernelwright.core.arrays import Array
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.local.cell_sums import powers_of
from kernelwright.core.local.design import Design
from kernelwright.core.local.kernels import KERNELS
from kernelwright.core.local.solve import NormalEquations
from kernelwright.core.local.terms import terms_of
from kernelwright.core.runtime import threaded

_BATCH_BINS = 16_384
"""Transforms of this many bins stay in the cache."""


class Bins:
    """Each row stands at its bin's centre, so that every moment is a convolution."""

    def __init__(self, design: Design, count: int) -> None:
        rows, self._count = design.rows, count
        x, y = rows.x[:, 0], rows.y - design.offset if design.starts is not None else design.y
        self.width = float(x[-1] - x[0]) / count
        # The edges are moved a little off round numbers, where rounding would decide a row's bin.
        starts = np.append(0, x.searchsorted(x[0] + self.width * (np.arange(1, count) + 1e-6)))
        self._filled = np.flatnonzero(np.diff(starts, append=len(x)))
        starts, weighted = starts[self._filled], y if rows.weights is None else rows.w * y
        self._w, totals = np.add.reduceat(rows.w, starts), np.add.reduceat(weighted, starts)
        self._y = totals / self._w
        self._scatter = np.maximum(np.add.reduceat(weighted * y, starts) - totals * self._y, 0)
        sizes = np.diff(starts, append=len(x))
        self._row_weight = self._w / sizes
        dense = np.zeros((2, 2 * count))
        dense[:, self._filled] = self._w, totals
        self._spectra, self._lags = rfft(dense), -np.fft.fftfreq(2 * count, 0.5 / count) * self.width

    def errors(self, kernel: str, degree: int, bandwidths: Array) -> Array:
        batches = runs(len(bandwidths), max(_BATCH_BINS // self._count, 1))
        return np.concatenate(threaded(lambda run: self._errors(kernel, degree, bandwidths[run]), batches))

    def _errors(self, kernel: str, degree: int, bandwidths: Array) -> Array:
        terms, u = terms_of(1, degree), self._lags / bandwidths[:, None]
        stretch = np.maximum(bandwidths[:, None] / (self.width * self._count), 1)
        spectra = rfft(powers_of(u * stretch, 2 * degree + 1) * KERNELS[kernel].weights(u))
        zeroth = irfft(spectra * self._spectra[0]).take(self._filled, axis=2)
        first = irfft(spectra[: terms.count] * self._spectra[1]).take(self._filled, axis=2)
        # Leave out a row of the bin's mean weight and target. The others' residuals follow from its leverage.
        zeroth[0] -= self._row_weight
        first[0] -= self._row_weight * self._y
        gram, moments = zeroth.reshape(len(zeroth), -1)[terms.products], first.reshape(terms.count, -1)
        sizes = gram.diagonal().T + 1e-2 * self._w.sum()
        with np.errstate(all="ignore"):
            solution = NormalEquations(
                terms, gram, moments, np.broadcast_to(np.eye(terms.count, 1), sizes.shape), sizes
            )
            value, precision = solution.value.reshape(len(u), -1), solution.precision.reshape(len(u), -1)
            losses = self._w * (value - self._y) ** 2 + self._scatter * (1 + self._row_weight / precision) ** 2
        # Where the transform's rounding swamps a lonely row's neighbours, those two predict it.
        lonely = ~(precision > 1e-10 * self._w.sum())
        if lonely.any():
            beside = np.pad(self._y, 1, mode="reflect")
            guessed = self._w * ((beside[:-2] + beside[2:]) / 2 - self._y) ** 2 + 4 * self._scatter
            losses = np.where(lonely, guessed, losses)
        return np.asarray(losses.sum(axis=1) / self._w.sum())


def noise_floor(design: Design) -> float:
    """Half the mean squared step between neighbours (Rice): no bandwidth, however small, does much better."""
    steps = np.diff(design.rows.y)
    if design.rows.weights is None:
        return float(steps @ steps) / (2 * len(steps))
    return float(np.average(steps * steps, weights=design.rows.w[1:] + design.rows.w[:-1])) / 2
