"""Encoded rows to predict: the time and the memory that they will take, and their answers, a chunk at a time."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kernelwright.core.arrays import Array
from kernelwright.core.errors import BudgetError
from kernelwright.core.model import Model, Prediction
from kernelwright.core.runtime import checkpoint, current, using
from kernelwright.core.spec import Interval
from kernelwright.service.chunks import joined, values_in
from kernelwright.service.pool import Pool
from kernelwright.service.settings import variable

_INTERVAL_PASSES, _SLOPE_PASSES = 4.0, 1.5
"""What each usually adds to `Model.seconds`."""
_MOST_PASSES = 100
"""An interval from a kernel ridge model of full rank has cost 30."""
_PILOT_ROWS, _LEAST_STRIDE = 128, 32
"""Enough rows to time, and too small a share of the batch to delay it much."""
_FEW_VALUES = 10_000
"""The answers for these cannot matter to the memory."""
_WORKING_BYTES = 256
"""What the core may use meanwhile for each value of a row, and for its answer."""
_IN_THE_BACKGROUND = ", or store them as a dataset and predict in the background with POST /v1/predictions"


def _intervals(model: Model, slopes: bool) -> int:
    """A slope's bounds take those of two more rows."""
    return 1 + 2 * slopes * sum(not feature.levels for feature in model.features)


def rough_seconds(model: Model, rows: int, bounded: bool, slopes: bool) -> float:
    passes = _INTERVAL_PASSES * _intervals(model, slopes) if bounded else 0
    return model.seconds(rows) * (1 + passes + _SLOPE_PASSES * slopes)


def chunk_height(memory: int, inputs: int, quantiles: int) -> int:
    return max(_PILOT_ROWS, memory // (_WORKING_BYTES * (inputs + 1 + quantiles // 4)))


def check_time(pool: Pool, rows: int, seconds: float, also: str = _IN_THE_BACKGROUND) -> None:
    """`seconds` are one thread's."""
    if (seconds := seconds / pool.cores) > (limit := current().time_limit):
        raise BudgetError(
            f"Predicting {rows:,} rows would take about {seconds:,.3g} s, and the limit is {limit:g} s "
            f"({variable('predict_time_limit')}). Send them in smaller batches{also}."
        )


@dataclass(frozen=True)
class Batch:
    """Its methods run in the pool."""

    pool: Pool
    model: Model
    x: Array
    interval: Interval | None
    slopes: bool
    quantiles: Sequence[float] = ()

    @property
    def bounded(self) -> bool:
        return self.interval is not None or bool(self.quantiles)

    def _predicted(self, rows: slice) -> Prediction:
        return self.model.predict_matrix(self.x[rows], self.interval, self.slopes, self.quantiles)

    def _pilot_seconds(self) -> float:
        """For the whole batch, from a few of its rows. Processor time, which other load hardly changes."""
        pilot = replace(self, x=self.x[:: max(_LEAST_STRIDE, len(self.x) // _PILOT_ROWS)])
        with using(replace(current(), threads=1)):
            started = time.thread_time()
            pilot._predicted(slice(None))
            return (time.thread_time() - started) * len(self.x) / len(pilot.x)

    def admit(self) -> None:
        """Refuse what would pass the time limit or the memory."""
        rows, allowed = len(self.x), self.pool.cores * current().time_limit
        check_time(self.pool, rows, plain := self.model.seconds(rows))
        if self.x.size > _FEW_VALUES:
            answers = 8 * rows * (values_in(self._predicted(slice(1))) + 1)  # One more for the flags.
            self.pool.rows.hold(self.x.nbytes + answers)
        # What intervals and slopes add differs tenfold between models, so it is measured.
        most = plain * _MOST_PASSES * _intervals(self.model, self.bounded and self.slopes)
        if (self.bounded or self.slopes) and most > allowed and self._pilot_seconds() > allowed:
            # That pilot may have paid for what the model builds once. A call's fixed costs cancel in the ratio.
            asked, bare = (
                self._pilot_seconds(),
                replace(self, interval=None, slopes=False, quantiles=())._pilot_seconds(),
            )
            check_time(self.pool, rows, min(asked, plain * asked / max(bare, 1e-9)))

    def _chunks(self, height: int) -> Iterator[tuple[int, Prediction]]:
        for start in range(0, len(self.x), height):
            checkpoint()
            yield start, self._predicted(slice(start, start + height))

    def predict(self) -> Prediction:
        """The settings fix the chunks, since an answer's last digits can depend on the rows computed with it."""
        height = chunk_height(self.pool.memory // 32, self.x.shape[1], len(self.quantiles))
        return joined(self._chunks(height), len(self.x)) if len(self.x) > height else self._predicted(slice(None))
