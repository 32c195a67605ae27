"""Kernel ridge from its definition, and awkward tables to try it on."""

from dataclasses import replace

import numpy as np

from kernelwright.core.data.rows import Rows
from kernelwright.core.estimator import Task
from kernelwright.core.ridge import fit as ridge_fit
from kernelwright.core.runtime import current, serial_blas, using
from kernelwright.core.selection.grids import bandwidths
from kernelwright.core.selection.schemes import make_folds
from kernelwright.core.spec import CrossValidation, KernelRidge

RADIAL = ["gaussian", "matern12", "matern32", "matern52", "laplacian", "periodic"]
PERIOD = 2.7
KERNELS = [*RADIAL, "linear", "polynomial"]
SHAPES = {
    "uniform": lambda generator, size: generator.uniform(-2, 2, size),
    "clustered": lambda generator, size: (
        2 * generator.normal(size=(4, size[1]))[generator.integers(0, 4, size[0])] + 0.1 * generator.normal(size=size)
    ),
    "tied": lambda generator, size: generator.normal(size=size).round(1),
    "heavy-tailed": lambda generator, size: generator.standard_t(2, size),
}


def curve(x):
    return np.sin(2 * x[:, 0]) + 0.5 * np.tanh(x.sum(axis=1)) + 3


def table(count, width, shape="uniform", *, weighted=False, levels=0, seed=0, noise=0.2):
    """With `levels`, the last feature is a category."""
    generator = np.random.default_rng(seed)
    x = SHAPES[shape](generator, (count, width))
    if levels:
        x[:, -1] = generator.integers(0, levels, count)
    weights = generator.integers(1, 4, count).astype(float) if weighted else None
    return Rows(x, curve(x) + noise * generator.normal(size=count), weights, (0,) * (width - 1) + (levels,))


def queries(rows, count=60):
    """Some of the rows, and points anywhere in their range."""
    anywhere = np.random.default_rng(1).uniform(rows.low, rows.high, (count, len(rows.levels)))
    return np.vstack([rows.x[:count], np.where(np.array(rows.levels) > 0, anywhere.round(), anywhere)])


def fitted(rows, cv=None, *, holdout=None, method=None, **settings):
    """`method` overrides the planner's choice."""
    settings |= {"period": PERIOD} if settings.get("kernel") == "periodic" else {}
    spec, names = KernelRidge(**settings), [f"x{column}" for column in range(len(rows.levels))]
    with serial_blas, using(replace(current(), method=method or current().method)):
        return ridge_fit.fit(Task(rows, cv and folds_of(rows, cv, holdout), bandwidths(spec, rows, names), names), spec)


def folds_of(rows, cv, holdout=None):
    cv = CrossValidation(scheme=cv) if isinstance(cv, str) else cv
    keys = np.random.default_rng(2).integers(0, len(rows) // 4 + 2, len(rows)).astype(float) if cv.column else None
    return make_folds(cv.scheme, cv, rows, keys=keys, holdout=holdout, stratify=False)


def kernel_of(rows, name, bandwidth, degree=2):
    """The dot-product kernels centre on the mean of `rows`."""
    bandwidth = np.broadcast_to(bandwidth, len(rows.levels))

    def columns(x):
        return np.column_stack(
            [
                (column[:, None] == np.arange(-1, count)) / (2**0.5 * width) if count else column / width
                for column, count, width in zip(x.T, rows.levels, bandwidth, strict=True)
            ]
        )

    def kernel(a, b):
        if name not in RADIAL:
            mean = np.average(columns(rows.x), axis=0, weights=rows.w)
            products = (columns(a) - mean) @ (columns(b) - mean).T
            return products if name == "linear" else (1 + products) ** degree
        total = 0
        for left, right, count, width in zip(a.T, b.T, rows.levels, bandwidth, strict=True):
            gap = np.abs(left[:, None] - right)
            gap = PERIOD / np.pi * np.sin(np.pi * gap / PERIOD) if name == "periodic" else gap
            u = (left[:, None] != right if count else gap) / width
            total = total + (u if name == "laplacian" else u**2)
        d = np.sqrt(total)
        match name:
            case "gaussian" | "periodic":
                return np.exp(-np.minimum(total / 2, 300))
            case "laplacian":
                return np.exp(-np.minimum(total, 300))
        t = np.minimum(d * {"matern12": 1, "matern32": 3, "matern52": 5}[name] ** 0.5, 300)
        return np.exp(-t) * {"matern12": 1, "matern32": 1 + t, "matern52": 1 + t + t**2 / 3}[name]

    return kernel


def smoother(kernel, rows, x, ridge, intercept=True, y=None):
    """Solves (K + ridge·W⁻¹)α + b = y with Σα = 0, and predicts at x. `y` may have several columns."""
    y, matrix, across = rows.y if y is None else y, kernel(rows.x, rows.x) + np.diag(ridge / rows.w), kernel(x, rows.x)
    if not intercept:
        return across @ np.linalg.solve(matrix, y)
    ones = np.ones((len(rows), 1))
    solved = np.linalg.solve(np.block([[matrix, ones], [ones.T, 0]]), np.concatenate([y, 0 * y[:1]]))
    return across @ solved[:-1] + solved[-1]


def descended(kernel, rows, x, ridge, steps, step_size, intercept=True):
    """Step by step, on each row repeated by its weight. The predictions at x, and the objective after each step."""
    rows = rows.take(np.repeat(np.arange(len(rows)), rows.w.astype(int)))
    matrix, alpha, level, losses = kernel(rows.x, rows.x), np.zeros(len(rows)), intercept * rows.y.mean(), []
    for _ in range(steps):
        alpha = alpha + step_size * matrix @ (rows.y - level - matrix @ alpha - ridge * alpha)
        values = matrix @ alpha
        level = intercept * np.mean(rows.y - values)
        losses.append((np.sum((rows.y - level - values) ** 2) + ridge * alpha @ values) / 2)
    return kernel(x, rows.x) @ alpha + level, losses


def on_centres(kernel, rows, centres, x, ridge, intercept=True):
    """The penalised least-squares fit among the functions of these centres: predictions at x, and its objective."""
    values, vectors = np.linalg.eigh(kernel(centres, centres))
    basis = vectors[:, values > 1e-14] / np.sqrt(values[values > 1e-14])

    def design(points):
        return np.column_stack([kernel(points, centres) @ basis, np.full(len(points), float(intercept))])

    stacked = np.vstack(
        [design(rows.x) * np.sqrt(rows.w)[:, None], ridge**0.5 * np.eye(basis.shape[1], basis.shape[1] + 1)]
    )
    target = np.append(rows.y * np.sqrt(rows.w), np.zeros(basis.shape[1]))
    theta = np.linalg.lstsq(stacked, target)[0]
    return design(x) @ theta, float(np.sum((stacked @ theta - target) ** 2))


def refitted_errors(folds, predict):
    """The pooled error, and each fold's. `predict(training rows, x)` is a real refit."""
    losses, weights = [], []
    for split in folds.splits():
        held = folds.rows.take(split.held)
        losses.append(held.w @ (predict(folds.rows.take(folds.train(split)), held.x) - held.y) ** 2)
        weights.append(held.w.sum())
    return np.sum(losses) / np.sum(weights), np.divide(losses, weights)
