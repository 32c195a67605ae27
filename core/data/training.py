"""From a table and the roles of its columns to complete, encoded training rows."""

from dataclasses import dataclass

import numpy as np

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.data.features import (
    Feature,
    Target,
    as_categories,
    find_name,
    numbers,
    read_columns,
    used_levels,
)
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.table import Categories, Column, TableLike, column_type, label, missing
from kernelwright.core.data.text_columns import id_like, mistyped, vet_category
from kernelwright.core.errors import CellError, InputError, listed, quoted, unknown_name
from kernelwright.core.report import Notice, RowCounts
from kernelwright.core.spec import FitSpec, KernelLogistic

_MANY_DROPPED = 0.1
"""Losing a larger share may bias the fit."""


@dataclass(frozen=True)
class Training:
    features: tuple[Feature, ...]
    target: Target
    rows: Rows
    """Weights of zero are still among them."""
    keys: Array | None
    """`cv.column`, as numbers that sort as its values do."""
    counts: RowCounts
    notices: list[Notice]


def read_training(data: TableLike, spec: FitSpec) -> Training:
    wanted = {"target": spec.target, "weights": spec.weights, "cv.column": spec.cv.column if spec.cv else None}
    roles = {role: find_name(data, name, role) for role, name in wanted.items() if name is not None}
    names = _feature_names(data, spec, roles)
    used = [*roles.values(), *names]
    columns = dict(zip(used, read_columns(data, used, "data"), strict=True))
    if not len(columns[roles["target"]]):
        raise InputError("data has no rows: send at least one.")
    gaps = {name: missing(column) for name, column in columns.items()}
    names, notices = _usable({name: columns[name] for name in names}, gaps, named=spec.features is not None)
    complete, dropped = _complete_rows({name: gaps[name] for name in [*roles.values(), *names]})
    kept = slice(None) if complete.all() else complete
    size = int(complete.sum())

    labels, x = [], np.empty((size, len(names)))
    for position, name in enumerate(names):
        column = _taken(columns[name], kept)
        labels.append(levels := used_levels(column) if isinstance(column, Categories) else ())
        x[:, position] = _codes(column, levels) if levels else numbers(name, columns[name])[kept]
    target = _target(roles["target"], columns[roles["target"]], kept, spec)
    y = (
        target.encode(_taken(columns[target.name], kept))
        if target.classes
        else target.encode(columns[target.name])[kept]
    )
    weights = read_weights(roles["weights"], columns[roles["weights"]])[kept] if "weights" in roles else None
    if weights is not None and not weights.any():
        raise InputError(f"weights: {quoted(roles['weights'])} is zero in every complete row.")
    keys = numbers(roles["cv.column"], columns[roles["cv.column"]])[kept] if "cv.column" in roles else None
    if spec.cv and spec.cv.scheme == "forward" and isinstance(columns.get(roles.get("cv.column", "")), Categories):
        raise InputError(f"cv.column: {quoted(roles['cv.column'])} is text; forward needs numbers or ISO dates.")
    if not spec.estimator and not target.classes and (y.min(), y.max()) == (0, 1) and np.isin(y, (0, 1)).all():
        detail = (
            f"{quoted(target.name)} holds only 0 and 1, and was fitted as a number, so predictions may pass those. "
            'For probabilities, set estimator.kind to "kernel_logistic", or send true and false.'
        )
        notices.append(Notice("binary_target", detail))
    rows = Rows(x, y, weights, tuple(map(len, labels)))
    types = (column_type(columns[name]) for name in names)
    features = map(Feature, names, types, rows.low.tolist(), rows.high.tolist(), labels)
    return Training(tuple(features), target, rows, keys, RowCounts(size, len(complete) - size), notices + dropped)


def read_weights(name: str, column: Column) -> Array:
    weights = Target(name).encode(column)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise CellError(f"weights: {quoted(name)} holds {weights[row]:g} in ", row, "; a weight is zero or more.")
    return weights


