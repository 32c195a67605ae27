"""Everything about a fit that can be decided, or refused, without fitting."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.data.copies import merged_copies
from kernelwright.core.data.features import matching_names, read_columns
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.table import TableLike
from kernelwright.core.data.training import Training, read_training, read_weights
from kernelwright.core.errors import BudgetError, InputError, quoted, reading
from kernelwright.core.estimator import Task
from kernelwright.core.families import FAMILIES, Binomial, Family
from kernelwright.core.kernels import KERNELS
from kernelwright.core.model import Sample, labelled_rows
from kernelwright.core.report import Notice, RowCounts
from kernelwright.core.runtime import current
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import bandwidths, candidate_count, needs_choosing
from kernelwright.core.selection.schemes import make_folds, requested_scheme
from kernelwright.core.spec import CrossValidation, FitSpec, KernelRidge, Penalised, Scheme, kernels

_REFITTED_FOLDS = 5
"""The default where leave-one-out has no shortcut."""


@dataclass(frozen=True)
class Prepared:
    training: Training
    task: Task
    scheme: Scheme | None
    """As it is reported: leave-one-out on merged copies holds out groups of the table's rows."""
    test: tuple[Sample, RowCounts] | None
    notices: list[Notice]


def prepare(data: TableLike, spec: FitSpec, test: TableLike | None, holdout: TableLike | None) -> Prepared:
    cv, estimator = spec.cv or CrossValidation(), spec.estimator
    scheme = requested_scheme(cv, holdout is not None)
    if estimator and (count := candidate_count(estimator)) > (most := current().max_candidates):
        raise BudgetError(f"The grids cross to {count:,} candidates, and max_candidates is {most:,}: use fewer values.")
    training = read_training(data, spec)
    rows, notices, folds = training.rows, list(training.notices), None
    names = [feature.name for feature in training.features]
    tried = bandwidths(estimator, rows, names) if estimator else [np.full(len(names), np.nan)]
    classifies, family = training.target.classes is not None, _family(spec, training)
    if isinstance(estimator, Penalised):
        _check_kernel_settings(estimator)

    if scheme:
        held = None if holdout is None else _holdout_rows(holdout, training, spec, notices)
        folds = _weighty_folds(make_folds(scheme, cv, rows, keys=training.keys, holdout=held, stratify=classifies))
    rows = _weighty(rows)
    if folds:
        folds = replace(folds, rows=replace(folds.rows, copies=rows.copies) if holdout is not None else rows)
    elif spec.cv or not estimator or needs_choosing(estimator):
        merged = merged_copies(rows)
        if merged:
            detail = f"{len(rows) - len(merged):,} rows repeat other rows. Each row was held out with its copies."
            notices.append(Notice("repeated_rows", detail))
            rows = merged
        scheme = "loo" if family.metric == "mse" else "kfold"
        default = replace(cv, folds=min(_REFITTED_FOLDS, max(len(rows), 2)))
        folds = make_folds(scheme, default, rows, keys=None, holdout=None, stratify=classifies)
        scheme = "group" if merged else scheme
    test_rows = None if test is None else labelled_rows(training.features, training.target, test, "test")[:2]
    return Prepared(training, Task(rows, folds, tried, names, family), scheme, test_rows, notices)


def _family(spec: FitSpec, training: Training) -> Family:
    rows, name = _weighty(training.rows), quoted(training.target.name)
    if training.target.classes:
        if spec.family:
            raise InputError(f"family is for a target of numbers, and {name} holds labels: leave it out.")
        if rows.y.min() == rows.y.max():
            raise InputError("weights: every row of one class has weight zero, and a classification needs two classes.")
        return Binomial()
    family = FAMILIES[spec.family or "gaussian"]
    if family.metric != "mse" and not isinstance(spec.estimator, KernelRidge):
        raise InputError(f'The {family.name} family needs the estimator kind "kernel_ridge".')
    if rows.y.min() < family.support[0]:
        raise InputError(
            f"family: {name} holds {rows.y.min():g}, and {family.name} needs {family.support[0]:g} or more."
        )
    return family


def _check_kernel_settings(estimator: Penalised) -> None:
    """A setting such as `degree` is given only with a kernel that has it, and always if it has no default."""
    named = [KERNELS[name] for name in kernels(estimator)]
    for kernel in KERNELS.values():
        for setting, default in kernel.defaults.items():
            given = getattr(estimator, setting) is not None
            if given and not any(setting in each.defaults for each in named):
                raise InputError(f"{setting} belongs to the {kernel.name} kernel: choose that kernel, or leave it out.")
            if kernel in named and not given and default is None:
                raise InputError(f"The {kernel.name} kernel needs a {setting}.")


def _holdout_rows(table: TableLike, training: Training, spec: FitSpec, notices: list[Notice]) -> Rows:
    """Its rows weigh 1 unless it has the weights column too."""
    held, counts, complete = labelled_rows(training.features, training.target, table, "cv.data")
    weights, known = None, np.ones(counts.used, dtype=bool)
    if spec.weights is not None and matching_names(table, spec.weights):
        column = read_columns(table, [spec.weights, training.target.name], "cv.data")[0]
        with reading("cv.data"):
            weights = read_weights(spec.weights, column)[complete]
        known = ~np.isnan(weights)
    if dropped := counts.dropped + int((~known).sum()):
        notices.append(Notice("holdout_rows_dropped", f"{dropped:,} rows of cv.data were dropped for a missing value."))
    return Rows(held.x, held.y, weights, training.rows.levels).take(known)


def _weighty(rows: Rows) -> Rows:
    """A row of weight zero changes no fit, though it still counts for `ridge_per_row`."""
    if rows.weights is None or rows.weights.all():
        return rows
    return replace(rows.take(rows.weights > 0), copies=len(rows) / np.count_nonzero(rows.weights))


def _weighty_folds(folds: Folds) -> Folds:
    weighty = folds.rows.w > 0
    if any(len(labels) == 0 or labels.min() == labels.max() for labels in folds.labels[:, weighty]):
        raise InputError("Cross-validation needs rows of positive weight both to train on and to hold out.")
    return folds if weighty.all() else replace(folds.among(np.flatnonzero(weighty)), sources=None)
