"""How much the squared error would rise without a feature, with no refit.

The best prediction without xⱼ is the mean of f over xⱼ given the other features, and its error is higher by the
variance of f there. That is half the mean squared change in f when xⱼ is drawn anew: here, from the row whose other
features predict the nearest xⱼ. So a feature that others can stand in for counts for little.
"""

from collections.abc import Callable

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import Rows
from kernelwright.core.explain.basis import Basis

_MATCHED_ROWS = 2_000
"""Enough that a row's neighbour is near."""


def importances(
    predict: Callable[[Array], Array], rows: Rows, fitted: Array, features: list[list[int]], draws: int
) -> Array:
    """Shape (outputs, features). Each feature is its columns: its own, then any indicator of its gaps."""
    order = np.random.default_rng(0).permutation(len(rows))[:_MATCHED_ROWS]
    rows, fitted = rows.take(order), fitted[:, order]
    rounds, some = np.divmod(np.arange(min(draws, len(rows) * (1 + len(rows) // 100))), len(rows))
    lines = [Basis(rows, [at], 2, False)(rows.x)[:, 1:] for at in range(len(rows.levels))]
    owners = np.repeat(np.arange(len(lines)), [each.shape[1] for each in lines])
    design = np.hstack(lines) - np.hstack(lines).mean(axis=0)
    gram, found = design.T @ design, []
    gram += np.diag(1e-6 * gram.diagonal() + 1e-12)
    for columns in features:
        others, own = ~np.isin(owners, columns), design[:, owners == columns[0]]
        expected = design[:, others] @ np.linalg.solve(gram[np.ix_(others, others)], design[:, others].T @ own)
        key = expected @ np.linalg.eigh(expected.T @ expected)[1][:, -1] if own.shape[1] else np.zeros(len(rows))
        ranked = np.argsort(key, kind="stable")
        places = np.argsort(ranked)[some]
        donors = ranked[np.where(places + rounds + 1 < len(rows), places + rounds + 1, places - rounds - 1)]
        x = rows.x[some]
        x[:, columns] = rows.x[donors][:, columns]
        found.append(np.nan_to_num((predict(x) - fitted[:, some]) ** 2).mean(axis=1) / 2)
    return np.column_stack(found)
