"""Fits as their clients see them: submitted, followed, cancelled and at last forgotten."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, delete, exists, func, insert, select, update

from kernelwright.core.data.table import Table, row_count
from kernelwright.core.errors import quoted
from kernelwright.core.spec import FitSpec
from kernelwright.service.errors import Busy, Conflict, Failure, NotFound
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store import orphans, retries
from kernelwright.service.store.blobs import Blob, Blobs, new_id
from kernelwright.service.store.database import Database
from kernelwright.service.store.job import JOB, Job, JobKind, Notes, PredictionJob, Role
from kernelwright.service.store.retries import Retry
from kernelwright.service.store.schema import QUEUED, UNFINISHED, datasets, fits, results, versions
from kernelwright.service.store.table_files import Inline, Joined, inline_table, put_table

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_MOST_INLINE_CELLS = 20_000
"""Up to here a table costs less in the fit's own row than in a file, which takes two more syncs."""
_BATCH = 500


@dataclass(frozen=True)
class FitRecord:
    id: str
    model: str | None
    state: State
    progress: float
    created_at: float
    started_at: float | None
    finished_at: float | None
    attempts: int
    version: int | None
    report: str | None
    """A `FitReport`, or what a prediction made, as JSON."""
    error: Failure | None


# Statements on the path of every fit are built once: building one costs more than running it.
_RECORDS = select(*(column for column in fits.c if column.name != "job"), results.c.report).outerjoin(
    results, results.c.fit_id == fits.c.id
)
_RECORD = _RECORDS.where(fits.c.id == bindparam("fit_id"), fits.c.kind == bindparam("kind"))
_QUEUE_LENGTH = select(func.count()).where(QUEUED)
_INSERT = insert(fits).values(state="queued", progress=0.0, attempts=0)
_DATASET = select(datasets.c.id).where(datasets.c.key == bindparam("file"))


def _record(row: RowMapping) -> FitRecord:
    error = Failure(row["error_code"], row["error_detail"]) if row["error_code"] else None
    return FitRecord(error=error, **{name: row[name] for name in FitRecord.__annotations__ if name != "error"})


def dataset_id_of(connection: Connection, blob: Blob) -> str:
    found: str | None = connection.scalar(_DATASET, {"file": blob.key})
    if found is None:
        raise NotFound("A dataset of this request has just been deleted.")
    return found


def ended(state: State, failure: Failure | None = None) -> dict[str, object]:
    """The columns of a fit that ends now."""
    error = {"error_code": failure.code, "error_detail": failure.detail} if failure else {}
    return {"state": state, "finished_at": time.time(), "lease_until": None, "job": None, **error}


def end(connection: Connection, which: ColumnElement[bool], columns: dict[str, object]) -> list[str]:
    """End these fits, whoever holds them, and give the keys of the files that they no longer need."""
    jobs = connection.scalars(select(fits.c.job).where(UNFINISHED, which)).all()
    keys = [key for job in jobs for key in JOB.validate_json(job).own_files]
    connection.execute(update(fits).where(UNFINISHED, which).values(columns))
    orphans.mark_for_deletion(connection, keys)
    return keys


