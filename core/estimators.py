"""The one place that knows which function fits which kind."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from kernelwright.core.data.precision import precisions
from kernelwright.core.data.rows import Rows
from kernelwright.core.data.warp import Warp
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.local import fit as local
from kernelwright.core.monotone import constrained
from kernelwright.core.report import Settings
from kernelwright.core.ridge import fit as ridge
from kernelwright.core.runtime import current, spread, step, using
from kernelwright.core.selection.average import averaged
from kernelwright.core.selection.grids import bandwidths, tuned_count
from kernelwright.core.spec import KINDS, Average, Descent, Estimator, KernelLogistic, KernelRidge, Member
from kernelwright.core.terms import fit as terms
from kernelwright.core.transforms import Warped

_SENT_ROWS = 50_000
"""A member on centres has too little work within it for a cluster, up to so many rows, and so is one task."""


def fit_estimator(task: Task, estimator: Estimator) -> Outcome:
    if estimator.monotone:
        return constrained(task, fit_estimator(task, replace(estimator, monotone=None)), estimator.monotone)
    if isinstance(estimator, Average):
        return _averaged(task, estimator)
    if estimator.uneven_noise:
        return _reweighted(task, estimator)
    if estimator.warp is not None:
        return _warped(task, estimator, estimator.warp)
    if not isinstance(estimator, KernelRidge | KernelLogistic):
        outcome = local.fit(task, estimator)
    elif estimator.terms:
        return terms.fit(task, estimator)
    else:
        outcome = ridge.fit(task, estimator)
    return replace(outcome, tuned_df=tuned_count(estimator, len(task.features)))


def _member(task: Task, member: Member) -> Outcome:
    return fit_estimator(replace(task, bandwidths=bandwidths(member, task.rows, task.features)), member)


def _on_centres(member: Member) -> bool:
    return isinstance(member, KernelRidge | KernelLogistic) and bool(member.max_rank) and not member.leaves


def _averaged(task: Task, spec: Average) -> Outcome:
    """Small members are fitted side by side, and large ones in turn with all the threads."""
    count, runtime = len(spec.members), current()
    if len(task.rows) <= terms.EXACT_ROWS:
        with using(replace(runtime, memory=runtime.memory // min(count, runtime.threads))), step(0, 1, 0.3 * count):
            members = spread(_member, task, spec.members, 0.0)
    elif runtime.cluster and len(task.rows) <= _SENT_ROWS and all(map(_on_centres, spec.members)):
        members = spread(_member, task, spec.members, 1.0 * count)
    else:
        members = []
        for position, member in enumerate(spec.members):
            with step(position / count, (position + 1) / count):
                members.append(_member(task, member))
    given = [member.weight for member in spec.members if member.weight is not None]
    return averaged(task, members, given or None)


def _on(task: Task, changed: Callable[[Rows], Rows], estimator: Member, **settings: Any) -> Outcome:
    """The fit of changed rows, with the settings that ask for that change. Its folds hold the rows as they were."""
    rows, folds = changed(task.rows), task.folds
    own = folds and replace(folds, rows=rows if folds.rows is task.rows else changed(folds.rows))
    unset: dict[str, Any] = dict.fromkeys(settings)
    outcome = fit_estimator(replace(task, rows=rows, folds=own), replace(estimator, **unset))
    if folds and outcome.folds and outcome.candidates:
        scored = folds.rows.take(outcome.folds.positions(np.arange(len(outcome.folds.rows))))
        tried = [replace(each, **settings) for each in outcome.candidates.settings]
        outcome = replace(
            outcome, folds=replace(outcome.folds, rows=scored), candidates=replace(outcome.candidates, settings=tried)
        )
    return replace(outcome, settings=replace(outcome.settings, **settings))


def _warped(task: Task, estimator: Member, ranked: float) -> Outcome:
    """Time is left as it is, so that a trend carries on and a period stays one."""
    columns = [at for at, levels in enumerate(task.rows.levels) if not levels and at != task.time]
    warp = Warp.of(task.rows, np.array(columns, dtype=np.intp), ranked)
    outcome = _on(task, lambda rows: replace(rows, x=warp(rows.x)), estimator, warp=ranked)
    return replace(outcome, predictor=Warped(outcome.predictor, warp))


def _reweighted(task: Task, estimator: Member) -> Outcome:
    """The rows of a holdout table, which come last, keep their weights."""
    factors = precisions(task.rows)

    def weighted(rows: Rows) -> Rows:
        weights = rows.w * np.append(factors, np.ones(len(rows) - len(factors)))
        return replace(rows, weights=weights) if np.ptp(factors) else rows

    return _on(task, weighted, estimator, uneven_noise=True)


def estimator_of(settings: Settings) -> Estimator:
    """The estimator that fits the same model, with nothing left to choose."""
    kind = KINDS[settings.kind]
    given = {field.name: getattr(settings, field.name, None) for field in fields(kind)}
    given["members"] = settings.members and [*map(estimator_of, settings.members)]
    given["descent"] = settings.descent and Descent(**vars(settings.descent))
    estimator: Estimator = kind(**{name: value for name, value in given.items() if value is not None})
    return estimator
