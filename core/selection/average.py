"""A weighted mean of models, with weights from their held-out errors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from kernelwright.core.arrays import Array, Mask
from kernelwright.core.estimator import Outcome, Predictor, Spread, Spreader, Task
from kernelwright.core.inference.pairs import squares
from kernelwright.core.report import Settings, Solver
from kernelwright.core.selection.scores import Candidates, Tally
from kernelwright.core.stored import stored

_NEGLIGIBLE = 0.03
"""A member with less weight is not worth its share of each prediction's time."""
_ROUGHER = 3
"""Times the degrees of freedom. Members that differ by less are worth averaging even where their errors tie."""
_PLAIN_DF = 3
"""For each feature, added to both before they are compared: a curve with one bend is not rough beside a line."""


@stored("average")
@dataclass(frozen=True)
class Mean(Predictor):
    members: tuple[Predictor, ...]
    """The heaviest first."""
    weights: Array
    low: float
    high: float
    """The range that the target can take."""

    def _each(self, x: Array) -> Array:
        return np.array([member.predict(x) for member in self.members])

    def predict(self, x: Array) -> Array:
        return np.minimum(np.maximum(np.tensordot(self.weights, self._each(x), 1), self.low), self.high)

    def slopes(self, x: Array) -> Array:
        predicted, slopes = self.predict(x), np.array([member.slopes(x) for member in self.members])
        return np.asarray(
            np.tensordot(self.weights, slopes, 1) * ((self.low < predicted) & (predicted < self.high))[..., None]
        )

    def seconds(self, rows: int) -> float:
        return sum(member.seconds(rows) for member in self.members)

    def spread_seconds(self) -> float:
        return self.members[0].spread_seconds()

    def spreader(self, weighs_precision: bool) -> Spreader:
        """The heaviest member's error, and the members' disagreement."""
        leader = self.members[0].spreader(weighs_precision)

        def at(x: Array, paired: bool = False) -> Spread:
            (_, error, df, family), each = leader(x, paired), self._each(x)
            linked, centre = (family.link(part).clip(-1e300, 1e300) for part in (each, self.predict(x)))
            return Spread(
                centre,
                error + np.tensordot(self.weights, squares((linked - centre).clip(-1e150, 1e150), paired), 1),
                df,
                family,
            )

        return at


def _held_out(outcome: Outcome, task: Task) -> Array:
    """In the order of the task's folds."""
    assert task.folds is not None
    assert outcome.folds is not None
    assert outcome.candidates is not None
    assert outcome.candidates.held_out is not None
    predicted = np.full(task.folds.labels.shape + outcome.candidates.held_out.shape[2:], np.nan)
    predicted[: len(outcome.candidates.held_out), outcome.folds.positions(np.arange(len(outcome.folds.rows)))] = (
        outcome.candidates.held_out
    )
    return predicted


def _needlessly_rough(residuals: Array, dfs: Array) -> Mask:
    """The members whose held-out errors are within a standard error of a far smoother one's."""
    losses = (residuals / (np.abs(residuals).max() or 1)) ** 2
    rough = np.zeros(len(dfs), dtype=np.bool_)
    for member, smoother in np.argwhere(dfs[:, None] > _ROUGHER * dfs):
        gains = losses[smoother] - losses[member]
        rough[member] |= gains.mean() < gains.std() / len(gains) ** 0.5
    return rough


def _weights(residuals: Array) -> Array:
    """Half by stacking, which is noisy, and half by each member's own error, which ignores how members agree."""
    residuals = residuals / (np.abs(residuals).max() or 1)
    errors, root = np.mean(residuals**2, axis=1) + 1e-300, np.linalg.qr(residuals.T, mode="r")
    size = 1e3 * np.abs(root).max() or 1
    stacked = nnls(np.vstack([root, np.full(len(errors), size)]), np.append(np.zeros(len(root)), size))[0]
    merits = (errors.min() / errors) ** 8
    weights = stacked / stacked.sum() + merits / merits.sum()
    weights[weights < 2 * _NEGLIGIBLE] = 0
    return np.asarray(weights / weights.sum())


def averaged(task: Task, members: list[Outcome], given: list[float] | None) -> Outcome:
    folds = task.folds
    if folds:
        each: Array = np.array([_held_out(member, task) for member in members])
        scored = np.isfinite(each.reshape(*each.shape[:3], -1).sum(axis=(0, 3)))
    if given is None:
        assert folds is not None
        residuals = (each.reshape(*each.shape[:3], -1) - task.family.outputs(folds.rows.y)) * np.sqrt(folds.rows.w)[
            :, None
        ]
        residuals = residuals[:, scored].reshape(len(each), -1)
        weights, dfs = np.zeros(len(members)), np.array([member.effective_df or np.nan for member in members])
        useful = ~_needlessly_rough(residuals, dfs + _PLAIN_DF * len(task.features))
        weights[useful] = _weights(residuals[useful])
    else:
        weights = np.divide(given, sum(given))
    order = [int(at) for at in np.argsort(-weights, kind="stable") if weights[at]]
    kept, shares, (low, high) = [members[at] for at in order], weights[order], task.support
    leader, exact = kept[0], all(member.solver.exact for member in kept)
    settings = Settings(
        kind="average",
        members=[replace(member.settings, weight=share) for member, share in zip(kept, shares.tolist(), strict=True)],
    )
    outcome = Outcome(
        predictor=Mean(tuple(member.predictor for member in kept), shares, low, high),
        settings=settings,
        solver=Solver(leader.solver.method, exact, leader.solver.rank),
        effective_df=float(shares @ [member.effective_df or np.nan for member in kept]),
        tuned_df=float(shares @ [member.tuned_df for member in kept]) + (given is None) * (len(kept) - 1) / 2,
        estimate=next((member.estimate for member in kept if member.estimate), None),
        notices=list(dict.fromkeys(notice for member in kept for notice in member.notices)),
    )
    if not folds:
        return outcome

    def tallied(predicted: Array, settings: Settings) -> Candidates:
        tally = Tally(folds, 1, task.family)
        for repeat, held in enumerate(map(np.flatnonzero, scored)):
            tally.add(held, task.family.link(predicted[repeat, held, None].clip(low, high)).clip(-1e300, 1e300), repeat)
        return tally.candidates([settings])

    candidates = tallied(np.tensordot(shares, each[order], 1), settings)
    rivals = [
        candidates,
        *(tallied(predicted, member.settings) for predicted, member in zip(each, members, strict=True)),
    ]
    return replace(outcome, candidates=candidates, folds=folds, rivals=sorted(rivals, key=lambda rival: rival.error))
