"""A prediction in the background. It holds one part of the input at a time, and all of the answers."""

from collections.abc import Callable, Iterator

from kernelwright.core.data.table import Table
from kernelwright.core.errors import InputError
from kernelwright.core.model import Model, Prediction
from kernelwright.core.runtime import checkpoint, current, step
from kernelwright.service.answer_columns import answer_columns, kept_name
from kernelwright.service.batch import chunk_height, rough_seconds
from kernelwright.service.chunks import joined
from kernelwright.service.row_numbers import naming_rows
from kernelwright.service.settings import Settings
from kernelwright.service.store.blobs import Blob
from kernelwright.service.store.job import PredictionJob
from kernelwright.service.store.joining import join_tables

_MOST_ROWS = 2**16
"""In a chunk, so that progress moves."""


def answer_parts(
    job: PredictionJob, model: Model, read: Callable[[Blob], Table], settings: Settings
) -> tuple[Table, dict[str, int]]:
    """The kept columns and the answers, in the input's order, and the number of rows under each flag."""
    kept: list[Table] = []
    height = min(_MOST_ROWS, chunk_height(current().memory // 4, len(model.inputs), len(job.quantiles)))
    seconds = rough_seconds(model, height, bool(job.interval or job.quantiles), job.slopes)

    def chunks() -> Iterator[tuple[int, Prediction]]:
        done = 0
        for number, part in enumerate(job.parts, 1):
            table = read(part)
            kept.append({name: table[name] for name in job.keep})
            try:
                with naming_rows(table):
                    x = model.encode(table)
            except InputError as error:
                raise InputError(f"Part {number}: {error}") if len(job.parts) > 1 else error from None
            del table
            for start in range(0, len(x), height):
                rows = x[start : start + height]
                with step(done / job.rows, (done + len(rows)) / job.rows, seconds):
                    checkpoint()
                    found = model.predict_matrix(rows, job.interval, job.slopes, job.quantiles)
                if not done:  # The answers are a dataset like any other.
                    settings.check_table(job.rows, len(job.keep) + len(answer_columns(found)))
                yield done, found
                done += len(rows)

    whole = joined(chunks(), job.rows)
    own = answer_columns(whole)
    table = {kept_name(name, job.keep, own): column for name, column in join_tables(kept).items()} | own
    return table, {flag: len(rows) for flag, rows in whole.flags.items()}
