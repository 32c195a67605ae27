"""How a request to a model gets its turn: on the event loop, or in the lane of the pool that its size calls for."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from fastapi import Request, Response

from kernelwright.core.arrays import Array
from kernelwright.core.data.table import Table
from kernelwright.core.model import Model, Prediction
from kernelwright.core.report import Notice
from kernelwright.core.spec import Interval
from kernelwright.service.api.requests import departure, service_of
from kernelwright.service.api.table_replies import Lines
from kernelwright.service.api.tables import rows_of
from kernelwright.service.batch import Batch, rough_seconds
from kernelwright.service.metrics import rows_predicted
from kernelwright.service.pool import Lane
from kernelwright.service.row_numbers import naming_rows
from kernelwright.service.serving import Loaded

INLINE_BYTES, _INLINE_SECONDS = 16_384, 0.001
"""A request within both is answered on the event loop: a thread would cost more than it does."""


class Question(NamedTuple):
    table: Table | Array
    """Columns by name, or a matrix of numbers in the order of the model's features."""
    interval: Interval | None = None
    slopes: bool = False
    notices: list[Notice] | None = None
    lines: Lines = Lines()
    quantiles: Sequence[float] = ()

    @property
    def bounded(self) -> bool:
        return self.interval is not None or bool(self.quantiles)

    @property
    def rows(self) -> int:
        return len(self.table) if isinstance(self.table, np.ndarray) else rows_of(self.table)

    def encoded(self, model: Model) -> Array:
        if isinstance(self.table, np.ndarray):
            return self.table
        with naming_rows(self.table):
            return model.encode(self.table)


Writer = Callable[[Prediction], Response]


class Step(NamedTuple):
    """Work for the pool. Reading a request is one step, and shows how large the next is."""

    lane: Lane
    work: "Callable[[], Response | Step]"


async def loaded_for(request: Request, ref: str) -> Loaded:
    """The request is counted under its model from here on."""
    service = service_of(request)
    loaded = await service.serving.get(ref)
    request.scope["model"] = service.by_model.label(loaded.version.name)
    return loaded


def _within_lane(step: Step) -> Response | Step:
    outcome = step.work()
    while isinstance(outcome, Step) and outcome.lane <= step.lane:
        outcome = outcome.work()
    return outcome


async def attended(request: Request, models: Iterable[Loaded], step: Response | Step) -> Response:
    """Take the steps, for as long as the client waits."""
    service, started = service_of(request), time.monotonic()
    try:
        with departure(request) as leaving:
            while isinstance(step, Step):
                step = await service.pool.run(_within_lane, step, lane=step.lane, until=leaving, since=started)
    finally:
        service.serving.worked_on(*models)
    return step


def _counted(request: Request, lines: Lines, found: Prediction) -> Prediction:
    found = lines.blanked(found)
    rows_predicted(request.scope["model"], len(found.predictions), found.flags)
    return found


def at_once(request: Request, model: Model, question: Question) -> Prediction | None:
    """None if it is more than the event loop should do."""
    if question.bounded or rough_seconds(model, question.rows, False, question.slopes) > _INLINE_SECONDS:
        return None
    return _counted(request, question.lines, model.predict_matrix(question.encoded(model), None, question.slopes))


def _lane(loaded: Loaded, question: Question) -> Lane:
    """However long a model's first interval takes, it does not wait behind large work."""
    first = question.bounded and not loaded.gave_interval
    preparing = Lane.for_seconds(loaded.model.interval_seconds() if first else 0)
    seconds = rough_seconds(loaded.model, question.rows, question.bounded, question.slopes)
    return max(Lane.for_seconds(seconds), min(preparing, Lane.MEDIUM))


def prediction(request: Request, loaded: Loaded, question: Question, write: Writer) -> Step:
    """Encode the rows, and admit them or refuse. The step that this gives no longer holds their table. Blocks."""
    pool, model, lines = service_of(request).pool, loaded.model, question.lines
    if not isinstance(question.table, np.ndarray):
        pool.rows.hold(8 * question.rows * (len(question.table) + len(model.features) + 1))
    batch = Batch(pool, model, question.encoded(model), question.interval, question.slopes, question.quantiles)
    batch.admit()

    def work() -> Response:
        found = batch.predict()
        loaded.gave_interval |= batch.bounded
        return write(_counted(request, lines, found))

    return Step(_lane(loaded, question), work)


def first_lane(loaded: Loaded, question: Question) -> Lane:
    """For a question that has been read on the event loop. A refusal must not wait behind large work."""
    return min(_lane(loaded, question), Lane.MEDIUM)
