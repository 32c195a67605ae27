"""From what a request holds to a core table."""

import msgspec
from msgspec import Raw

from kernelwright.core.data.table import Table, row_count
from kernelwright.core.errors import InputError
from kernelwright.core.model import Model
from kernelwright.service.errors import NotFound
from kernelwright.service.parts import Service
from kernelwright.service.settings import Settings
from kernelwright.service.store.datasets import Dataset
from kernelwright.service.tables.files import FileTable, ReadOptions, read_file
from kernelwright.service.tables.json_tables import JsonTable, matrix_texts, opening, table_texts


def is_dataset_id(text: Raw | None) -> bool:
    return text is not None and opening(text) == '"'


def find_table(service: Service, text: Raw, role: str, labels: frozenset[str] = frozenset()) -> JsonTable | Dataset:
    if not is_dataset_id(text):
        return JsonTable(table_texts(text, role, service.settings), role, service.settings, labels)
    try:
        return service.store.datasets.get(msgspec.json.decode(text, type=str))
    except NotFound as error:
        raise InputError(f"{role} is text, which stands for a dataset's id. {error}") from None


def training_table(settings: Settings, matrix: Raw, target: Raw) -> JsonTable:
    return JsonTable({**matrix_texts(matrix, None, settings), "y": target}, "X and y", settings)


def model_table(service: Service, model: Model, data: Raw | None, matrix: Raw | None, target: Raw | None) -> Table:
    """Rows for a fitted model, from `data` or else from `X` and perhaps `y`."""
    labels = frozenset(feature.name for feature in model.features if feature.type == "category")
    if data is not None:
        found = find_table(service, data, "data", labels)
        return service.store.datasets.table(found) if isinstance(found, Dataset) else found
    assert matrix is not None
    texts = matrix_texts(matrix, [feature.name for feature in model.features], service.settings)
    if target is None:
        return JsonTable(texts, "X", service.settings, labels)
    return JsonTable(texts | {model.target.name: target}, "X and y", service.settings, labels)


def rows_of(table: Table) -> int:
    return table.rows if isinstance(table, JsonTable) else row_count(table)


def file_table(settings: Settings, content: bytes, options: ReadOptions) -> FileTable:
    limits = {"max_rows": settings.max_rows, "max_columns": settings.max_columns, "max_bytes": 4 * settings.max_body}
    read = read_file(content, options, **limits)
    settings.check_table(row_count(read.table), len(read.table))
    return read
