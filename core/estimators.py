"""The one place that knows which function fits which kind."""

from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.local import fit as local
from kernelwright.core.ridge import fit as ridge
from kernelwright.core.spec import Estimator, KernelLogistic, KernelRidge


def fit_estimator(task: Task, estimator: Estimator) -> Outcome:
    if isinstance(estimator, KernelRidge | KernelLogistic):
        return ridge.fit(task, estimator)
    return local.fit(task, estimator)
