"""From a cross-validation request to folds."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows
from kernelwright.core.errors import InputError
from kernelwright.core.families import Family, Gaussian
from kernelwright.core.selection.folds import Folds
from kernelwright.core.spec import CrossValidation, Scheme

DEFAULT_FOLDS, DEFAULT_FORWARD_FOLDS = 10, 5
"""By convention."""
_TAKES: dict[Scheme, set[str]] = {
    "loo": set(),
    "kfold": {"folds", "repeats"},
    "blocked": {"folds"},
    "group": {"folds", "column"},
    "forward": {"folds", "column"},
    "holdout": {"data"},
}
_NEEDS = {"group": "column", "holdout": "data"}


def requested_scheme(cv: CrossValidation, has_data: bool) -> Scheme | None:
    """The scheme that `cv` names or implies, once its fields are known to belong to it."""
    fields = {"folds": cv.folds is not None, "repeats": cv.repeats > 1, "column": cv.column is not None}
    given = {name for name, is_given in (fields | {"data": has_data}).items() if is_given}
    scheme = cv.scheme
    if scheme is None and given:
        scheme = "holdout" if "data" in given else "group" if "column" in given else "kfold"
    if scheme is None:
        return None
    for name in sorted(given - _TAKES[scheme]):
        takers = " or ".join(other for other, takes in _TAKES.items() if name in takes)
        raise InputError(f"cv.{name} belongs to the scheme {takers}, not to {scheme}.")
    if scheme in _NEEDS and _NEEDS[scheme] not in given:
        raise InputError(f"The scheme {scheme} needs cv.{_NEEDS[scheme]}.")
    return scheme


def make_folds(
    scheme: Scheme, cv: CrossValidation, rows: Rows, *, keys: Array | None, holdout: Rows | None, stratify: bool
) -> Folds:
    """`keys` holds `cv.column` as numbers that sort as its values do."""
    size = len(rows)
    if holdout is not None:
        return _holdout(rows, holdout)
    if size < 2:
        raise InputError("Cross-validation needs at least 2 complete rows: send more, or fix every setting.")
    match scheme:
        case "loo":
            labels = [np.arange(size)]
        case "kfold":
            count, generator = _fold_count(cv, DEFAULT_FOLDS, size, "rows"), np.random.default_rng(cv.seed)
            labels = [_shuffled(rows.y, count, generator, stratify) for _ in range(cv.repeats)]
        case "blocked":
            labels = [_blocks(size, _fold_count(cv, DEFAULT_FOLDS, size, "rows"))]
        case "group":
            assert keys is not None
            labels = [_groups(keys, cv)]
        case _:
            labels = [_forward(np.arange(size, dtype=np.float64) if keys is None else keys, cv)]
    return Folds(scheme, rows, np.array(labels), int(labels[0].max()) + 1)


def default_folds(rows: Rows, cv: CrossValidation, family: Family, points: Index | None) -> Folds:
    """Leave-one-out where it has a shortcut. Otherwise five folds, which keep the rows of a point together."""
    scheme: Scheme = "loo" if family == Gaussian() else "kfold" if points is None else "group"
    cv, keys = replace(cv, folds=min(5, max(len(rows), 2))), None if points is None else points.astype(np.float64)
    folds = make_folds(scheme, cv, rows, keys=keys, holdout=None, stratify=family.metric == "log_loss")
    return replace(folds, strict=False)


def _fold_count(cv: CrossValidation, default: int, most: int, of_what: str) -> int:
    if cv.folds is not None and cv.folds > most:
        raise InputError(f"cv.folds is {cv.folds}, but the table has {of_what} for at most {most}.")
    return cv.folds or min(default, most)


def _blocks(size: int, count: int) -> Index:
    """Contiguous blocks whose sizes differ by at most one, the larger first."""
    return np.repeat(np.arange(count), size // count + (np.arange(count) < size % count))


def _shuffled(y: Array, count: int, generator: np.random.Generator, stratify: bool) -> Index:
    order = generator.permutation(len(y))
    if stratify:
        order = order[np.argsort(y[order], kind="stable")]
    labels = np.empty(len(y), dtype=np.intp)
    labels[order] = np.arange(len(y)) % count
    return labels


def _groups(keys: Array, cv: CrossValidation) -> Index:
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("cv.column has one value: the scheme group needs at least 2 groups.")
    count = _fold_count(cv, len(sizes), len(sizes), "groups")
    if count == len(sizes):
        return groups
    # Deal the largest first, back and forth across the folds, which evens out their sizes.
    lap, seat = np.divmod(np.arange(len(sizes)), count)
    folds = np.empty(len(sizes), dtype=np.intp)
    folds[np.argsort(-sizes, kind="stable")] = np.where(lap % 2, count - 1 - seat, seat)
    return folds[groups]


def _forward(keys: Array, cv: CrossValidation) -> Index:
    """Blocks of distinct keys, since tied rows are not before one another. The first block only trains."""
    moments, positions = np.unique(keys, return_inverse=True)
    if len(moments) < 2:
        raise InputError("cv.column has one value: the scheme forward needs at least 2 to order the rows by.")
    count = _fold_count(cv, DEFAULT_FORWARD_FOLDS, len(moments) - 1, "distinct times")
    # As scikit-learn's TimeSeriesSplit: equal held-out blocks, and the remainder goes to the first training set.
    length = len(moments) // (count + 1)
    return np.maximum((positions - (len(moments) - count * length)) // length, -1)


def _holdout(rows: Rows, holdout: Rows) -> Folds:
    unweighted = rows.weights is None and holdout.weights is None
    pooled = replace(
        rows,
        x=np.concatenate([rows.x, holdout.x]),
        y=np.concatenate([rows.y, holdout.y]),
        weights=None if unweighted else np.concatenate([rows.w, holdout.w]),
    )
    return Folds("holdout", pooled, np.repeat([[-1, 0]], [len(rows), len(holdout)], axis=1), 1)
