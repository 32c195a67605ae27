"""Kernel regression on arrays: `fit(table, spec)` gives a model, its report and its cross-validation results."""

from importlib import import_module
from typing import TYPE_CHECKING

from kernelwright.core.errors import BudgetError, ConvergenceError, InputError
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import (
    Average,
    BandwidthGrid,
    CrossValidation,
    Descent,
    FitSpec,
    Grid,
    Interval,
    KernelLogistic,
    KernelRidge,
    Leaves,
    LocalPolynomial,
    NadarayaWatson,
    Range,
    RidgeKernelGrid,
    SmoothingKernelGrid,
    Term,
)

if TYPE_CHECKING:
    from kernelwright.core.explain.averages import effects
    from kernelwright.core.fitting import Fit, fit
    from kernelwright.core.model import Model, Prediction
    from kernelwright.core.packing import pack, unpack

_MODULES = {
    "explain.averages": ["effects"],
    "fitting": ["Fit", "fit"],
    "model": ["Model", "Prediction"],
    "packing": ["pack", "unpack"],
}
"""These load scipy, which a process that only reads tables would wait a second for."""

__all__ = [
    "Average",
    "BandwidthGrid",
    "BudgetError",
    "ConvergenceError",
    "CrossValidation",
    "Descent",
    "Fit",
    "FitSpec",
    "Grid",
    "InputError",
    "Interval",
    "KernelLogistic",
    "KernelRidge",
    "Leaves",
    "LocalPolynomial",
    "Model",
    "NadarayaWatson",
    "Prediction",
    "Range",
    "RidgeKernelGrid",
    "Runtime",
    "SmoothingKernelGrid",
    "Term",
    "effects",
    "fit",
    "pack",
    "unpack",
    "using",
]


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
