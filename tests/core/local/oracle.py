"""The textbook formulas, one query at a time."""

from itertools import combinations_with_replacement

import numpy as np

from kernelwright.core.data.rows import Rows

PROFILES = {
    "epanechnikov": lambda u: 0.75 * (1 - u**2),
    "tricube": lambda u: (1 - u**3) ** 3,
    "biweight": lambda u: (1 - u**2) ** 2,
    "triangular": lambda u: 1 - u,
    "uniform": lambda u: 0.5 + 0 * u,
}
KERNELS = ["gaussian", *PROFILES]


def parts(rows, query, kernel, degree, bandwidth):
    """Each row's part in the fit at the query, or None for an empty window; and whether it is well determined."""
    numeric = np.array(rows.levels) == 0
    u = np.where(numeric, rows.x - query, rows.x != query) / bandwidth
    exponents, weights = -0.5 * (u[:, ~numeric | (kernel == "gaussian")] ** 2).sum(axis=1), rows.w
    u = u[:, numeric]
    if kernel != "gaussian":
        weights = weights * np.where(np.abs(u) <= 1, PROFILES[kernel](np.abs(u)), 0).prod(axis=1)
    if not weights.any():
        return None, True
    roots = np.sqrt(weights * np.exp(np.minimum(exponents - exponents[weights > 0].max(), 0)))
    terms = [term for total in range(degree + 1) for term in combinations_with_replacement(range(u.shape[1]), total)]
    design = np.column_stack([roots * u[:, list(term)].prod(axis=1) for term in terms])
    norms = np.linalg.norm(design, axis=0)
    if not norms.all() or len(design) < len(terms):
        return np.zeros(len(rows)), False
    return np.linalg.pinv(design / norms)[0] * roots / norms[0], np.linalg.cond(design / norms) < 1e4


def predict(rows, queries, kernel, degree, bandwidth):
    """The predictions, and which of them are well determined."""
    found = [parts(rows, query, kernel, degree, bandwidth) for query in queries]
    predicted = [np.nan if part is None else part @ (rows.y - rows.mean) + rows.mean for part, _ in found]
    return np.array(predicted), np.array([determined for _, determined in found])


def refitted_errors(folds, predict_from):
    """The pooled error and each fold's, where `predict_from(training rows, queries)` refits."""
    losses, weights = [], []
    for split in folds.splits():
        train, held = folds.rows.take(folds.train(split)), folds.rows.take(split.held)
        predicted = predict_from(train, held.x)
        losses.append(held.w @ (np.where(np.isnan(predicted), train.mean, predicted) - held.y) ** 2)
        weights.append(held.w.sum())
    return sum(losses) / sum(weights), np.array(losses) / weights


def span_parts(rows, query, kernel, degree, span, scales=1.0):
    """As `parts`, for the window that holds a share of the rows."""
    numeric = np.array(rows.levels) == 0
    u = np.where(numeric, rows.x - query, rows.x != query) / scales
    distances = np.linalg.norm(u, axis=1)
    radius = np.sort(distances)[max(int(len(rows) * min(span, 1) + 1e-5), 1) - 1] * max(span, 1) ** 0.5
    if radius <= (tied := distances.min() * (1 + 1e-9)):
        radius = (tied + distances[distances > tied].min(initial=3 * tied + 1)) / 2
    weights = rows.w * np.where(distances <= radius, PROFILES[kernel](distances / radius), 0)
    window = Rows(u[:, numeric], rows.y, weights, (0,) * numeric.sum())
    return parts(window, 0, "uniform", degree, 2 * radius)


def span_predict(rows, queries, *settings):
    found = [span_parts(rows, query, *settings) for query in queries]
    return np.array([part @ rows.y for part, _ in found]), np.array([determined for _, determined in found])
