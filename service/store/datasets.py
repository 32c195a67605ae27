"""Tables that are uploaded once and used many times."""

import time
from dataclasses import asdict, dataclass

from sqlalchemy import RowMapping, delete, insert, select

from kernelwright.core.errors import quoted
from kernelwright.core.table import Table
from kernelwright.service.errors import Conflict, NotFound
from kernelwright.service.store.blobs import Blob, Blobs, new_id
from kernelwright.service.store.database import Database
from kernelwright.service.store.fits import UNFINISHED
from kernelwright.service.store.schema import datasets, fits
from kernelwright.service.store.table_files import get_table, put_table


@dataclass(frozen=True)
class Dataset:
    id: str
    created_at: float
    blob: Blob
    summary: str
    """A `TableSummary`, as JSON."""


def _dataset(row: RowMapping) -> Dataset:
    return Dataset(row["id"], row["created_at"], Blob(row["key"], row["digest"], row["size"]), row["summary"])


@dataclass(frozen=True)
class Datasets:
    database: Database
    blobs: Blobs

    def add(self, table: Table, summary: str) -> Dataset:
        blob = put_table(self.blobs, "datasets", table)
        dataset = Dataset(new_id(), time.time(), blob, summary)
        row = {"id": dataset.id, "created_at": dataset.created_at, "summary": summary}
        with self.database.write() as connection:
            connection.execute(insert(datasets), row | asdict(blob))
        return dataset

    def get(self, dataset_id: str) -> Dataset:
        with self.database.read() as connection:
            row = connection.execute(select(datasets).where(datasets.c.id == dataset_id)).mappings().first()
        if row is None:
            raise NotFound(f"There is no dataset {quoted(dataset_id)}. GET /v1/datasets lists them.")
        return _dataset(row)

    def table(self, dataset: Dataset) -> Table:
        return get_table(self.blobs, dataset.blob, f"dataset {dataset.id}")

    def recent(self, before: str | None, limit: int) -> list[Dataset]:
        query = select(datasets).order_by(datasets.c.id.desc()).limit(limit)
        if before is not None:
            query = query.where(datasets.c.id < before)
        with self.database.read() as connection:
            return [_dataset(row) for row in connection.execute(query).mappings()]

    def delete(self, dataset_id: str) -> None:
        key = self.get(dataset_id).blob.key
        with self.database.write() as connection:
            if user := connection.scalar(select(fits.c.id).where(UNFINISHED, fits.c.job.contains(key)).limit(1)):
                raise Conflict(f"Fit {user} still needs this dataset. Wait for it, or cancel it.")
            connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
        self.blobs.discard(key)
