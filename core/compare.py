"""With no estimator given: tune several kinds on the same folds."""

from kernelwright.core.estimators import fit_estimator
from kernelwright.core.family import Outcome, Task
from kernelwright.core.spec import KernelLogistic, KernelRidge, NadarayaWatson


def compare(task: Task, classifies: bool) -> list[Outcome]:
    """The best of each kind, the winner first."""
    kinds = [KernelLogistic()] if classifies else [KernelRidge(), NadarayaWatson()]
    outcomes = [fit_estimator(task, kind) for kind in kinds]
    return sorted(outcomes, key=lambda outcome: outcome.candidates.error if outcome.candidates else 0)
