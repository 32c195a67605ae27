"""Tables that are uploaded once and used many times."""

import time
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, insert, select, update

from kernelwright.core.data.table import Table
from kernelwright.core.errors import quoted
from kernelwright.service.errors import Damaged, NotFound
from kernelwright.service.store import orphans, retries
from kernelwright.service.store.blobs import Blob, Blobs, new_id
from kernelwright.service.store.database import Database
from kernelwright.service.store.needs import needed_by, require_unneeded
from kernelwright.service.store.retries import Retry
from kernelwright.service.store.schema import datasets
from kernelwright.service.store.table_files import get_table, put_table


@dataclass(frozen=True)
class Dataset:
    id: str
    created_at: float
    blob: Blob
    summary: str
    """A `TableSummary`, as JSON."""
    expires_at: float | None


_BATCH = 200


def _expired() -> ColumnElement[bool]:
    """Such a dataset is gone for clients at once. Its row and its file stay until `delete_expired` comes to them."""
    return datasets.c.expires_at.is_not(None) & (datasets.c.expires_at <= time.time())


def publish(connection: Connection, blob: Blob, summary: str, retry: Retry | None, expires_in: float | None) -> Dataset:
    """Make a reserved file a dataset, within the caller's transaction."""
    dataset = Dataset(new_id(), now := time.time(), blob, summary, expires_in and now + expires_in)
    row = {"id": dataset.id, "created_at": now, "summary": summary, "expires_at": dataset.expires_at}
    connection.execute(insert(datasets), row | asdict(blob) | retries.columns(retry))
    orphans.adopt(connection, blob.key)
    return dataset


def _dataset(row: RowMapping) -> Dataset:
    blob = Blob(row["key"], row["digest"], row["size"])
    return Dataset(row["id"], row["created_at"], blob, row["summary"], row["expires_at"])


def _no_such(dataset_id: str) -> NotFound:
    return NotFound(f"There is no dataset {quoted(dataset_id)}. GET /v1/datasets lists them.")


@dataclass(frozen=True)
class Datasets:
    database: Database
    blobs: Blobs
    orphans: orphans.Orphans

    def find(self, retry: Retry) -> Dataset | None:
        """What this request made when it was first sent."""
        with self.database.read() as connection:
            first = retries.first_made(connection, datasets, retry, ~_expired())
        return self.get(first) if first else None

    def add(self, table: Table, summary: str, retry: Retry | None = None, expires_in: float | None = None) -> Dataset:
        with self.orphans.writing("datasets", 1) as [key]:
            blob = put_table(self.blobs, key, table)
            with self.database.write() as connection:
                if retry:
                    lapsed = _expired() & (datasets.c.retry_key == retry.key)
                    connection.execute(update(datasets).where(lapsed).values(retry_key=None))
                if not (first := retries.first_made(connection, datasets, retry)):
                    return publish(connection, blob, summary, retry, expires_in)
        return self.get(first)

    def get(self, dataset_id: str) -> Dataset:
        with self.database.read() as connection:
            row = (
                connection.execute(select(datasets).where(datasets.c.id == dataset_id, ~_expired())).mappings().first()
            )
        if row is None:
            raise _no_such(dataset_id)
        return _dataset(row)

    def table(self, dataset: Dataset) -> Table:
        try:
            return get_table(self.blobs, dataset.blob, f"dataset {dataset.id}")
        except Damaged:
            self.get(dataset.id)  # Its file is also gone if it was deleted just now.
            raise

    def recent(self, before: str | None, limit: int) -> list[Dataset]:
        query = select(datasets).where(~_expired()).order_by(datasets.c.id.desc()).limit(limit)
        if before is not None:
            query = query.where(datasets.c.id < before)
        with self.database.read() as connection:
            return [_dataset(row) for row in connection.execute(query).mappings()]

    def delete(self, dataset_id: str) -> None:
        with self.database.write() as connection:
            key = connection.scalar(select(datasets.c.key).where(datasets.c.id == dataset_id, ~_expired()))
            if key is None:
                raise _no_such(dataset_id)
            require_unneeded(connection, key, "dataset")
            connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
            orphans.mark_for_deletion(connection, [key])
        self.orphans.remove([key])

    def delete_expired(self) -> bool:
        """Delete a batch of those that no unfinished fit needs, and say whether there may be more."""
        unneeded = select(datasets.c.key).where(_expired(), ~needed_by(datasets.c.key).exists()).limit(_BATCH)
        with self.database.write(durable=False) as connection:
            keys = connection.scalars(unneeded).all()
            connection.execute(delete(datasets).where(datasets.c.key.in_(keys)))
            orphans.mark_for_deletion(connection, keys)
        return len(keys) == _BATCH
