"""From scored candidates to the cross-validation results that are reported."""

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.family import Outcome, Task
from kernelwright.core.metrics import finite
from kernelwright.core.report import Candidate, CvReport, CvSummary
from kernelwright.core.scores import Candidates
from kernelwright.core.spec import Scheme


def cv_report(outcomes: list[Outcome], task: Task, scheme: Scheme, compared: bool) -> CvReport:
    """The first outcome is the one that was kept."""
    best, scored = outcomes[0], [outcome.candidates for outcome in outcomes if outcome.candidates]
    assert task.folds is not None
    listed = [_listed(candidates) for candidates in scored]
    chosen, classifies = listed[0][scored[0].best], best.settings.kind == "kernel_logistic"
    settings = [entry for candidates in scored for entry in candidates.settings]
    repeats = None
    if task.folds.repeats > 1:
        errors = np.concatenate([part.repeat_errors for part in scored])
        repeats = [settings[position] for position in errors.argmin(axis=0)]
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
        candidates=len(settings),
        estimate=best.estimate,
        repeats=repeats,
    )
    return CvReport(
        scheme=scheme,
        metric="log_loss" if classifies else "mse",
        features=task.features,
        summary=summary,
        chosen=scored[0].best,
        candidates=[candidate for part in listed for candidate in part],
        comparison=[part[each.best] for part, each in zip(listed, scored, strict=True)] if compared else None,
    )


def _listed(scored: Candidates) -> list[Candidate]:
    errors, standard_errors, by_fold = map(_nulled, (scored.errors, scored.standard_errors, scored.fold_errors))
    fold_errors = [row or None for row in by_fold.tolist()]
    unanswered = scored.unanswered.tolist()
    return list(map(Candidate, scored.settings, errors.tolist(), standard_errors.tolist(), fold_errors, unanswered))


def _nulled(values: Array) -> np.ndarray:
    usable = np.isfinite(values)
    return values if usable.all() else np.where(usable, values, np.array(None))
