"""Seeded tables of awkward shapes."""

import numpy as np

from kernelwright.core.data.rows import Rows
from kernelwright.core.estimators import estimator_of
from kernelwright.core.fitting import fit
from kernelwright.core.local.curve import LocalCurve
from kernelwright.core.local.design import Design
from kernelwright.core.local.smoother import Smoother, Smoothing
from kernelwright.core.spec import FitSpec, LocalPolynomial, NadarayaWatson

SHAPES = {
    "even": lambda rng, size: rng.uniform(0, 4, size),
    "clustered": lambda rng, size: rng.normal(0, 0.3, size) + 1e3 * rng.integers(0, 3, (size[0], 1)),
    "tied": lambda rng, size: rng.integers(0, 40, size) / 10,
    "heavy": lambda rng, size: rng.standard_cauchy(size),
}


def table(shape, count, features, *, seed=0, weighted=False, categories=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([SHAPES[shape](rng, (count, features)), rng.integers(0, 3, (count, categories))])
    y = np.sin(2 * x).sum(axis=1) + rng.normal(0, 0.3, count)
    return Rows(x, y, rng.uniform(0.2, 3, count) if weighted else None, (0,) * features + (3,) * categories)


def curve_of(rows, kernel, degree, bandwidth):
    ordered = rows.take(np.argsort(rows.x[:, 0]))
    return LocalCurve(ordered, kernel, degree, np.broadcast_to(bandwidth, rows.x.shape[1]).astype(float))


def smoother_of(rows, kernel, degree, bandwidth):
    curve = curve_of(rows, kernel, degree, bandwidth)
    return Smoother(Design.of(curve.rows), Smoothing(kernel, degree, curve.bandwidth))


def fitted(rows, degree=0, cv=None, **settings):
    """Through the front door, with the columns x0, x1, ... and y."""
    data = {f"x{k}": [f"c{code}" for code in x] if rows.levels[k] else x for k, x in enumerate(rows.x.T)}
    data |= {"y": rows.y} if rows.weights is None else {"y": rows.y, "w": rows.weights}
    estimator = LocalPolynomial(degree=degree, **settings) if degree else NadarayaWatson(**settings)
    return fit(data, FitSpec(target="y", weights="w" if "w" in data else None, estimator=estimator, cv=cv))


def sent_back(rows, report):
    """The fit of the estimator that was reported."""
    settings = vars(estimator_of(report.estimator)).copy()
    del settings["kind"]
    return fitted(rows, **settings)
