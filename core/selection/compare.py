"""With no estimator given: try each kind on the same folds, and keep the best.

One set of bandwidths, proposed by marginal likelihood, screens them all cheaply. Only a kind that comes close to the
best is then searched in full, and on few rows that search must win clearly: it has fitted some of their noise.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.errors import BudgetError, ConvergenceError
from kernelwright.core.estimator import Outcome, Task
from kernelwright.core.estimators import fit_estimator
from kernelwright.core.kernels.stationary import Matern32
from kernelwright.core.report import Notice
from kernelwright.core.runtime import current, step, threaded, using
from kernelwright.core.selection.likelihood import LAPLACIAN_STRETCH, relevant_bandwidths
from kernelwright.core.spec import Estimator, KernelLogistic, KernelRidge, LocalPolynomial, NadarayaWatson

_ROWS_IN_A_SECOND = 700
"""The rows on which a comparison takes about that long. Its time grows with their cube."""
_CLOSE = 1.01
_MOST_LOCAL_FEATURES = 20
_OPTIMISM = 5.0
"""Times (features + 1) / rows: about the share by which a full search flatters its own error."""
_FEW_ROWS = 50
"""Times (features + 1). On fewer, a full search or the Gaussian kernel wins by luck more often than on merit."""


@dataclass(frozen=True)
class _Entrant:
    estimator: Estimator
    screen: list[Array]
    close: float = 0.0
    """It is searched in full if its screened error is within this multiple of the best."""


def compare(task: Task, classifies: bool) -> tuple[Outcome, list[Outcome]]:
    """The winner; and the best of each kind and kernel, in order of error, on the same rows or sample of rows."""
    assert task.folds is not None
    budget = current().time_budget
    folds = task.folds.thinned(int(_ROWS_IN_A_SECOND * budget ** (1 / 3)))
    if folds is task.folds:
        rivals = _contest(task, classifies, sampled=False)
        return rivals[0][1], [outcome for _, outcome in rivals]

    rows = folds.rows.take(folds.labels[0] < 0) if folds.scheme == "holdout" else folds.rows
    rivals = _contest(replace(task, rows=rows, folds=folds), classifies, sampled=True)
    with using(replace(current(), time_budget=0.8 * budget)):
        best = fit_estimator(task, rivals[0][0])
    detail = f"The kinds were compared on {len(folds.rows):,} random rows, and the best was then tuned anew."
    best = replace(best, notices=[*best.notices, Notice("compared_on_sample", detail)])
    return best, [outcome for _, outcome in rivals]


def _contest(task: Task, classifies: bool, sampled: bool) -> list[tuple[Estimator, Outcome]]:
    with step(0, 0.3, 1):
        entrants = _entrants(task, classifies, sampled)
    screened = threaded(lambda entrant: _tried(replace(task, bandwidths=entrant.screen), entrant), entrants)
    lowest = min(map(_error, screened))
    close = [index for index, entrant in enumerate(entrants) if _error(screened[index]) < entrant.close * lowest]
    optimism = _OPTIMISM * (len(task.features) + 1) / len(task.rows)
    with using(replace(current(), time_budget=current().time_budget / 2 / max(len(close), 1))):
        for index, outcome in zip(close, threaded(lambda index: _tried(task, entrants[index]), close), strict=True):
            if _error(outcome) * (1 + optimism) < lowest or lowest < _error(outcome) < _error(screened[index]):
                screened[index] = outcome
    rivals = [(entrant.estimator, outcome) for entrant, outcome in zip(entrants, screened, strict=True) if outcome]
    if not rivals:
        raise BudgetError("No kind of model could be fitted within the limits: name an estimator to learn why.")
    return sorted(rivals, key=lambda rival: _error(rival[1]))


def _entrants(task: Task, classifies: bool, sampled: bool) -> list[_Entrant]:
    """Matérn 3/2 suits most real tables, the Laplacian rough or additive ones, and the Gaussian very smooth ones."""
    proposal, width = (
        relevant_bandwidths(task.rows, Matern32.of(task.rows, task.rows.scales), np.isnan(task.bandwidths[0])),
        len(task.features),
    )
    penalised = KernelLogistic if classifies else KernelRidge
    few = len(task.rows) < _FEW_ROWS * (width + 1)
    entrants = [] if few else [_Entrant(penalised(kernel="gaussian"), [proposal / 1.5], _CLOSE)]
    if width > 1 or few or not sampled:  # On many rows of one feature, the others are as good and take linear time.
        entrants[:0] = [
            _Entrant(penalised(kernel="matern32"), [proposal]),
            _Entrant(penalised(kernel="laplacian"), [proposal * LAPLACIAN_STRETCH]),
        ]
    if classifies:
        return [*entrants, _Entrant(KernelLogistic(kernel="linear"), [task.rows.scales])]
    # Local weights must fall off sooner than a ridge kernel. Their best bandwidths differ more from the proposal too.
    close = 0 if few else 1.1 if width <= 2 else _CLOSE
    entrants.append(_Entrant(NadarayaWatson(), [proposal / 6, proposal / 15], close))
    if width <= _MOST_LOCAL_FEATURES and not all(task.rows.levels):
        entrants.append(_Entrant(LocalPolynomial(), [proposal / 2, proposal / 6], close))
    return entrants


def _tried(task: Task, entrant: _Entrant) -> Outcome | None:
    with suppress(BudgetError, ConvergenceError):
        return fit_estimator(task, entrant.estimator)
    return None


def _error(outcome: Outcome | None) -> float:
    return outcome.candidates.error if outcome and outcome.candidates else np.inf
