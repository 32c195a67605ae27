"""From a table and the roles of its columns to an encoder and the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.arrays import Array, Index, Mask
from kernelwright.core.data.encoder import Encoder
from kernelwright.core.data.features import (
    UNSEEN,
    Feature,
    Target,
    as_categories,
    checked_exposures,
    find_name,
    numbers,
    rates,
    read_columns,
    used_levels,
)
from kernelwright.core.data.missing_codes import found_codes, is_nines
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.table import Categories, Column, TableLike, as_column, column_type, label, missing
from kernelwright.core.data.text_columns import FEW_LEVELS, id_like, mistyped, vet_category
from kernelwright.core.errors import CellError, InputError, listed, quoted, unknown_name
from kernelwright.core.report import Notice, RowCounts
from kernelwright.core.spec import SMALLEST, FitSpec, KernelLogistic

_MOST_CLASSES = 100
"""Time and memory grow with each, and a text with more values is seldom a class."""
_UNCLEAR_SHARE = 1 / 3
"""A far value in more of a target's rows is as likely an outcome, such as a lost stake, as a code."""
MANY_DROPPED = 0.1
"""Losing a larger share may bias the fit."""


@dataclass(frozen=True)
class Training:
    encoder: Encoder
    encoded: Array
    """The rows with their gaps."""
    rows: Rows
    """Filled. Weights of zero are still among them."""
    positions: Index
    """Each row's place in the table."""
    keys: Array | None
    """`cv.column`, as numbers that sort as its values do."""
    counts: RowCounts
    notices: list[Notice]
    exposures: Array | None = None
    """Where there are any, the rows hold rates."""


def read_training(data: TableLike, spec: FitSpec) -> Training:
    """For the first target. Features and their labels come from every target's rows, so all encode a table alike."""
    roles = {role: find_name(data, name, role) for role, name in spec.roles.items()}
    targets = _target_names(data, spec, roles)
    names = _feature_names(data, spec, roles, targets)
    used = list(dict.fromkeys([*roles.values(), *names]))
    columns = dict(zip(used, read_columns(data, used, "data"), strict=True))
    if not len(columns[roles["target"]]):
        raise InputError("data has no rows: send at least one.")
    declared = {find_name(data, name, "categories") for name in spec.categories or []} | {roles.get("group")}
    numeric = [
        name
        for name in dict.fromkeys([roles["target"], *names, roles.get("exposure", roles["target"])])
        if column_type(columns[name]) == "number" and name not in declared
    ]
    codes, notices = _missing_codes(
        {name: numbers(name, columns[name]) for name in numeric}, spec, roles["target"] in numeric
    )
    columns |= {name: np.where(np.isin(columns[name], own), np.nan, columns[name]) for name, own in codes.items()}  # type: ignore[arg-type]
    target_column = columns[roles["target"]]
    columns |= {name: as_categories(columns[name]) for name in declared & columns.keys() if name}
    if "time" in roles and isinstance(columns[roles["time"]], Categories):
        raise mistyped(roles["time"], as_categories(columns[roles["time"]])) or InputError(
            f"time: {quoted(roles['time'])} is text, and must hold numbers or ISO dates."
        )

    gaps = {name: missing(column) for name, column in columns.items()}
    exposure, exposures = None, None
    if "exposure" in roles:
        exposure, exposures = _exposure(roles["exposure"], columns[roles["exposure"]], codes.get(roles["exposure"], ()))
        gaps[exposure.name] = ~(exposures >= SMALLEST)
    required = {name for role, name in roles.items() if role != "group"}
    of_any = gaps | {roles["target"]: _unlabelled(data, targets, declared)} if isinstance(spec.target, list) else gaps
    kept, _ = _complete_rows({name: of_any[name] for name in required})
    names, left_out = _usable({name: columns[name] for name in names}, gaps, kept, spec, declared)
    needed = [name for name in used if name in required or (name in names and not spec.keeps_gaps)]
    kept, dropped = _complete_rows({name: gaps[name] for name in needed})
    index = slice(None) if kept.all() else kept
    labelled = index if of_any is gaps else _complete_rows({name: of_any[name] for name in needed})[0]

    features, x = [], np.empty((int(kept.sum()), len(names)))
    for position, name in enumerate(names):
        feature, x[:, position] = _feature(name, columns[name], index, labelled, name == roles.get("group"))
        if np.isnan(feature.low):
            raise InputError(
                f"features: {quoted(name)} has no values where {quoted(roles['target'])} has. Leave it out."
            )
        features.append(replace(feature, missing_codes=codes.get(name, ())))
    target = _target(roles["target"], target_column, index, spec, roles["target"] in declared)
    target = replace(target, missing_codes=codes.get(target.name, ()))
    y = target.encode(_taken(target_column, index)) if target.classes else target.encode(target_column)[index]
    weights = read_weights(roles["weights"], columns[roles["weights"]])[index] if "weights" in roles else None
    if weights is not None and not weights.any():
        raise InputError(f"weights: {quoted(roles['weights'])} is zero in every complete row.")
    counts_events = exposure is not None and spec.family_name == "poisson"
    if exposure is not None and exposures is not None and not target.classes:
        y, exposures = rates(exposure.name, target.encode(target_column), exposures)[index], exposures[index]
        weights = exposures * (1 if weights is None else weights) if counts_events else weights
    keys = numbers(roles["cv.column"], columns[roles["cv.column"]])[index] if "cv.column" in roles else None
    if spec.cv and spec.cv.scheme == "forward" and isinstance(columns.get(roles.get("cv.column", "")), Categories):
        raise InputError(f"cv.column: {quoted(roles['cv.column'])} is text; forward needs numbers or ISO dates.")
    encoder = Encoder(tuple(features), target, spec.keeps_gaps, exposure, counts_events)
    rows, counts = Rows(encoder.filled(x), y, weights, encoder.levels), RowCounts(len(x), len(kept) - len(x))
    return Training(encoder, x, rows, np.flatnonzero(kept), keys, counts, notices + left_out + dropped, exposures)


