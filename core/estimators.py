"""The one place that knows which function fits which kind."""

from importlib import import_module

from kernelwright.core.family import Outcome, Task
from kernelwright.core.spec import Estimator


def fit_estimator(task: Task, estimator: Estimator) -> Outcome:
    package = {"kernel_ridge": "ridge", "kernel_logistic": "logistic"}.get(estimator.kind, "local")
    outcome: Outcome = import_module(f"kernelwright.core.{package}.fit").fit(task, estimator)
    return outcome
