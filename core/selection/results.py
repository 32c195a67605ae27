"""From scored candidates to the cross-validation results that are reported."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.report import Candidate, CvReport, CvSummary
from kernelwright.core.selection.metrics import finite
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.spec import Scheme


def cv_report(best: Outcome, rivals: list[Outcome], task: Task, scheme: Scheme) -> CvReport:
    """`rivals` are the kinds that were compared, if any were."""
    scored, compared = best.candidates, [rival.candidates for rival in rivals if rival.candidates]
    assert scored is not None
    assert task.folds is not None
    listed, repeats = _listed(scored), None
    chosen, classifies = listed[scored.best], best.settings.kind == "kernel_logistic"
    if task.folds.repeats > 1:
        field = Candidates.join(compared) if compared and compared[0] is scored else scored
        repeats = [field.settings[position] for position in field.repeat_errors.argmin(axis=0)]
    summary = CvSummary(
        scheme=scheme,
        folds=task.folds.count,
        mse=None if classifies else chosen.error,
        log_loss=chosen.error if classifies else None,
        accuracy=best.accuracy,
        auc=best.auc,
        standard_error=chosen.standard_error,
        effective_df=finite(best.effective_df),
        unanswered=chosen.unanswered,
        candidates=len(listed),
        estimate=best.estimate,
        repeats=repeats,
    )
    return CvReport(
        scheme=scheme,
        metric="log_loss" if classifies else "mse",
        features=task.features,
        summary=summary,
        chosen=scored.best,
        candidates=listed,
        comparison=[_listed(each)[each.best] for each in compared] or None,
    )


def _listed(scored: Candidates) -> list[Candidate]:
    errors, standard_errors, by_fold = map(_nulled, (scored.errors, scored.standard_errors, scored.fold_errors))
    fold_errors = [row or None for row in by_fold.tolist()]
    unanswered = scored.unanswered.tolist()
    return list(map(Candidate, scored.settings, errors.tolist(), standard_errors.tolist(), fold_errors, unanswered))


def _nulled(values: Array) -> np.ndarray:
    usable = np.isfinite(values)
    return values if usable.all() else np.where(usable, values, np.array(None))
