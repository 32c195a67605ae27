"""The front door for a table that is read in chunks: the ordinary fit on a sample, then passes over every row."""

from dataclasses import replace
from functools import partial

import numpy as np

from kernelwright.core import fitting
from kernelwright.core.arrays import Array, Index
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.data.table import TableLike
from kernelwright.core.data.training import MANY_DROPPED
from kernelwright.core.data.warp import Warp
from kernelwright.core.default import default_estimator, label_centres
from kernelwright.core.errors import BudgetError
from kernelwright.core.estimator import Outcome, Predictor
from kernelwright.core.fitting import Fit, RowNumber
from kernelwright.core.monotone import Monotone
from kernelwright.core.preparation import Prepared
from kernelwright.core.records import Evidence, HeldOutRows
from kernelwright.core.report import Notice, RowCounts, Settings
from kernelwright.core.ridge.planner import SAMPLE_PER_CENTRE
from kernelwright.core.robust import fitted
from kernelwright.core.runtime import current, serial_blas, step
from kernelwright.core.selection.average import Mean
from kernelwright.core.selection.held_out import Scored
from kernelwright.core.selection.results import bandwidths_by_name, reported
from kernelwright.core.spec import Average, FitSpec, Leaves, Member, Penalised
from kernelwright.core.streaming.bins import refit_local
from kernelwright.core.streaming.passes import Source, cores
from kernelwright.core.streaming.patches import sample_size
from kernelwright.core.streaming.refit import Refit, Sampled
from kernelwright.core.streaming.ridge import refit_ridge
from kernelwright.core.streaming.stream import Stream, foreseen
from kernelwright.core.streaming.survey import Picked, survey
from kernelwright.core.targets import prepare_each
from kernelwright.core.transforms import Warped

DEFAULT_ROWS = 500_000
"""On more, the default's exact leaves take minutes, and its model holds every row."""
PILOT_ROWS = 20_000
"""They give a held-out error to 1%."""
_SAMPLE_CELLS = 2**22
_RANK = 450
"""Of a sum of kernels that names none: enough for the broad shape, beneath its leaves."""
_WHAT_STREAMS = (
    "A larger table is read in chunks by the default, by kernel ridge or logistic with max_rank, "
    "and by a local fit in one or two features"
)


def fit_source(
    source: Source,
    spec: FitSpec,
    *,
    test: TableLike | None = None,
    holdout: TableLike | None = None,
    row_number: RowNumber | None = None,
) -> Fit:
    """As `fit`. The table is read whole unless the memory, or the default's time, calls for chunks."""
    size, memory = 8 * source.rows * len(source.names), current().memory
    roomy = 4 * size + 100 * source.rows <= memory and current().method != "chunks"
    is_default = spec.estimator is None or all(getattr(member, "leaves", None) for member in spec.members)
    if source.rows > PILOT_ROWS and (not roomy or (is_default and source.rows > DEFAULT_ROWS)):
        with serial_blas:
            found = _unstreamable(spec) or _streamed(source, spec, test, holdout, row_number)
        if isinstance(found, Fit):
            return found
        if (least := 2 * size + 32 * source.rows) > 1.5 * memory:  # The table has room beside what is planned.
            raise BudgetError(
                f"{found} needs the whole table in memory, and {source.rows:,} rows take {least / 2**20:,.0f} MB "
                f"or more, where a fit has {1.5 * memory / 2**20:,.0f} MB. {_WHAT_STREAMS}."
            )
    return fitting.fit(source.read(slice(0, source.rows)), spec, test=test, holdout=holdout, row_number=row_number)


def _unstreamable(spec: FitSpec) -> str | None:
    """What about the request, if anything."""
    if isinstance(spec.target, list):
        return "A list of targets"
    if isinstance(spec.estimator, Average) and spec.members[0].weight is None:
        return "An average without weights"
    for member in spec.members:
        if member.uneven_noise:
            return "uneven_noise"
        if not isinstance(member, Penalised):
            if member.span is not None or member.criterion:
                return "A local fit by span or criterion"
        elif member.descent:
            return "Gradient descent"
        elif not member.max_rank and not member.terms:
            return f"{member.kind} without max_rank"
    return None


def _members(prepared: Prepared) -> list[Member]:
    """As they are fitted on every row. A sum of kernels that names no rank has leaves."""
    members = prepared.spec.members or default_estimator(prepared.task).members
    rank = _RANK + label_centres(prepared.task)
    return [
        replace(each, max_rank=rank, leaves=Leaves()) if isinstance(each, Penalised) and not each.max_rank else each
        for each in members
        if prepared.spec.estimator or isinstance(each, Penalised)
    ]


