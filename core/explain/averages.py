"""Each number's average slope and each label's average contrast, over the training rows, with their intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from kernelwright.core.arrays import Array
from kernelwright.core.data.features import UNSEEN
from kernelwright.core.data.rows import Rows, sample
from kernelwright.core.errors import quoted
from kernelwright.core.explain.basis import MOST_LABELS, Basis, common_codes
from kernelwright.core.explain.importance import importances
from kernelwright.core.explain.series import Noise, Series
from kernelwright.core.model import Model
from kernelwright.core.records import Evidence
from kernelwright.core.report import Effect, Effects, Notice
from kernelwright.core.runtime import checkpoint, serial_blas
from kernelwright.core.selection.metrics import finite
from kernelwright.core.spec import Interval

_KNOTS = 4, 6, 9, 14, 22
"""The bases to try. Each effect takes the one that gives it the least error."""
_ROWS_A_COLUMN, _MOST_COLUMNS = 4, 600
_SECONDS, _FEWEST_AVERAGED = 10.0, 200
"""Where the model's answers would take longer, the effects are averaged over a sample of the rows."""
_DRAW_SECONDS, _DRAWS = 0.3, (500, 5_000)
"""For the importances. The fewest give them to about 15%."""
_TIME_BLOCKS = 20
"""Neighbours in time may share their noise, and rows of different blocks seldom do."""


@dataclass(frozen=True)
class _Change:
    """An effect: the mean over some rows of the change as a column goes from `start` to `end`, for each unit."""

    column: int
    x: Array
    start: Array | float
    end: Array | float
    unit: float
    tangent: bool = False
    """Whether the step is so small that it stands for the slope."""

    def mean(self, function: Callable[[Array], Array], value: Array | float) -> Array:
        x = self.x.copy()
        x[:, self.column] = value
        return _mean(function(x))


def _mean(values: Array) -> Array:
    """Of each row's finite values."""
    known = np.isfinite(values)
    return np.asarray(np.where(known, values, 0).sum(axis=1) / np.where(known.any(axis=1), known.sum(axis=1), np.nan))


def _averaged(changes: list[_Change], function: Callable[[Array], Array]) -> list[Array]:
    """A category's labels share their reference."""
    starts = {each.column: each for each in changes}
    means = {column: each.mean(function, each.start) for column, each in starts.items()}
    return [(each.mean(function, each.end) - means[each.column]) / each.unit for each in changes]


def _evidence(model: Model) -> Evidence:
    """A model of an earlier release has only the rows that it keeps for pictures."""
    if model.evidence:
        return model.evidence
    rows = Rows(model.encoder.filled(model.training.x), model.training.y, None, model.encoder.levels)
    return Evidence(rows, None, len(rows))


def _passes(model: Model) -> int:
    """Over the averaged rows."""
    return 3 + sum(min(len(each.levels), MOST_LABELS) or 1 for each in model.features if not each.optional)


def _averaged_rows(model: Model, count: int) -> int:
    return min(count, max(int(_SECONDS / (model.predictor.seconds(_passes(model)) or 1e-9)), _FEWEST_AVERAGED))


def _draws(model: Model) -> int:
    return int(np.clip(_DRAW_SECONDS / (model.predictor.seconds(len(model.features)) or 1e-9), *_DRAWS))


def seconds(model: Model) -> float:
    """Roughly how long `effects` takes on one thread."""
    count = len(_evidence(model).rows)
    rows = 2 * count + _passes(model) * _averaged_rows(model, count) + len(model.features) * _draws(model)
    return model.predictor.seconds(rows) + 1e-5 * count * _passes(model)


def _changes(model: Model, x: Array, columns: list[list[int]]) -> Iterator[_Change]:
    """A number's is over the rows that have it. With two values it has no slope of its own, and takes their line's."""
    for at, feature in enumerate(model.features):
        own = x[x[:, columns[at][1]] == 0] if len(columns[at]) > 1 else x
        if at == model.group or not len(own):
            continue
        if feature.levels:
            codes = [code for code in common_codes(x[:, at]).tolist() if 0 <= code < len(feature.levels)]
            yield from (_Change(at, x, codes[0], code, 1.0) for code in codes[1:])
        elif feature.low < feature.high and np.isin(own[:, at], [feature.low, feature.high]).all():
            yield _Change(at, own, feature.low, feature.high, feature.high - feature.low)
        else:
            step = 1e-5 * (feature.high - feature.low or 1)
            yield _Change(at, own, own[:, at] - step, own[:, at] + step, 2 * step, tangent=True)


