"""Curves with known truth and noise, on which intervals are judged."""

import numpy as np

from kernelwright.core.fitting import fit
from kernelwright.core.spec import FitSpec, Interval, KernelRidge, LocalPolynomial, NadarayaWatson

ESTIMATORS = {estimator.kind: estimator for estimator in (NadarayaWatson(), LocalPolynomial(), KernelRidge())}


def _uniform(features):
    return lambda generator, rows: generator.random((rows, features)).T


def _skewed(generator, rows):
    return generator.beta(2, 5, (1, rows))


def _crash(x):
    """Flat, then a deep dip and a rebound, like the motorcycle table."""
    return -np.exp(-(((x - 0.35) / 0.08) ** 2)) + 0.4 * np.exp(-(((x - 0.55) / 0.07) ** 2))


# name: (rows, design, curve, the noise's standard deviation)
SIMULATIONS = {
    "sine": (200, _uniform(1), lambda x: np.sin(2 * np.pi * x), lambda x: 0.3),
    "few rows": (40, _uniform(1), lambda x: np.sin(4 * x), lambda x: 0.2),
    "line": (150, _uniform(1), lambda x: 2 * x, lambda x: 0.5),
    "peak": (400, _uniform(1), lambda x: 4 * x + 2 * np.exp(-256 * (x - 0.5) ** 2), lambda x: 0.4),
    "chirp": (500, _uniform(1), lambda x: x - 2 * x**2 + 0.6 * np.cos(6 * np.pi * x**3), lambda x: 0.1),
    "crash": (200, _uniform(1), _crash, lambda x: 0.02 + 0.25 * np.exp(-(((x - 0.5) / 0.22) ** 2))),
    "fan": (300, _skewed, lambda x: np.sin(8 * x), lambda x: 0.05 + 0.8 * x),
    "many rows": (5_000, _uniform(1), lambda x: np.sin(9 * x), lambda x: 0.5),
    "surface": (400, _uniform(2), lambda a, b: np.sin(4 * a) * np.cos(3 * b), lambda a, b: 0.2),
    "four features": (300, _uniform(4), lambda a, b, c, _: np.sin(4 * a) + b * c, lambda *_: 0.2),
}


def _simulated(name, estimator, seed):
    """A model, and new rows with their targets."""
    (rows, design, curve, noise), generator = SIMULATIONS[name], np.random.default_rng(seed)
    x = design(generator, rows + 200)
    y = curve(*x) + noise(*x) * generator.normal(size=rows + 200)
    table = {f"x{position}": column[:rows] for position, column in enumerate(x)} | {"y": y[:rows]}
    return fit(table, FitSpec(target="y", estimator=estimator)).model, x[:, rows:], y[rows:]


def coverage(name, estimator, runs):
    """The shares of the true curve that confidence intervals hold, and of new points that prediction intervals do."""
    shares = []
    for model, x, y in (_simulated(name, estimator, seed) for seed in range(runs)):
        for kind, values in ("confidence", SIMULATIONS[name][2](*x)), ("prediction", y):
            answer = model.predict_matrix(x.T, Interval(kind=kind))
            shares.append(np.mean((answer.lower <= values) & (values <= answer.upper)))
    return np.reshape(shares, (runs, 2)).mean(axis=0)


def slope_coverage(name, estimator, runs):
    """The share of the true slopes that their bounds hold, and the bounds' width over that of a normal error's."""
    curve, found = SIMULATIONS[name][2], []
    for model, x, _ in (_simulated(name, estimator, seed) for seed in range(runs)):
        answer = model.predict_matrix(x.T, Interval(), slopes=True)
        for feature, step in zip(answer.slopes, 1e-6 * np.eye(len(x))[..., None], strict=True):
            truth = (curve(*(x + step)) - curve(*(x - step))) / 2e-6
            lower, slopes, upper = (each[feature] for each in (answer.lower_slopes, answer.slopes, answer.upper_slopes))
            found.append([(lower <= truth) & (truth <= upper), upper - lower, np.abs(slopes - truth)])
    share, width, error = np.mean(found, axis=(0, 2))
    return share, width / (2 * 1.96 * error * (np.pi / 2) ** 0.5)
