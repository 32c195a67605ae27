"""From scored candidates to the settings and the cross-validation results that are reported."""

from dataclasses import replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.encoder import Encoder
from kernelwright.core.estimator import Outcome
from kernelwright.core.preparation import Prepared
from kernelwright.core.report import Candidate, CvReport, CvSummary, Errors, Settings
from kernelwright.core.selection.held_out import Scored
from kernelwright.core.selection.metrics import errors_of, finite
from kernelwright.core.selection.scores import Candidates


def _by_feature(settings: Settings, encoder: Encoder) -> Settings:
    """With the indicators' bandwidths set apart from the features'."""
    if settings.members:
        members = [_by_feature(member, encoder) for member in settings.members]
        kernel = members[0].terms[0].kernel if members[0].terms else members[0].kernel
        return replace(
            settings, members=members, kernel=kernel, bandwidth=[*bandwidths_by_name(members[0], encoder).values()]
        )
    if not encoder.keeps_gaps or settings.bandwidth is None or all(each.fill is None for each in encoder.features):
        return settings
    count = len(encoder.features)
    gaps = {
        encoder.features[at].name: value
        for at, value in zip(encoder.indicated, settings.bandwidth[count:], strict=True)
    }
    return replace(settings, bandwidth=settings.bandwidth[:count], gap_bandwidth=gaps)


def reported(settings: Settings, encoder: Encoder, robust: bool) -> Settings:
    classes, family = encoder.target.classes, "robust" if robust else settings.family
    return replace(
        _by_feature(settings, encoder), positive=classes[1] if classes and len(classes) == 2 else None, family=family
    )


def bandwidths_by_name(settings: Settings, encoder: Encoder) -> dict[str, float]:
    names = [feature.name for feature in encoder.features]
    if settings.bandwidth is not None:
        return dict(zip(names, settings.bandwidth, strict=False))
    found: dict[str, float] = {}
    for term in reversed(settings.terms or []):
        found |= term.bandwidth if isinstance(term.bandwidth, dict) else {}
    return {name: found[name] for name in names if name in found}


def cv_report(best: Outcome, prepared: Prepared, validated: Scored) -> CvReport:
    task, encoder, scored, scheme, scatter = (
        prepared.task,
        prepared.training.encoder,
        best.candidates,
        prepared.scheme,
        0.0,
    )
    assert scored is not None
    assert scheme is not None
    assert task.folds is not None
    if prepared.points is not None:  # Replicates were scored by their means.
        scatter = float(
            np.average((prepared.rows.y - task.rows.y[prepared.points]) ** 2, weights=prepared.rows.weights)
        )
    listed, repeats = _listed(scored, encoder, scatter), None
    chosen, metric = listed[scored.best], task.family.metric
    rows, others = validated.rows, Errors()
    if metric != "mse":
        others = errors_of(rows.y, validated.predicted, rows.weights, metric == "log_loss")
    errors = {"mse": others.mse, metric: chosen.error}
    if task.folds.repeats > 1:
        field = Candidates.join(best.rivals or [scored])
        repeats = [_by_feature(field.settings[position], encoder) for position in field.repeat_errors.argmin(axis=0)]
    summary = CvSummary(
        scheme=scheme,
        folds=task.folds.count,
        mse=errors["mse"],
        deviance=errors.get("deviance"),
        log_loss=errors.get("log_loss"),
        accuracy=others.accuracy,
        auc=others.auc,
        standard_error=chosen.standard_error,
        effective_df=finite(best.effective_df),
        unanswered=chosen.unanswered,
        candidates=len(listed),
        estimate=best.estimate,
        repeats=repeats,
    )
    return CvReport(
        scheme=scheme,
        metric=metric,
        features=[feature.name for feature in encoder.features],
        summary=summary,
        chosen=scored.best,
        candidates=listed,
        comparison=[_listed(each, encoder, scatter)[0] for each in best.rivals] or None,
    )


def _listed(scored: Candidates, encoder: Encoder, scatter: float) -> list[Candidate]:
    errors, standard_errors, by_fold = map(
        _nulled, (scored.errors + scatter, scored.standard_errors, scored.fold_errors)
    )
    fold_errors = [row or None for row in by_fold.tolist()]
    settings, unanswered = [_by_feature(each, encoder) for each in scored.settings], scored.unanswered.tolist()
    return list(map(Candidate, settings, errors.tolist(), standard_errors.tolist(), fold_errors, unanswered))


def _nulled(values: Array) -> np.ndarray:
    usable = np.isfinite(values)
    return values if usable.all() else np.where(usable, values, np.array(None))
