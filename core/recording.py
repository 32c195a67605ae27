"""From a finished fit to the records that its model keeps."""

from collections.abc import Callable

import numpy as np

from kernelwright.core.arrays import Array
from kernelwright.core.data.rows import sample
from kernelwright.core.estimator import Predictor
from kernelwright.core.preparation import Prepared
from kernelwright.core.records import Evidence, HeldOutRows
from kernelwright.core.selection.held_out import Scored

_HELD_OUT_ROWS = 100_000
"""They add 2.4 MB to a model."""
_EVIDENCE_VALUES, _EVIDENCE_ROWS = 200_000, (2_000, 20_000)
"""About as much again."""


def _by_row(prepared: Prepared, scored: Scored) -> Array:
    """For each row that counts, the mean over the repeats; NaN if it was never held out."""
    count, values = len(prepared.rows), scored.predicted
    if values.ndim > 1:
        values = values[np.arange(len(values)), scored.rows.y.astype(np.intp)]
    times = np.bincount(scored.places, minlength=count)[:count]
    return np.bincount(scored.places, values, count)[:count] / np.where(times, times, np.nan)


def held_out_rows(
    prepared: Prepared, predictor: Predictor, scored: Scored, row_number: Callable[[int], int] | None
) -> HeldOutRows:
    """In the target's units. A wild or weightless row was in no fit, so the model's own answer is held out."""
    training, some = prepared.training, sample(len(prepared.training.rows), _HELD_OUT_ROWS)
    predicted, unused = np.full(len(training.rows), np.nan), np.ones(len(training.rows), dtype=np.bool_)
    predicted[prepared.kept], unused[prepared.kept] = _by_row(prepared, scored), False
    if len(left_out := some[unused[some]]):
        own = predictor.predict(training.rows.x[left_out])
        codes = training.rows.y[left_out].astype(np.intp) if own.ndim > 1 else None
        predicted[left_out] = own if codes is None else own[codes, np.arange(len(codes))]
    exposures, numbers = 1 if training.exposures is None else training.exposures[some], training.positions[some]
    if row_number:
        numbers = np.array([*map(row_number, numbers.tolist())])
    return HeldOutRows(numbers, training.rows.y[some] * exposures, predicted[some] * exposures, len(training.rows))


def evidence(prepared: Prepared, scored: Scored | None) -> Evidence:
    rows = prepared.rows
    some = sample(len(rows), int(np.clip(_EVIDENCE_VALUES // len(rows.levels), *_EVIDENCE_ROWS)))
    held_out = _by_row(prepared, scored)[some] if scored and scored.predicted.ndim == 1 else None
    usable = held_out is not None and np.isfinite(held_out).all()
    return Evidence(rows if len(some) == len(rows) else rows.take(some), held_out if usable else None, len(rows))
