"""The one place that knows which function fits which kind."""

from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.local import fit as local
from kernelwright.core.logistic import fit as logistic
from kernelwright.core.ridge import fit as ridge
from kernelwright.core.spec import Estimator, KernelLogistic, KernelRidge


def fit_estimator(task: Task, estimator: Estimator) -> Outcome:
    match estimator:
        case KernelRidge():
            return ridge.fit(task, estimator)
        case KernelLogistic():
            return logistic.fit(task, estimator)
        case _:
            return local.fit(task, estimator)
