"""The peers, each called as its documentation recommends for speed."""

import numpy as np
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

from benchmarks import real_tables, shapes


def table(name, rows, features, held=0):
    source = real_tables.arrays if name in real_tables.LARGE else shapes.sample
    return source(name, rows, features, held)


def blocked_nadaraya_watson(x, y, queries, bandwidth, block=500):
    values = np.column_stack([y, np.ones(len(y))])
    parts = np.array_split(queries, -(-len(queries) // block))
    sums = np.concatenate([rbf_kernel(part, x, gamma=0.5 / bandwidth**2) @ values for part in parts])
    return sums[:, 0] / sums[:, 1]


def himalaya_best_error(x, y, gammas, ridges):
    """The lowest mean squared error over ten contiguous folds."""
    scores = [
        KernelRidgeCV(alphas=ridges, kernel="rbf", kernel_params={"gamma": gamma}, cv=KFold(10), warn=False)
        .fit(x, y)
        .cv_scores_
        for gamma in gammas
    ]
    return -float(np.max(scores))


def leave_one_out_error(x, y, bandwidth, degree=0):
    """Of a Gaussian local fit, from its definition: the same judge for both sides' bandwidths."""
    errors = []
    for row in range(len(y)):
        offsets, others = (np.delete(x, row, axis=0) - x[row]) / bandwidth, np.delete(y, row)
        exponents = -0.25 * (offsets**2).sum(axis=1)
        roots = np.exp(exponents - exponents.max())
        design = np.column_stack([np.ones(len(others)), offsets[:, : degree * x.shape[1]]])
        errors.append(y[row] - np.linalg.lstsq(design * roots[:, None], others * roots)[0][0])
    return float(np.mean(np.square(errors)))
