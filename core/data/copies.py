"""Rows that were pasted in more than once. Left alone, each predicts its own copy, and tuning fits the noise."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows

_HARMLESS = 0.03
"""A share of repeated rows too small to sway a search."""
_PLAUSIBLE_COPIES = 4
_PLAUSIBLE_TABLE = 20
"""A row that recurs often in a table of few distinct rows is a replicate, not a paste."""


def merged_copies(rows: Rows) -> Rows | None:
    """The rows with their copies folded into weights, which leaves every fit as it was; None if there are no copies.

    Rows that agree by chance, as coarse values often do, are separate observations and stay separate.
    """
    if all(rows.levels) or any(_repeated_share(column) < _HARMLESS for column in (rows.y, rows.x[:, 0])):
        return None
    places = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.x.T:
        places = _mixed(places, column)
    fingerprints = _mixed(places, rows.y)
    if _repeated_share(fingerprints) < _HARMLESS:
        return None
    _, groups, counts = np.unique(fingerprints, return_inverse=True, return_counts=True)
    if len(rows) <= _PLAUSIBLE_COPIES * len(counts) and _beyond_chance(rows, places, counts):
        kept_counts = np.ones_like(counts)
    else:
        pastes = int(np.gcd.reduce(counts))
        if pastes == 1 or (pastes > _PLAUSIBLE_COPIES and len(counts) < _PLAUSIBLE_TABLE):
            return None
        kept_counts = counts // pastes
    order = np.argsort(groups, kind="stable")
    occurrence = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    kept = np.sort(order[occurrence < kept_counts[groups[order]]])
    if len(kept) < 2:
        return None
    weights = (np.bincount(groups, rows.w) / kept_counts)[groups[kept]]
    return replace(rows.take(kept), weights=weights, copies=rows.copies * len(rows) / len(kept))


def _repeated_share(values: Array | NDArray[np.uint64]) -> float:
    ordered = np.sort(values)
    return np.count_nonzero(ordered[1:] == ordered[:-1]) / len(values)


def _mixed(state: NDArray[np.uint64], column: Array) -> NDArray[np.uint64]:
    """Hash a column into each row's state, by SplitMix64's finaliser. Adding 0.0 makes −0.0 the same as 0.0."""
    state = state ^ (column + 0.0).view(np.uint64)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    return state


def _beyond_chance(rows: Rows, places: NDArray[np.uint64], counts: Index) -> bool:
    """Whether rows at the same x agree on y far more often than rows at neighbouring x do."""
    order = np.lexsort(rows.x.T)
    neighbours = np.diff(places[order]) != 0
    if not neighbours.any():
        return False
    # Laplace's rule, since a few neighbours that all differ do not show that chance is nil.
    chance = (np.count_nonzero(np.diff(rows.y[order])[neighbours] == 0) + 1) / (int(neighbours.sum()) + 2)
    tied, agreeing = _pairs(np.unique(places, return_counts=True)[1]), _pairs(counts)
    significant = agreeing > tied * chance + 3 * np.sqrt(tied * chance * (1 - chance) + 1)
    return bool(significant and agreeing * (1 - chance) > 3 * (tied - agreeing) * chance)


def _pairs(counts: Index) -> int:
    return int(counts @ (counts - 1)) // 2
