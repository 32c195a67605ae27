"""From what a request holds to a core table."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Raw

from kernelwright.core.data.table import Table, row_count
from kernelwright.core.model import Model
from kernelwright.core.report import Notice
from kernelwright.service.api.stored import Stored, find_stored, names_datasets
from kernelwright.service.api.table_replies import Lines
from kernelwright.service.parts import Service
from kernelwright.service.settings import Settings
from kernelwright.service.tables.files import read_file
from kernelwright.service.tables.json_tables import JsonTable, matrix_texts, table_texts
from kernelwright.service.tables.reading.options import Reading, ReadOptions, Wanted, named

if TYPE_CHECKING:
    import polars as pl


def find_table(service: Service, text: Raw, role: str, labels: frozenset[str] = frozenset()) -> JsonTable | Stored:
    if names_datasets(text):
        return find_stored(service, text, role)
    return JsonTable(table_texts(text, role, service.settings), role, service.settings, labels)


def stored_table(service: Service, stored: Stored) -> Table:
    service.pool.rows.hold(2 * stored.size)  # Its files, and the arrays that are read from them.
    return stored.read(service.store.datasets)


def training_table(settings: Settings, matrix: Raw, target: Raw) -> JsonTable:
    return JsonTable({**matrix_texts(matrix, None, settings), "y": target}, "X and y", settings)


def model_table(
    service: Service,
    model: Model,
    data: Raw | None,
    matrix: Raw | None,
    target: Raw | None,
    also: Callable[[list[str]], Iterable[str]],
) -> Table:
    """Rows for a fitted model, from `data` or else from `X` and perhaps `y`.

    `also` picks, from the names of the columns, those that are used beside the inputs.
    """
    labels = frozenset(feature.name for feature in model.features if feature.type == "category")
    if data is not None:
        found = find_table(service, data, "data", labels)
        if not isinstance(found, Stored):
            return found
        found.check([*(feature.name for feature in model.inputs), *also(found.names)])
        return stored_table(service, found)
    assert matrix is not None
    texts = matrix_texts(matrix, [feature.name for feature in model.inputs], service.settings)
    if target is None:
        return JsonTable(texts, "X", service.settings, labels)
    targets = (
        matrix_texts(target, [*model.targets], service.settings, "y") if model.others else {model.target.name: target}
    )
    return JsonTable({**texts, **targets}, "X and y", service.settings, labels)


def rows_of(table: Table) -> int:
    return table.rows if isinstance(table, JsonTable) else row_count(table)


def kept_columns(settings: Settings, table: Table, data: Raw | None, keep: str) -> "dict[str, pl.Series]":
    """Of a JSON request. They are read again from its text, where there is one: a float would round a long id."""
    if not keep:
        return {}
    from kernelwright.service.tables.frames import as_written  # polars is slow to import.

    texts = {} if data is None or names_datasets(data) else table_texts(data, "data", settings)
    columns = {name: texts[name] if name in texts else table[name] for name in named(keep, table, "keep")}
    return {name: as_written(column) for name, column in columns.items()}


def _features(model: Model) -> dict[str, Wanted]:
    return {feature.name: Wanted(feature.type, feature.levels) for feature in model.inputs}


def rows_to_predict(
    settings: Settings, model: Model, content: bytes, options: ReadOptions, keep: str
) -> tuple[Table, list[Notice], Lines]:
    """Each row of a file's table from the first to the last, read by the model's types."""
    read = read_file(content, Reading(options, settings, _features(model), True, keep))
    not_data = np.array(read.not_data) if read.not_data else None
    return read.table, read.notices, Lines(read.kept, read.table.first, not_data)


def rows_to_score(settings: Settings, model: Model, content: bytes, options: ReadOptions) -> tuple[Table, list[Notice]]:
    target = Wanted("category", model.target.classes) if model.target.classes else Wanted("number")
    read = read_file(
        content,
        Reading(options, settings, _features(model) | dict.fromkeys(model.targets or [model.target.name], target)),
    )
    return read.table, read.notices
