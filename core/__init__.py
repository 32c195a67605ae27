"""Kernel regression on arrays: `fit(table, spec)` gives a model, its report and its cross-validation results."""

from kernelwright.core.errors import BudgetError, ConvergenceError, InputError
from kernelwright.core.explain.averages import effects
from kernelwright.core.fitting import Fit, fit
from kernelwright.core.model import Model, Prediction
from kernelwright.core.packing import pack, unpack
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
