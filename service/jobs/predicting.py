"""A prediction in the background. It holds one chunk of the input at a time, and all of the answers."""

from collections.abc import Iterator

from kernelwright.core.arrays import Array
from kernelwright.core.data.joining import join_tables
from kernelwright.core.data.table import Table
from kernelwright.core.errors import InputError
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.model import Model, Prediction
from kernelwright.core.runtime import checkpoint, current, step
from kernelwright.core.streaming.survey import read_chunk
from kernelwright.service.answer_columns import answer_columns, kept_name
from kernelwright.service.batch import chunk_height, rough_seconds
from kernelwright.service.chunks import joined
from kernelwright.service.row_numbers import naming_rows
from kernelwright.service.settings import Settings
from kernelwright.service.store.blobs import Blobs
from kernelwright.service.store.job import PredictionJob
from kernelwright.service.store.table_source import TableSource

_MOST_ROWS = 2**16
"""In a chunk, so that progress moves."""


def answer_parts(job: PredictionJob, model: Model, blobs: Blobs, settings: Settings) -> tuple[Table, dict[str, int]]:
    """The kept columns and the answers, in the input's order, and the number of rows under each flag."""
    kept, inputs = list[Table](), [each.name for each in model.inputs]
    height = min(_MOST_ROWS, chunk_height(current().memory // 4, len(model.inputs), len(job.quantiles)))
    seconds = rough_seconds(model, height, bool(job.interval or job.quantiles), job.slopes)

    def encoded() -> Iterator[Array]:
        for number, part in enumerate(job.parts, 1):
            source = TableSource.open(blobs, [part], "the data").only([*inputs, *job.keep])
            for run in runs(source.rows, height):
                picked = read_chunk(source, run)
                kept.append({name: picked.table[name] for name in job.keep})
                try:
                    with naming_rows(source.numbers), picked.naming_rows():
                        x = model.encode(picked.table)
                except InputError as error:
                    raise InputError(f"Part {number}: {error}") if len(job.parts) > 1 else error from None
                yield x

    def chunks() -> Iterator[tuple[int, Prediction]]:
        done = 0
        for x in encoded():
            with step(done / job.rows, (done + len(x)) / job.rows, seconds):
                checkpoint()
                found = model.predict_matrix(x, job.interval, job.slopes, job.quantiles)
            if not done:  # The answers are a dataset like any other.
                settings.check_table(job.rows, len(job.keep) + len(answer_columns(found)))
            yield done, found
            done += len(x)

    whole = joined(chunks(), job.rows)
    own = answer_columns(whole)
    table = {kept_name(name, job.keep, own): column for name, column in join_tables(kept).items()} | own
    return table, {flag: len(rows) for flag, rows in whole.flags.items()}