def _feature_names(data: TableLike, spec: FitSpec, roles: dict[str, str]) -> list[str]:
    if spec.features is None:
        return [name for name in data if name not in roles.values()]
    names = [find_name(data, name, "features") for name in spec.features]
    if roles["target"] in names:
        raise InputError(f"features: {quoted(roles['target'])} is the target, and cannot predict itself.")
    if len(set(names)) < len(names):
        twice = next(name for position, name in enumerate(names) if name in names[:position])
        raise InputError(f"features: {quoted(twice)} is listed twice.")
    return names


def _usable(columns: dict[str, Column], gaps: dict[str, Mask], named: bool) -> tuple[list[str], list[Notice]]:
    """A column that cannot be a feature is refused if it was named as one, and otherwise left out with a notice."""
    names, notices = [], []
    for name, column in columns.items():
        fault = f"{quoted(name)} has no values" if gaps[name].all() else None
        if isinstance(column, Categories) and not fault:
            remarks = vet_category(name, column)
            fault = id_like(name, column)
            notices += [] if fault else remarks
        if fault and named:
            raise InputError(f"features: {fault}. Leave it out.")
        if fault:
            notices.append(Notice("column_left_out", f"{fault}, so it is not a feature."))
        else:
            names.append(name)
    if not names:
        reasons = " ".join(notice.detail for notice in notices[:3])
        raise InputError(f"features: a fit needs at least one column to predict from. {reasons}".strip())
    return names, notices


def _complete_rows(gaps: dict[str, Mask]) -> tuple[Mask, list[Notice]]:
    complete = ~np.logical_or.reduce(list(gaps.values()))
    if np.count_nonzero(complete) / len(complete) >= 1 - _MANY_DROPPED:
        return complete, []
    worst = sorted(((int(gap.sum()), name) for name, gap in gaps.items() if gap.any()), reverse=True)[:3]
    causes = ", ".join(f"{quoted(name)} lacks {count:,}" for count, name in worst)
    if not complete.any():
        raise InputError(f"data has no complete row: of {len(complete):,}, {causes}.")
    detail = f"{int((~complete).sum()):,} of {len(complete):,} rows were dropped for a missing value: {causes}."
    return complete, [Notice("many_rows_dropped", detail)]


def _taken(column: Column, kept: Mask | slice) -> Column:
    return Categories(column.codes[kept], column.levels) if isinstance(column, Categories) else column[kept]


def _codes(column: Column, levels: tuple[str, ...]) -> Array:
    return Feature("", "category", 0, 0, levels).encode(column)


def _target(name: str, column: Column, kept: Mask | slice, spec: FitSpec) -> Target:
    estimator, is_text = spec.estimator, isinstance(column, Categories)
    if column_type(column) == "date":
        raise InputError(f"target: {quoted(name)} holds dates; a target is numbers, or labels of two classes.")
    if not is_text and not isinstance(estimator, KernelLogistic):
        return Target(name)
    labels = as_categories(_taken(column, kept))
    classes = list(used_levels(labels) if is_text else labels.levels)
    is_regression = estimator is not None and not isinstance(estimator, KernelLogistic)
    if isinstance(column, Categories) and (is_regression or len(classes) != 2) and (fault := mistyped(name, column)):
        raise fault
    if is_regression:
        raise InputError(f"target: {quoted(name)} holds text. This kind needs numbers; kernel_logistic takes labels.")
    if len(classes) != 2:
        found = f"{len(classes):,} class{'es' * (len(classes) > 1)}, {listed(classes, 5)}"
        raise InputError(f"target: {quoted(name)} has {found}. A classification needs exactly two.")
    if isinstance(estimator, KernelLogistic) and estimator.positive is not None:
        if (positive := label(estimator.positive)) not in classes:
            raise unknown_name("positive: the label", positive, classes)
        classes.sort(key=positive.__eq__)
    return Target(name, (classes[0], classes[1]))
