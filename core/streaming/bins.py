"""A local fit in one or two features, on the weighted means of small bins.

A bin stands at the mean of its rows, so the curve errs only in the second order of bin width over bandwidth.
"""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Task
from kernelwright.core.families import Gaussian
from kernelwright.core.local import fit as local
from kernelwright.core.report import Notice, Settings, Solver
from kernelwright.core.selection.grids import bandwidths, needs_choosing
from kernelwright.core.selection.schemes import default_folds
from kernelwright.core.spec import CrossValidation, LocalPolynomial, NadarayaWatson
from kernelwright.core.streaming.refit import Refit, Sampled

_BINS = {1: 16_384, 2: 256}
"""Along each feature, by the number of numeric ones."""
_MOST_BINS = 2**18
"""In all, where each label has its own."""
_COARSE = 0.15
"""Rows that lie this many bandwidths from their bin's mean change a Gaussian's bias by 2%."""


@dataclass(frozen=True)
class _Sums:
    keys: Index
    values: Array
    """Σ w·(x, y, 1), with a column for each key."""

    @staticmethod
    def of(keys: Index, values: Array) -> "_Sums":
        distinct, places = np.unique(keys, return_inverse=True)
        return _Sums(distinct, np.array([np.bincount(places, each, len(distinct)) for each in values], np.float64))

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums.of(np.append(self.keys, other.keys), np.hstack([self.values, other.values]))


@dataclass(frozen=True)
class Grid:
    edges: list[Array]
    origin: Array
    """Of (x, y), which saves digits."""

    @staticmethod
    def over(rows: Sampled) -> "Grid":
        """Half the edges are even and half are quantiles, so that both the crowds and the tails are resolved."""
        x, levels = np.vstack([rows.random.x, rows.rare.x]), rows.random.levels
        numeric = max(levels.count(0), 1)
        count = min(_BINS[numeric], int((_MOST_BINS / prod(filter(None, levels))) ** (1 / numeric)))
        shares = np.linspace(0, 1, max(count // 2, 2))
        edges = [
            np.arange(float(labels))
            if labels
            else np.union1d(np.quantile(column, shares), column.min() + np.ptp(column) * shares)
            for column, labels in zip(x.T, levels, strict=True)
        ]
        return Grid(edges, np.append(x[0], rows.random.mean))

    def keys(self, x: Array) -> Index:
        places = [edges.searchsorted(column, "right") for edges, column in zip(self.edges, x.T, strict=True)]
        return np.asarray(np.ravel_multi_index(places, [len(edges) + 1 for edges in self.edges]))

    def sums(self, rows: Rows) -> _Sums:
        values = np.vstack([(np.column_stack([rows.x, rows.y]) - self.origin).T, np.ones(len(rows))])
        return _Sums.of(self.keys(rows.x), values * rows.w)


def refit_local(rows: Sampled, settings: Settings, spec: NadarayaWatson | LocalPolynomial, searches: bool) -> Refit:
    """More rows call for a narrower window, so it `searches` again, by leaving out each bin."""
    grid, some, names = Grid.over(rows), rows.some, rows.stream.encoder.names
    sums = rows.stream.total(grid.sums)
    means = (sums.values[:-1] / sums.values[-1]).T + grid.origin
    x = np.where(some.levels, means[:, :-1].round(), means[:, :-1])
    binned, tried = Rows(x, means[:, -1], sums.values[-1], some.levels), bandwidths(spec, rows.random, names)
    if spec.bandwidth in ("silverman", "plug_in"):  # Both rules go as n^(−1/(p+4)).
        features = len(rows.stream.encoder.features)
        tried[0][:features] *= (len(rows.random) / rows.total) ** (1 / (features + 4))
    elif not searches:
        assert settings.kernel is not None
        spec, tried = replace(spec, kernel=settings.kernel), [np.array(settings.bandwidth)]  # type: ignore[arg-type]
        spec = replace(spec, degree=settings.degree or 1) if isinstance(spec, LocalPolynomial) else spec
    folds = default_folds(binned, CrossValidation(), Gaussian(), None) if searches and needs_choosing(spec) else None
    outcome = local.fit(Task(binned, folds, tried, names), spec)
    gaps = some.x - x[sums.keys.searchsorted(grid.keys(some.x)).clip(max=len(x) - 1)]
    blur = np.sqrt(np.mean(gaps**2, axis=0)) / np.array(outcome.settings.bandwidth)
    detail = f"The bandwidth is about as narrow as the {len(x):,} bins, so the curve is smoother than the formula's."
    notices = [Notice("bins_too_coarse", detail)] * bool(blur.max() > _COARSE)
    df = outcome.effective_df or 0.0
    leverages = some.w * df / rows.census.weight
    return Refit(outcome.predictor, outcome.settings, Solver("bins", False), df, leverages, notices)
