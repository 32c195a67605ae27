"""Hurvich, Simonoff and Tsai's corrected AIC: log σ̂² + (n + df) / (n − df − 2), from the fit to all the rows."""

from dataclasses import replace

import numpy as np

from kernelwright.core.local.methods import evaluate
from kernelwright.core.local.smoother import PRECISION, VALUE, Queries, Smoother, Smoothing
from kernelwright.core.local.validation import Validator
from kernelwright.core.runtime import checkpoint
from kernelwright.core.selection.scores import Candidates
from kernelwright.core.selection.search import Domain

_STEP = 1e-5
"""In log bandwidth, for the gradient."""
_UNUSED = 10.0
"""In log bandwidth past the end of the search, where a feature no longer counts at all."""


class Aicc(Validator):
    """Takes leave-one-out folds for their rows. Its error is exp(AICc), which is positive, as the searches need."""

    @property
    def may_bin(self) -> bool:
        return False

    def seconds(self, smoothing: Smoothing, gradient: bool = False) -> float:
        return super().seconds(smoothing) * (1 + gradient * len(smoothing.bandwidth))

    def score(self, smoothing: Smoothing, gradient: bool = False) -> Candidates:
        error, slope = np.array([self._error(smoothing)]), None
        if gradient and np.isfinite(error[0]):
            wider = smoothing.bandwidth * np.exp(_STEP * np.eye(len(smoothing.bandwidth)))
            slope = (np.array([self._error(replace(smoothing, bandwidth=each)) for each in wider]) - error) / _STEP
        unanswered = np.zeros(1, dtype=np.intp)
        return Candidates([smoothing.settings], error, error, np.empty((1, 0)), error[None], unanswered, gradient=slope)

    def polished(self, best: Smoothing, domain: Domain) -> Smoothing:
        """The last digits, with a feature that reached the end of the search left out if that is better."""
        point = domain.axes @ np.log(best.bandwidth / domain.centre)
        trials = self.trials(best, replace(domain, high=domain.high + _UNUSED))
        trials.errors(np.array([point, point + _UNUSED * (point > domain.high - 0.01)]))
        if len(domain) > 1 and self.whole:
            trials.descend(trials.best, 8, 1e-9)
        return best.of(trials.candidates().chosen)

    def _error(self, smoothing: Smoothing) -> float:
        checkpoint()
        design, rows, count = self.design, self.folds.rows.take(self.held), len(self.folds.rows)
        points, positions = np.unique(design.point_of(self.held), return_inverse=True)
        answers = evaluate(Smoother(design, smoothing), Queries(design.x[:, points], passes=self.passes))[:, positions]
        df = count * np.mean(rows.w / np.fmax(answers[PRECISION], rows.w))
        variance = np.average((rows.y - design.offset - answers[VALUE]) ** 2, weights=rows.w)
        with np.errstate(over="ignore", invalid="ignore"):
            error = variance * np.exp((count + df) / (count - df - 2)) if df + 2 < count else np.inf
        return float(error) if np.isfinite(error) else np.inf
