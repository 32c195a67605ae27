"""From scored candidates to the cross-validation results that are reported."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.report import Candidate, CvReport, CvSummary, Errors
from kernelwright.core.selection.metrics import classification_errors, finite, regression_errors
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.spec import Scheme


def cv_report(best: Outcome, rivals: list[Outcome], task: Task, scheme: Scheme) -> CvReport:
    """`rivals` are the kinds that were compared, if any were."""
    scored, compared = best.candidates, [rival.candidates for rival in rivals if rival.candidates]
    assert scored is not None
    assert task.folds is not None
    listed, repeats = _listed(scored), None
    chosen, metric = listed[scored.best], task.family.metric
    others = Errors() if metric == "mse" else held_out_errors(best, task)
    errors = {"mse": others.mse, metric: chosen.error}
    if task.folds.repeats > 1:
        field = Candidates.join(compared) if compared and compared[0] is scored else scored
        repeats = [field.settings[position] for position in field.repeat_errors.argmin(axis=0)]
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
        features=task.features,
        summary=summary,
        chosen=scored.best,
        candidates=listed,
        comparison=[_listed(each)[each.best] for each in compared] or None,
    )


def held_out_errors(outcome: Outcome, task: Task) -> Errors:
    assert outcome.candidates is not None
    assert outcome.candidates.held_out is not None
    assert outcome.folds is not None
    predicted, rows = outcome.candidates.held_out, outcome.folds.rows
    scored = ~np.isnan(predicted)
    y, weights = (np.broadcast_to(each, predicted.shape)[scored] for each in (rows.y, rows.w))
    measure = classification_errors if task.family.metric == "log_loss" else regression_errors
    return measure(y, predicted[scored], weights)


def _listed(scored: Candidates) -> list[Candidate]:
    errors, standard_errors, by_fold = map(_nulled, (scored.errors, scored.standard_errors, scored.fold_errors))
    fold_errors = [row or None for row in by_fold.tolist()]
    unanswered = scored.unanswered.tolist()
    return list(map(Candidate, scored.settings, errors.tolist(), standard_errors.tolist(), fold_errors, unanswered))


def _nulled(values: Array) -> np.ndarray:
    usable = np.isfinite(values)
    return values if usable.all() else np.where(usable, values, np.array(None))
