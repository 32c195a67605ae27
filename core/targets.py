"""Several targets in one request. Each is prepared and fitted as it would be alone, but shares what work it can."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Mask
from kernelwright.core.data.table import TableLike
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.exposure import with_exposed_holdout
from kernelwright.core.preparation import Prepared, prepare
from kernelwright.core.ridge import many
from kernelwright.core.robust import fitted
from kernelwright.core.runtime import current, step, using
from kernelwright.core.spec import FitSpec, KernelRidge

Fitted = tuple[Prepared, Outcome, Mask | None]


def prepare_each(
    data: TableLike, spec: FitSpec, test: TableLike | None, holdout: TableLike | None, finds_roles: bool = True
) -> list[Prepared]:
    """The first target finds the group and the time for all, so that they encode a table alike."""
    each, names = [prepare(data, spec, test, holdout, finds_roles)], spec.targets
    for at in range(1, len(names)):
        own = replace(each[0].spec, target=names[at:] + names[:at])
        each.append(prepare(data, own, test, holdout, False))
    return [with_exposed_holdout(prepared, holdout) for prepared in each]


def fit_each(each: list[Prepared]) -> list[Fitted]:
    """The time budget is each fit's, but together they keep within the time limit."""
    estimator, runtime, batches = each[0].spec.estimator, current(), list(_batches(each))
    if len(batches) > 1:
        runtime = replace(runtime, time_budget=min(runtime.time_budget, runtime.time_limit / 2 / len(batches)))
    done: dict[int, Fitted] = {}
    for batch in batches:
        with using(runtime), step(len(done) / len(each), (len(done) + len(batch)) / len(each)):
            if len(batch) == 1:
                done[batch[0]] = fitted(each[batch[0]])
                continue
            assert isinstance(estimator, KernelRidge)
            outcomes = many.fit([each[at].task for at in batch], estimator)
            done |= {at: (each[at], outcome, None) for at, outcome in zip(batch, outcomes, strict=True)}
    return [done[at] for at in range(len(each))]


def _batches(each: list[Prepared]) -> Iterator[list[int]]:
    """The targets that are fitted together. Those with different gaps have different matrices."""
    spec, groups = each[0].spec, list[list[int]]()
    plain = spec.family_name == "gaussian" and not spec.directions
    if not plain or not isinstance(spec.estimator, KernelRidge) or spec.estimator.uneven_noise:
        yield from ([at] for at in range(len(each)))
        return
    for at, own in enumerate(each):
        if group := next((group for group in groups if _alike(each[group[0]].task, own.task)), None):
            group.append(at)
        else:
            groups.append([at])
    for group in groups:
        yield from [group] if many.shares([each[at].task for at in group], spec.estimator) else ([at] for at in group)


def _alike(one: Task, other: Task) -> bool:
    pairs = [
        (one.rows.x, other.rows.x),
        (one.rows.w, other.rows.w),
        (np.array(one.rows.copies), np.array(other.rows.copies)),
    ]
    if one.folds and other.folds and not np.array_equal(one.folds.labels, other.folds.labels):
        return False
    return all(np.array_equal(*pair) for pair in pairs)