@dataclass(frozen=True)
class Jobs:
    """The queue's jobs of one kind."""

    kind: ClassVar[JobKind]
    database: Database
    blobs: Blobs
    orphans: orphans.Orphans
    settings: Settings

    def find(self, retry: Retry) -> str | None:
        """The id of the job that this request made when it was first sent."""
        with self.database.read() as connection:
            return retries.first_made(connection, fits, retry)

    def _insert(
        self,
        connection: Connection,
        job: Job | PredictionJob,
        retry: Retry | None,
        model: str | None,
        version: int | None = None,
    ) -> str:
        if connection.execute(_QUEUE_LENGTH).scalar_one() >= (most := self.settings.max_queue):
            raise Busy(f"The queue is full: it holds {most:,} fits ({variable('max_queue')}). Try again shortly.")
        row = {
            "id": (job_id := new_id()),
            "kind": job.kind,
            "model": model,
            "version": version,
            "created_at": time.time(),
        }
        connection.execute(_INSERT, row | {"job": JOB.dump_json(job).decode()} | retries.columns(retry))
        return job_id

    def get(self, job_id: str) -> FitRecord:
        with self.database.read() as connection:
            row = connection.execute(_RECORD, {"fit_id": job_id, "kind": self.kind}).mappings().first()
        if row is None:
            raise NotFound(f"There is no {self.kind} {quoted(job_id)}. GET /v1/{self.kind}s lists them.")
        return _record(row)

    def recent(self, before: str | None, limit: int, state: State | None, model: str | None) -> list[FitRecord]:
        query = _RECORDS.where(fits.c.kind == self.kind).order_by(fits.c.id.desc()).limit(limit)
        if before is not None:
            query = query.where(fits.c.id < before)
        if state is not None:
            query = query.where(fits.c.state == state)
        if model is not None:
            query = query.where(fits.c.model == model)
        with self.database.read() as connection:
            return [_record(row) for row in connection.execute(query).mappings()]

    def cancel(self, job_id: str) -> FitRecord:
        """Its owner, wherever that is, finds out when it next renews the lease."""
        with self.database.write() as connection:
            unneeded = end(connection, (fits.c.id == job_id) & (fits.c.kind == self.kind), ended("cancelled"))
        self.orphans.remove(unneeded)
        record = self.get(job_id)
        if record.state != "cancelled":
            raise Conflict(
                f"{self.kind.title()} {job_id} has already {record.state}. "
                f"Only a queued or running {self.kind} can be cancelled."
            )
        return record


class Fits(Jobs):
    kind = "fit"

    def submit(
        self,
        model: str | None,
        spec: FitSpec,
        tables: Mapping[Role, Table | Blob | Joined],
        retry: Retry | None = None,
        notes: Notes | None = None,
    ) -> str:
        """Queue a fit durably, and give its id. A `Blob` among the tables is a dataset's."""
        self.blobs.storage.check()
        sources: dict[Role, Blob | Inline | Joined] = {}
        large: dict[Role, Table] = {}
        for role, table in tables.items():
            if isinstance(table, Blob | Joined):
                sources[role] = table
            elif len(table) * row_count(table) <= _MOST_INLINE_CELLS:
                sources[role] = inline_table(table)
            else:
                large[role] = table
        with self.orphans.writing("inputs", len(large)) as keys:
            sources |= {role: put_table(self.blobs, key, large[role]) for role, key in zip(large, keys, strict=True)}
            with self.database.write() as connection:
                first = retries.first_made(connection, fits, retry)
                return first or self._enqueue(connection, model, Job(spec, sources, notes or Notes()), retry)

    def _enqueue(self, connection: Connection, model: str | None, job: Job, retry: Retry | None) -> str:
        for key in job.own_files:
            orphans.adopt(connection, key)
        ids: dict[Role, str | list[str]] = {}
        for role, at in job.tables.items():
            if isinstance(at, Joined):
                ids[role] = [dataset_id_of(connection, part) for part in at.parts]
            elif isinstance(at, Blob) and at.key not in job.own_files:
                ids[role] = dataset_id_of(connection, at)
        return self._insert(connection, replace(job, datasets=ids), retry, model)

    def counts(self) -> dict[str, int]:
        """How many jobs of either kind are queued, and how many running."""
        query = select(fits.c.state, func.count()).where(UNFINISHED).group_by(fits.c.state)
        with self.database.read() as connection:
            return {"queued": 0, "running": 0} | dict(connection.execute(query).all())

    def forget_old(self) -> bool:
        """Delete a batch of the records past their retention, and say whether there may be more. Versions stay."""
        old = select(fits.c.id).where(fits.c.finished_at < time.time() - self.settings.fit_retention).limit(_BATCH)
        unpublished = ~exists().where(versions.c.fit_id == results.c.fit_id)
        with self.database.write(durable=False) as connection:
            ids = connection.scalars(old).all()
            connection.execute(delete(fits).where(fits.c.id.in_(ids)))
            connection.execute(delete(results).where(results.c.fit_id.in_(ids), unpublished))
        return len(ids) == _BATCH