def _noise(model: Model, rows: Rows, fitted: Array, common: Array) -> Noise:
    """`common` is `fitted` without each group's own offset."""
    if model.group is not None:
        within = float(np.mean(rows.w * (rows.y - fitted) ** 2)) if len(fitted) == 1 else 0
        shared = min(float(np.mean((fitted - common) ** 2)) / within, 1e4 * rows.w.mean()) if within else 0.0
        return Noise(rows.w, np.unique(rows.x[:, model.group], return_inverse=True)[1], shared)
    if model.time is not None:
        moments, places = np.unique(rows.x[:, model.time], return_inverse=True)
        return Noise(rows.w, places * min(_TIME_BLOCKS, len(moments)) // len(moments))
    return Noise(rows.w)


def _regressions(rows: Rows, columns: list[int], changes: list[_Change], noise: Noise) -> Iterator[Series]:
    """From the plainest to the richest that the rows can bear."""
    most = min(len(rows) // _ROWS_A_COLUMN, _MOST_COLUMNS)
    bases = {basis.width: basis for knots in _KNOTS if (basis := Basis(rows, columns, knots, True)).width <= most}
    for basis in [*bases.values()] or [Basis(rows, columns, 2, False)]:
        checkpoint()
        functionals = [basis.change(each.x, each.column, each.start, each.end) / each.unit for each in changes]
        yield Series(basis(rows.x), np.array(functionals), noise)


def effects(model: Model, level: float = Interval.level) -> Effects:
    """In the target's units: of the rate with an exposure, and of a probability for classes."""
    with serial_blas, np.errstate(over="ignore", invalid="ignore"):
        return _effects(model, Interval(level=level).level)


def _effects(model: Model, level: float) -> Effects:
    evidence, count, classes = _evidence(model), len(model.features), model.target.classes or ()
    rows, indicated = evidence.rows, model.encoder.indicated
    columns = [[at, count + indicated.index(at)] if at in indicated else [at] for at in range(count)]
    x = rows.x[sample(len(rows), _averaged_rows(model, len(rows)))]
    targets = 1.0 * (rows.y == np.arange(len(classes))[:, None]) if len(classes) > 2 else rows.y[None]

    def predict(x: Array) -> Array:
        return np.atleast_2d(model.predictor.predict(x))

    def at_rows(x: Array) -> Array:
        return np.where(np.isfinite(predicted := predict(x)), predicted, targets)

    if not (changes := list(_changes(model, x, columns))):
        return Effects(items=[], rows=len(x))
    fitted = common = at_rows(rows.x)
    if model.group is not None:
        common = at_rows(np.where(np.arange(len(rows.levels)) == model.group, UNSEEN, rows.x))
    slopes = model.predictor.slopes(x).reshape(len(targets), *x.shape) if any(each.tangent for each in changes) else x
    stepped = iter(_averaged([each for each in changes if not each.tangent], predict))
    estimates = np.column_stack(
        [
            _mean(slopes[:, ~x[:, columns[each.column][1:]].any(axis=1), each.column])
            if each.tangent
            else next(stepped)
            for each in changes
        ]
    )
    importance = importances(predict, rows, fitted, columns, _draws(model))
    ranked = [
        at for feature in np.argsort(-importance.sum(axis=0)) if feature != model.group for at in columns[feature]
    ]
    tried = [
        [
            series.inferred(*each, evidence.held_out)
            for each in zip(targets, common, np.nan_to_num(estimates), strict=True)
        ]
        for series in _regressions(rows, ranked, changes, _noise(model, rows, fitted, common))
    ]
    items = []
    for output, label in enumerate(classes if len(classes) > 2 else [None]):
        by_basis = np.array([each[output] for each in tried])
        best = by_basis[by_basis[:, 1].argmin(axis=0), :, np.arange(len(changes))]
        for at, change in enumerate(changes):
            item = _item(model, change, estimates[output, at], best[at], level)
            items.append(replace(item, label=label, importance=finite(importance[output, change.column])))
    return Effects(items=items, rows=len(x), notices=_notices(model, evidence) or None)


def _item(model: Model, change: _Change, estimate: float, inferred: Array, level: float) -> Effect:
    """The interval is centred without the model's shrinkage, and always holds its estimate."""
    centre, variance, df = inferred
    feature, error = model.features[change.column], np.sqrt(variance) if np.isfinite(estimate) else np.nan
    reach = error * stdtrit(df, (1 + level) / 2)
    return Effect(
        feature=feature.name,
        level=feature.levels[int(change.end)] if feature.levels else None,
        reference=feature.levels[int(change.start)] if feature.levels else None,
        estimate=finite(estimate),
        standard_error=finite(error),
        lower=finite(np.minimum(centre - reach, estimate)),
        upper=finite(np.maximum(centre + reach, estimate)),
        importance=None,
    )


def _notices(model: Model, evidence: Evidence) -> list[Notice]:
    notices = [
        Notice("rare_labels", f"Only the {MOST_LABELS} commonest labels of {quoted(each.name)} have a contrast.")
        for each in model.features
        if len(each.levels) > MOST_LABELS and not each.optional
    ]
    if (kept := len(evidence.rows)) < evidence.total:
        detail = f"The intervals rest on {kept:,} of the {evidence.total:,} rows, and are wider than all would give."
        notices.append(Notice("rows_sampled", detail))
    return notices
