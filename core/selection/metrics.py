"""Error on labelled rows."""

import math

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.report import Metrics, RowCounts

_SURE = 1e-15


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def regression_metrics(y: Array, predicted: Array, rows: RowCounts, unanswered: int) -> Metrics:
    with np.errstate(over="ignore"):
        mse, variance = float(np.mean((y - predicted) ** 2)), float(np.var(y - y[0]))
    return Metrics(
        mse=finite(mse),
        rmse=finite(math.sqrt(mse)),
        mae=finite(float(np.mean(np.abs(y - predicted)))),
        r2=finite(1 - mse / variance) if variance > 0 else None,
        rows=rows,
        unanswered=unanswered,
    )


def classification_metrics(y: Array, probability: Array, rows: RowCounts, unanswered: int) -> Metrics:
    given_to_truth = np.maximum(np.where(y == 1, probability, 1 - probability), _SURE)
    return Metrics(
        log_loss=float(-np.log(given_to_truth).mean()),
        accuracy=float(np.mean((probability > 0.5) == y)),
        auc=auc(y, probability),
        rows=rows,
        unanswered=unanswered,
    )


def auc(y: Array, scores: Array) -> float | None:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    negatives, positives = np.sort(scores[y == 0]), np.sort(scores[y == 1])
    if not len(negatives) or not len(positives):
        return None
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))
