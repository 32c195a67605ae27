"""Everything about a fit that can be decided, or refused, without fitting."""

from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.arrays import Index, Mask
from kernelwright.core.data.features import matching_names, read_columns
from kernelwright.core.data.replicates import merged, replicated_points
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.structure import found_roles
from kernelwright.core.data.table import TableLike
from kernelwright.core.data.training import Training, read_training, read_weights
from kernelwright.core.errors import BudgetError, InputError, quoted, reading
from kernelwright.core.estimator import Task
from kernelwright.core.families import FAMILIES, Binomial, Family, Gaussian, Multinomial
from kernelwright.core.kernels import KERNELS
from kernelwright.core.monotone import monotone_columns
from kernelwright.core.report import Notice
from kernelwright.core.runtime import current
from kernelwright.core.selection.folds import Folds
from kernelwright.core.selection.grids import bandwidths, candidate_count, needs_choosing
from kernelwright.core.selection.schemes import default_folds, make_folds, requested_scheme
from kernelwright.core.spec import (
    Average,
    CrossValidation,
    FitSpec,
    KernelRidge,
    Member,
    Penalised,
    Scheme,
    Term,
    kernels,
)


@dataclass(frozen=True)
class Prepared:
    spec: FitSpec
    """With the group and the time that were found."""
    training: Training
    task: Task
    rows: Rows
    """The training rows that count: those of positive weight that are not wild."""
    kept: Index
    """Their places among the training rows."""
    points: Index | None
    """Each one's row in the task, where replicates were merged."""
    scheme: Scheme | None
    """As it is reported: leave-one-out on merged replicates holds out groups of the table's rows."""
    holdout: Rows | None
    notices: list[Notice]

    def without(self, wild: Mask) -> "Prepared":
        return _prepared(self.spec, self.training, self.holdout, ~wild)


def prepare(
    data: TableLike, spec: FitSpec, test: TableLike | None, holdout: TableLike | None, finds_roles: bool = True
) -> Prepared:
    scheme = requested_scheme(spec.cv or CrossValidation(), holdout is not None)
    for member in spec.members:
        if (count := candidate_count(member)) > (most := current().max_candidates):
            raise BudgetError(
                f"The grids cross to {count:,} candidates, and max_candidates is {most:,}: use fewer values."
            )
        _check_kernel_settings(member)
    training = read_training(data, spec)
    automatic = _is_default(spec) or (scheme is None and all(member.finds_structure for member in spec.members))
    if finds_roles and automatic:
        spec, training = _with_found_roles(data, spec, training)
    if test is not None:
        training.encoder.labelled(test, "test")
    held = None
    if holdout is not None:
        held, notices = _holdout_rows(holdout, training, spec)
        training = replace(training, notices=training.notices + notices)
    return _prepared(spec, training, held, np.ones(len(training.rows), dtype=np.bool_))


def _with_found_roles(data: TableLike, spec: FitSpec, training: Training) -> tuple[FitSpec, Training]:
    features = training.encoder.features
    group, time = found_roles(training.rows, features, _position(training, spec.group))
    if spec.group is None and group is not None and group != _position(training, spec.time):
        spec = replace(spec, group=features[group].name)
        training = read_training(data, spec)
    if spec.time is None and time is not None and (_is_default(spec) or features[time].type == "date"):
        spec = replace(spec, time=features[time].name)
    return spec, training


def _is_default(spec: FitSpec) -> bool:
    """Or its result, sent back."""
    return spec.estimator is None or (isinstance(spec.estimator, Average) and spec.members[0].weight is not None)


def _position(training: Training, name: str | None) -> int | None:
    names = dict.fromkeys((feature.name for feature in training.encoder.features), ())
    return next((list(names).index(found) for found in matching_names(names, name)), None) if name else None