def _for_pilot(prepared: Prepared, members: list[Member]) -> Prepared:
    plain = [replace(each, leaves=None) if isinstance(each, Penalised) else each for each in members]
    spec = prepared.spec
    estimator = plain[0] if spec.estimator and not isinstance(spec.estimator, Average) else Average(members=plain)
    family = None if prepared.training.encoder.target.classes else spec.family_name
    return replace(prepared, spec=replace(spec, estimator=estimator, family=family, monotone=spec.directions))


def _streamed(
    source: Source, spec: FitSpec, test: TableLike | None, holdout: TableLike | None, row_number: RowNumber | None
) -> Fit | str:
    """Or what about the table cannot stream."""
    ranks = [each.max_rank or 0 for each in spec.members if isinstance(each, Penalised)]
    most = max(_SAMPLE_CELLS // len(source.names), PILOT_ROWS)
    piloted = min(max(PILOT_ROWS, SAMPLE_PER_CENTRE * max(ranks, default=0)), most)
    with step(0, 0.03, 1e-7 * source.rows * len(source.names)):
        drawn, rare = survey(source, spec, min(max(piloted, sample_size(source.rows)), most))
    picked = Picked.join([drawn.take(sample(len(drawn.positions), piloted)), rare])

    def number(position: int) -> int:
        return (row_number or int)(position)

    with picked.naming_rows(), step(0.03, 0.15):
        [prepared] = prepare_each(picked.table, spec, test, holdout)
        members, encoder = _members(prepared), prepared.training.encoder
        if len(encoder.target.classes or ()) > 2:
            return "A target of three or more classes"
        if len(encoder.features) > 2 and not all(isinstance(each, Penalised) for each in members):
            return "A local fit in three or more features"
        found = fitted(planned := _for_pilot(prepared, members))
        stream = Stream(source, encoder, spec.weights)
        doubts = found[2] is not None and spec.family_name == "auto"
        if doubts and foreseen(stream.counted(drawn)[0], found[1].predictor):
            found = fitted(replace(planned, spec=replace(planned.spec, family="gaussian")))
        prepared, best, wild = found
        pilot = fitting.finished(found, test, holdout, lambda row: number(int(picked.positions[row])))
    stream = replace(stream, judge=None if wild is None else best.predictor)
    with step(0.15, 0.17):
        census = stream.census()
    random, positions, _ = stream.counted(drawn)
    checked = sample(len(random), PILOT_ROWS)
    rows = Sampled(stream, census, random, checked, replace(stream, judge=None).counted(rare)[0])
    with step(0.17, 0.98):
        refit = _refitted(rows, best, members, spec)
    numbers = np.array([*map(number, positions[checked].tolist())])
    # Only the pilot holds out each point of replicates whole, scores a holdout table, and undoes an exposure.
    if rechecks := prepared.points is None and holdout is None and not encoder.exposure:
        pilot = _rechecked(pilot, prepared, refit, rows, numbers)
    return _reported(pilot, refit, rows, _account(rows, len(prepared.rows), rechecks), test, number)


def _warped(warp: Warp, rows: Rows) -> Rows:
    return replace(rows, x=warp(rows.x))


def _member(rows: Sampled, pilot: Predictor, settings: Settings, member: Member, spec: FitSpec) -> Refit:
    if isinstance(pilot, Warped):
        inner = _member(rows.mapped(partial(_warped, pilot.warp)), pilot.inner, settings, member, spec)
        settings = replace(inner.settings, warp=settings.warp)
        return replace(inner, predictor=Warped(inner.predictor, pilot.warp), settings=settings)
    if isinstance(member, Penalised):
        return refit_ridge(rows, pilot, settings, member)
    return refit_local(rows, settings, member, searches=spec.cv is None)


def _refitted(rows: Sampled, best: Outcome, members: list[Member], spec: FitSpec) -> Refit:
    """On so many rows an average gains little, so the default keeps only its heaviest member."""
    if isinstance(held := best.predictor, Monotone):
        free = _refitted(rows, replace(best, predictor=held.inner), members, spec)
        settings = replace(free.settings, monotone=best.settings.monotone)
        return replace(free, predictor=replace(held, inner=free.predictor), settings=settings)
    if not isinstance(mean := best.predictor, Mean):
        return _member(rows, best.predictor, best.settings, members[0], spec)
    assert best.settings.members
    ordered = sorted(members, key=lambda each: -(each.weight or 0))[: len(members) if spec.estimator else 1]
    weights, refits = mean.weights[: len(ordered)] / mean.weights[: len(ordered)].sum(), []
    for at, each in enumerate(zip(mean.members, best.settings.members, ordered, strict=False)):
        with step(at / len(ordered), (at + 1) / len(ordered)):
            refits.append(_member(rows, *each, spec))
    shares = zip(refits, weights.tolist(), strict=True)
    return Refit(
        replace(mean, members=tuple(each.predictor for each in refits), weights=weights),
        replace(best.settings, members=[replace(each.settings, weight=share) for each, share in shares]),
        refits[0].solver,
        float(weights @ [each.df for each in refits]),
        weights @ [each.leverages for each in refits],
        [notice for each in refits for notice in each.notices],
    )


def _rechecked(pilot: Fit, prepared: Prepared, refit: Refit, rows: Sampled, numbers: Index) -> Fit:
    """With the errors of the fit on every row: a row's held-out residual is its residual over 1 − leverage."""
    some, report, classifies = rows.some, pilot.report, pilot.model.target.classes is not None
    residuals = some.y - np.nan_to_num(refit.predictor.predict(some.x), nan=some.mean)
    predicted = (some.y - residuals / (1 - refit.leverages.clip(max=0.9))).clip(*prepared.task.family.support)
    scored = Scored(some, predicted, rows.checked, 1.0, max(len(some) - 1, 1))
    model = replace(
        pilot.model,
        residuals=None if classifies else scored.residuals(),
        held_out=pilot.model.held_out and HeldOutRows(numbers, some.y, predicted, rows.total),
        evidence=pilot.model.evidence and _evidence(pilot.model.evidence, some, predicted),
    )
    held_out = report.held_out and replace(report.held_out, rows=scored.errors(classifies))
    return replace(pilot, model=model, report=replace(report, held_out=held_out))


def _evidence(pilot: Evidence, some: Rows, predicted: Array) -> Evidence:
    kept = sample(len(some), len(pilot.rows))
    return replace(pilot, rows=some.take(kept), held_out=predicted[kept])


def _account(rows: Sampled, piloted: int, rechecked: bool) -> Notice:
    cluster, errors = current().cluster, "`held_out`, the residuals"
    if rechecked:
        errors = "any error on new groups or in the future"
    detail = (
        f"All {rows.census.used:,} usable rows were fitted, in chunks, on {cores()} core(s)"
        f"{' of the cluster' if cluster and cluster.threads() else ''}. The roles, the settings, `cv`, {errors} and "
        f"the counts in other notices come from a fit on {piloted:,} of them, drawn from the whole table, whose errors "
        "tend to be higher."
    )
    measured = f" `held_out.rows` and the residuals are this model's, on {len(rows.some):,} rows." * rechecked
    return Notice("streamed", detail + measured)


def _reported(
    pilot: Fit, refit: Refit, rows: Sampled, account: Notice, test: TableLike | None, number: RowNumber
) -> Fit:
    model, report, encoder, census = pilot.model, pilot.report, pilot.model.encoder, rows.census
    settings = reported(refit.settings, encoder, robust=rows.stream.judge is not None)
    model = replace(
        model,
        estimator=settings,
        predictor=refit.predictor,
        mean=census.weighted_target / census.weight,
        held_out=model.held_out and replace(model.held_out, total=census.used),
        evidence=model.evidence and replace(model.evidence, total=census.counted),
    )
    sampled = "The candidates were cross-validated on a sample of the rows, which tends to overstate their errors."
    cv = report.cv and replace(report.cv, estimate=" ".join(filter(None, [sampled, report.cv.estimate])))
    dropped = (whole := rows.stream.source.rows) - census.used
    wild = [*map(number, census.first_wild.tolist())]
    notices = [each for each in report.notices if each.code not in ("wild_rows", "many_rows_dropped")] + refit.notices
    if dropped > MANY_DROPPED * whole:
        notices.append(Notice("many_rows_dropped", f"{dropped:,} of {whole:,} rows were dropped for a missing value."))
    notices += [fitting.wild_notice(wild, census.wild, numbered=wild != census.first_wild.tolist())] if wild else []
    report = replace(
        report,
        estimator=settings,
        bandwidths=bandwidths_by_name(settings, encoder),
        rows=RowCounts(census.used, dropped),
        wild_rows=wild or None,
        solver=refit.solver,
        effective_df=refit.df or None,
        cv=cv,
        test=None if test is None else model.score(test, "test"),
        notices=[account, *notices],
    )
    return Fit(model, report, replace(pilot.cv, summary=cv) if pilot.cv and cv else None)
