"""Kernel regression on arrays: `fit(table, spec)` gives a model, its report and its cross-validation results."""

from kernelwright.core.errors import BudgetError, ConvergenceError, InputError
from kernelwright.core.fitting import Fit, fit
from kernelwright.core.model import Model, Prediction
from kernelwright.core.packing import pack, unpack
from kernelwright.core.runtime import Runtime, using
from kernelwright.core.spec import (
    BandwidthGrid,
    CrossValidation,
    Descent,
    FitSpec,
    Grid,
    Interval,
    KernelLogistic,
    KernelRidge,
    LocalPolynomial,
    NadarayaWatson,
    Range,
    RidgeKernelGrid,
    SmoothingKernelGrid,
)

__all__ = [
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
    "LocalPolynomial",
    "Model",
    "NadarayaWatson",
    "Prediction",
    "Range",
    "RidgeKernelGrid",
    "Runtime",
    "SmoothingKernelGrid",
    "fit",
    "pack",
    "unpack",
    "using",
]