def _prepared(spec: FitSpec, training: Training, holdout: Rows | None, counted: Mask) -> Prepared:
    cv, every, names = spec.cv or CrossValidation(), training.rows, training.encoder.names
    scheme, folds, points, notices = requested_scheme(cv, holdout is not None), None, None, list(training.notices)
    kept = np.flatnonzero(counted := counted & (every.w > 0))
    # A row of weight zero changes no fit, though it still counts for `ridge_per_row`.
    rows = fitted = every if counted.all() else replace(every.take(kept), copies=len(every) / len(kept))
    family, time = _family(spec, training, rows), _position(training, spec.time)
    tried = [bandwidths(member, every, names) for member in spec.members]
    if scheme:
        folds = make_folds(scheme, cv, every, keys=training.keys, holdout=holdout, stratify=family.metric == "log_loss")
        folds = _among(folds, np.append(counted, holdout.w > 0 if holdout else []).astype(np.bool_))
        folds = replace(folds, rows=replace(folds.rows, copies=rows.copies) if holdout else rows)
    elif spec.cv or _is_default(spec) or needs_choosing(spec.estimator):
        points = replicated_points(rows)
        if points is not None:
            detail = f"{len(rows):,} rows lie at {points.max() + 1:,} points, and each point was held out whole."
            notices.append(Notice("repeated_rows", detail))
        if points is not None and family == Gaussian():
            fitted = merged(rows, points)
        folds = default_folds(fitted, cv, family, points if fitted is rows else None)
        scheme, points = folds.scheme if points is None else "group", None if fitted is rows else points
    elif family == Gaussian() and any(member.terms for member in spec.members if isinstance(member, Penalised)):
        # As when these settings were chosen.
        fitted = rows if (points := replicated_points(rows)) is None else merged(rows, points)
    task = Task(
        fitted,
        folds,
        tried[0] if tried else [],
        names,
        family,
        group=_position(training, spec.group),
        time=time,
        dated=time is not None and training.encoder.features[time].type == "date",
        support=family.support if family != Gaussian() else _support(rows, time),
    )
    if spec.directions:
        monotone_columns(task, spec.directions)
    return Prepared(spec, training, task, rows, kept, points, scheme, holdout, notices)


def _support(rows: Rows, time: int | None) -> tuple[float, float]:
    """A target that was never negative is taken to be an amount, and one that also never passed 1 a share."""
    if rows.y.min() < 0:
        return -np.inf, np.inf
    return 0.0, 1.0 if rows.y.max() == 1 or (rows.y.max() < 1 and time is None) else np.inf


def _family(spec: FitSpec, training: Training, rows: Rows) -> Family:
    name = quoted(training.encoder.target.name)
    linked = training.encoder.target.classes or spec.family_name in ("poisson", "gamma")
    if linked and any(member.uneven_noise for member in spec.members):
        raise InputError("uneven_noise is for the gaussian and robust families: in the others the mean sets the noise.")
    if classes := training.encoder.target.classes:
        if spec.family_name not in ("auto", "gaussian") or spec.family == "gaussian":
            raise InputError(f"family is for a target of numbers, and {name} holds labels: leave it out.")
        if rows.y.min() == rows.y.max():
            raise InputError(
                "weights: the rows of positive weight hold one class, and a classification needs two classes."
            )
        return Binomial() if len(classes) == 2 else Multinomial(len(classes))
    family = FAMILIES.get(spec.family_name, Gaussian())
    if family != Gaussian() and not all(isinstance(member, KernelRidge) for member in spec.members):
        raise InputError(f'The {family.name} family needs the estimator kind "kernel_ridge".')
    if fault := family.refusal(rows.y):
        raise InputError(f"family: {name} holds {rows.y.min():g}, and {family.name} needs {fault}.")
    return family


def _check_kernel_settings(estimator: Member | Term) -> None:
    """A setting such as `degree` is given only with a kernel that has it, and always if it has no default."""
    if not isinstance(estimator, Penalised | Term):
        return
    named = (
        [KERNELS[estimator.kernel]] if isinstance(estimator, Term) else [KERNELS[name] for name in kernels(estimator)]
    )
    for kernel in KERNELS.values():
        for setting, default in kernel.defaults.items():
            given = getattr(estimator, setting) is not None
            if given and not any(setting in each.defaults for each in named):
                raise InputError(f"{setting} belongs to the {kernel.name} kernel: choose that kernel, or leave it out.")
            if kernel in named and not given and default is None:
                raise InputError(f"The {kernel.name} kernel needs a {setting}.")
    if isinstance(estimator, Penalised):
        for term in [*(estimator.terms or []), *((estimator.leaves and estimator.leaves.terms) or [])]:
            _check_kernel_settings(term)


def _holdout_rows(table: TableLike, training: Training, spec: FitSpec) -> tuple[Rows, list[Notice]]:
    """Its rows weigh 1 unless it has the weights column too."""
    encoder = training.encoder
    x, y, usable = encoder.labelled(table, "cv.data")
    x, weights = encoder.filled(x), None
    known = ~np.isnan(x.sum(axis=1))
    if spec.weights is not None and matching_names(table, spec.weights):
        with reading("cv.data"):
            weights = read_weights(
                spec.weights, read_columns(table, [spec.weights, encoder.target.name], "cv.data")[0]
            )[usable]
        known &= ~np.isnan(weights)
    dropped = len(usable) - int(known.sum())
    notices = [Notice("holdout_rows_dropped", f"{dropped:,} rows of cv.data were dropped for a missing value.")]
    return Rows(x, y, weights, encoder.levels).take(known), notices if dropped else []


def _among(folds: Folds, counted: Mask) -> Folds:
    if any(len(labels) == 0 or labels.min() == labels.max() for labels in folds.labels[:, counted]):
        raise InputError("Cross-validation needs rows of positive weight both to train on and to hold out.")
    return folds if counted.all() else replace(folds.among(np.flatnonzero(counted)), sources=None)
