"""Error on labelled rows."""

import math

import numpy as np
from scipy.special import entr

from kernelwright.core.arrays import Array
from kernelwright.core.report import Errors

_LEAST_PROBABILITY = 1e-15
"""Keeps the log-loss of a sure mistake finite."""


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def errors_of(y: Array, predicted: Array, weights: Array | None, classifies: bool) -> Errors:
    return (_classification_errors if classifies else _regression_errors)(y, predicted, weights)


def baseline_log_loss(y: Array, weights: Array | None) -> float:
    """Of always answering the classes' shares."""
    totals = np.bincount(y.astype(np.intp), weights)
    return float(entr(totals / totals.sum()).sum())


def _regression_errors(y: Array, predicted: Array, weights: Array | None) -> Errors:
    with np.errstate(over="ignore", invalid="ignore"):
        shifted = y - y[0]
        mse, variance = (
            float(np.average(each**2, weights=weights))
            for each in (y - predicted, shifted - np.average(shifted, weights=weights))
        )
        mae = float(np.average(np.abs(y - predicted), weights=weights))
    r2 = finite(1 - mse / variance) if variance > 0 else None
    return Errors(mse=finite(mse), rmse=finite(math.sqrt(mse)), mae=finite(mae), r2=r2)


def _classification_errors(y: Array, probability: Array, weights: Array | None) -> Errors:
    """`probability` is the positive class's, or has a column for each class."""
    each = probability if probability.ndim > 1 else np.column_stack([1 - probability, probability])
    given_to_truth = np.maximum(each[np.arange(len(y)), y.astype(np.intp)], _LEAST_PROBABILITY)
    return Errors(
        log_loss=float(np.average(-np.log(given_to_truth), weights=weights)),
        accuracy=float(np.average(each.argmax(axis=1) == y, weights=weights)),
        auc=auc(y, probability, np.ones(len(y)) if weights is None else weights) if probability.ndim == 1 else None,
    )


def auc(y: Array, scores: Array, weights: Array) -> float | None:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(ranks, weights * y), np.bincount(ranks, weights * (1 - y))
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else None