def _target_names(data: TableLike, spec: FitSpec, roles: dict[str, str]) -> list[str]:
    names = [name if name in data else find_name(data, name, "target") for name in spec.targets]
    if len(set(names)) < len(names):
        twice = next(name for position, name in enumerate(names) if name in names[:position])
        raise InputError(f"target: {quoted(twice)} is listed twice.")
    if roles.get("exposure") in names:
        raise InputError(f"exposure: {quoted(roles['exposure'])} is the target. Name another column.")
    return names


def _unlabelled(data: TableLike, targets: list[str], declared: set[str | None]) -> Mask:
    """The rows that lack all of a list of targets. Each target is vetted in its turn as the first."""
    name, column = targets[0], as_column(data[targets[0]])
    if isinstance(column, Categories) and (fault := mistyped(name, column)):
        raise fault
    if column_type(column) != "number" or name in declared:
        raise InputError(f"target: a list takes columns of numbers, and {quoted(name)} is not one. Fit it alone.")
    unlabelled = missing(column)
    for other in targets[1:]:
        if not unlabelled.any():
            break
        unlabelled &= missing(read_columns(data, [name, other], "data")[1])
    return unlabelled


def _exposure(name: str, column: Column, codes: tuple[float, ...]) -> tuple[Feature, Array]:
    """With its values."""
    if column_type(column) != "number":
        fault = mistyped(name, column) if isinstance(column, Categories) else None
        raise fault or InputError(f"exposure: {quoted(name)} must hold numbers.")
    values = checked_exposures(name, numbers(name, column))
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    return Feature(name, "number", low, high, missing_codes=codes, optional=True), values


def read_weights(name: str, column: Column) -> Array:
    weights = Target(name).encode(column)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise CellError(f"weights: {quoted(name)} holds {weights[row]:g} in ", row, "; a weight is zero or more.")
    return weights


def _feature_names(data: TableLike, spec: FitSpec, roles: dict[str, str], targets: list[str]) -> list[str]:
    """A group and a time are features too, and so is a scheme's column that is a date or orders the rows."""
    features = [roles[role] for role in ("time", "group") if role in roles]
    if spec.features is not None:
        names = [find_name(data, name, "features") for name in spec.features]
    else:
        others = {name for role, name in roles.items() if role != "cv.column"} - {*features} | {*targets}
        if spec.cv and (key := roles.get("cv.column")) and spec.cv.scheme != "forward" and key not in features:
            others |= {key} if column_type(read_columns(data, [key], "data")[0]) != "date" else set()
        names = [name for name in data if name not in others]
    if both := {*targets} & {*names, *features}:
        raise InputError(f"features: {quoted(min(both))} is the target, and cannot predict itself.")
    if len(set(names)) < len(names):
        twice = next(name for position, name in enumerate(names) if name in names[:position])
        raise InputError(f"features: {quoted(twice)} is listed twice.")
    return list(dict.fromkeys(names + features))


def _missing_codes(
    columns: dict[str, Array], spec: FitSpec, of_target: bool
) -> tuple[dict[str, tuple[float, ...]], list[Notice]]:
    if spec.missing_codes is not None:
        return dict.fromkeys(columns if spec.missing_codes else (), tuple(spec.missing_codes)), []
    codes = {name: own for name, column in columns.items() if (own := found_codes(column))}
    target, column = next(iter(columns.items()), ("", np.empty(0)))
    for code in codes.get(target, ()) if of_target else ():
        if not is_nines(code) and (share := np.mean(column == code)) > _UNCLEAR_SHARE:
            raise InputError(
                f"target: {quoted(target)} holds {code:g} in {share:.0%} of the rows, far from the rest. "
                f"Send missing_codes: [{code:g}] if it means no reading, or missing_codes: [] if it is a value."
            )
    details = [
        f"{quoted(name)} holds {code:g} in {np.count_nonzero(columns[name] == code):,} rows, far from the rest. "
        "It was taken as missing; if it is a value, send missing_codes: []."
        for name, own in codes.items()
        for code in own
    ]
    return codes, [Notice("missing_code", detail) for detail in details]


def _usable(
    columns: dict[str, Column], gaps: dict[str, Mask], rows: Mask, spec: FitSpec, declared: set[str | None]
) -> tuple[list[str], list[Notice]]:
    """A column that cannot be a feature is refused if it was named as one, and otherwise left out with a notice."""
    names, notices = [], []
    for name, column in columns.items():
        fault = f"{quoted(name)} has no values" if gaps[name][rows if spec.keeps_gaps else slice(None)].all() else None
        if isinstance(column, Categories) and not fault and name not in declared:
            remarks = vet_category(name, column)
            fault = id_like(name, column)
            notices += [] if fault else remarks
        if fault and spec.features is not None:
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
    if np.count_nonzero(complete) / len(complete) >= 1 - MANY_DROPPED:
        return complete, []
    worst = sorted(((int(gap.sum()), name) for name, gap in gaps.items() if gap.any()), reverse=True)[:3]
    causes = ", ".join(f"{quoted(name)} lacks {count:,}" for count, name in worst)
    if not complete.any():
        raise InputError(f"data has no complete row: of {len(complete):,}, {causes}.")
    detail = f"{int((~complete).sum()):,} of {len(complete):,} rows were dropped for a missing value: {causes}."
    return complete, [Notice("many_rows_dropped", detail)]


def _taken(column: Column, kept: Mask | slice) -> Column:
    return Categories(column.codes[kept], column.levels) if isinstance(column, Categories) else column[kept]


def _feature(
    name: str, column: Column, kept: Mask | slice, labelled: Mask | slice, optional: bool
) -> tuple[Feature, Array]:
    """With its encoded values. A category's labels are those of the rows `labelled`."""
    levels = used_levels(column, labelled) if isinstance(column, Categories) else ()
    feature = Feature(name, column_type(column), 0, len(levels) - 1, levels, optional=optional)
    values = feature.encode(_taken(column, kept)) if levels else numbers(name, column)[kept]
    gaps = np.isnan(values).any()
    if levels:
        return replace(feature, fill=len(levels) if gaps else UNSEEN if optional else None), values
    fill = float(np.nanmedian(values)) if gaps and not np.isnan(values).all() else None
    return replace(feature, low=float(np.fmin.reduce(values)), high=float(np.fmax.reduce(values)), fill=fill), values


def _target(name: str, column: Column, kept: Mask | slice, spec: FitSpec, declared: bool) -> Target:
    estimator, is_text = next(iter(spec.members), None), isinstance(column, Categories)
    if isinstance(spec.target, list) and isinstance(estimator, KernelLogistic):
        raise InputError("target: kernel_logistic takes one column of labels, not a list.")
    if column_type(column) == "date":
        raise InputError(f"target: {quoted(name)} holds dates; a target is numbers, or labels.")
    if not is_text and not declared and not isinstance(estimator, KernelLogistic):
        return Target(name)
    labels = as_categories(_taken(column, kept))
    classes = list(used_levels(labels) if is_text else labels.levels)
    is_regression = estimator is not None and not isinstance(estimator, KernelLogistic)
    if (
        isinstance(column, Categories)
        and not declared
        and (is_regression or len(classes) > FEW_LEVELS)
        and (fault := mistyped(name, column))
    ):
        raise fault
    if is_regression:
        raise InputError(f"target: {quoted(name)} holds labels. This kind needs numbers; kernel_logistic takes labels.")
    if not 2 <= len(classes) <= _MOST_CLASSES or (len(classes) > 2 and len(classes) > len(labels) / 2):
        found = f"{len(classes):,} class{'es' * (len(classes) > 1)}, {listed(classes, 5)}"
        raise InputError(
            f"target: {quoted(name)} has {found}. A classification needs 2 to {_MOST_CLASSES}, and most must recur."
        )
    if (named := getattr(spec.estimator, "positive", None)) is not None:
        if len(classes) > 2:
            raise InputError(f"positive is for two classes, and {quoted(name)} has {len(classes)}: leave it out.")
        if (positive := label(named)) not in classes:
            raise unknown_name("positive: the label", positive, classes)
        classes.sort(key=positive.__eq__)
    return Target(name, tuple(classes))
