"""The queue of fits, and their records.

A fit is claimed by an owner, under a lease. Every later write names that claim, so an owner that has lost its fit (to a
cancel, or to another owner after its lease ran out) changes nothing, and a fit is published once.
"""

import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, func, insert, select, update

from kernelwright.core.errors import quoted
from kernelwright.service.errors import Busy, Conflict, Failure, NotFound
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store import models
from kernelwright.service.store.blobs import Blobs, new_id
from kernelwright.service.store.database import Database
from kernelwright.service.store.job import JOB, Job, Product
from kernelwright.service.store.schema import fits, results

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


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
    """A `FitReport`, as JSON."""
    error: Failure | None


@dataclass(frozen=True)
class Claim:
    id: str
    owner: str
    attempt: int
    model: str | None
    job: Job

    @property
    def fence(self) -> dict[str, object]:
        return {"claim_id": self.id, "claim_owner": self.owner, "claim_attempt": self.attempt}


# Statements on the path of every fit are built once: building one costs more than running it.
_QUEUED, _RUNNING = fits.c.state == "queued", fits.c.state == "running"
UNFINISHED = _QUEUED | _RUNNING
_RECORDS = select(*(column for column in fits.c if column.name != "job"), results.c.report).outerjoin(
    results, results.c.fit_id == fits.c.id
)
_RECORD = _RECORDS.where(fits.c.id == bindparam("fit_id"))
_QUEUE_LENGTH = select(func.count()).where(_QUEUED)
_OLDEST = select(fits.c.id).where(_QUEUED).order_by(fits.c.id).limit(1)
_CLAIM = (
    update(fits)
    .where(_QUEUED, fits.c.id == _OLDEST.with_for_update(skip_locked=True).correlate(None).scalar_subquery())
    .values(state="running", attempts=fits.c.attempts + 1)
    .returning(fits.c.id, fits.c.attempts, fits.c.model, fits.c.job)
)
_UPDATE_CLAIMED = update(fits).where(
    _RUNNING,
    fits.c.id == bindparam("claim_id"),
    fits.c.owner == bindparam("claim_owner"),
    fits.c.attempts == bindparam("claim_attempt"),
)
_UPDATE = update(fits).where(fits.c.id == bindparam("fit_id"))
_REQUEUED = {"state": "queued", "progress": 0.0, "owner": None, "lease_until": None}


def _record(row: RowMapping) -> FitRecord:
    error = Failure(row["error_code"], row["error_detail"]) if row["error_code"] else None
    return FitRecord(error=error, **{name: row[name] for name in FitRecord.__annotations__ if name != "error"})


def _ended(state: State, failure: Failure | None = None) -> dict[str, object]:
    error = {"error_code": failure.code, "error_detail": failure.detail} if failure else {}
    return {"state": state, "finished_at": time.time(), "lease_until": None, "job": None, **error}


def _update_claimed(connection: Connection, claim: Claim, values: dict[str, object]) -> bool:
    return bool(connection.execute(_UPDATE_CLAIMED, claim.fence | values).rowcount)


@dataclass(frozen=True)
class Fits:
    database: Database
    blobs: Blobs
    settings: Settings

    def add(self, model: str | None, job: Job) -> str:
        """Queue a job whose files are on disk, and give the fit's id."""
        row = {"id": (fit_id := new_id()), "model": model, "job": JOB.dump_json(job).decode(), "attempts": 0}
        with self.database.write() as connection:
            if connection.execute(_QUEUE_LENGTH).scalar_one() < (most := self.settings.max_queue):
                connection.execute(insert(fits), {**row, **_REQUEUED, "created_at": time.time()})
                return fit_id
        self.blobs.discard(*job.own_files)
        raise Busy(f"The queue is full: it holds {most:,} fits ({variable('max_queue')}). Try again shortly.")

    def get(self, fit_id: str) -> FitRecord:
        with self.database.read() as connection:
            row = connection.execute(_RECORD, {"fit_id": fit_id}).mappings().first()
        if row is None:
            raise NotFound(f"There is no fit {quoted(fit_id)}. GET /v1/fits lists them.")
        return _record(row)

    def recent(self, before: str | None, limit: int, state: State | None, model: str | None) -> list[FitRecord]:
        query = _RECORDS.order_by(fits.c.id.desc()).limit(limit)
        if before is not None:
            query = query.where(fits.c.id < before)
        if state is not None:
            query = query.where(fits.c.state == state)
        if model is not None:
            query = query.where(fits.c.model == model)
        with self.database.read() as connection:
            return [_record(row) for row in connection.execute(query).mappings()]

    def cancel(self, fit_id: str) -> FitRecord:
        """Its owner, wherever that is, finds out when it next renews the lease."""
        self._end(fits.c.id == fit_id, _ended("cancelled"))
        record = self.get(fit_id)
        if record.state != "cancelled":
            raise Conflict(f"Fit {fit_id} has already {record.state}. Only a queued or running fit can be cancelled.")
        return record

    def _end(self, which: ColumnElement[bool], values: dict[str, object]) -> None:
        with self.database.write() as connection:
            ending = connection.execute(select(fits.c.id, fits.c.job).where(UNFINISHED, which).with_for_update()).all()
            for row in ending:
                connection.execute(_UPDATE, {"fit_id": row.id} | values)
        for row in ending:
            self.blobs.discard(*JOB.validate_json(row.job).own_files)

    def any_queued(self) -> bool:
        with self.database.read() as connection:
            return connection.scalar(_OLDEST) is not None

    def claim(self, owner: str) -> Claim | None:
        """Take the fit that has waited longest."""
        now = time.time()
        with self.database.write() as connection:
            lease = {"owner": owner, "started_at": now, "lease_until": now + self.settings.fit_lease}
            row = connection.execute(_CLAIM, lease).first()
        return Claim(row.id, owner, row.attempts, row.model, JOB.validate_json(row.job)) if row else None

    def renew(self, claim: Claim, progress: float) -> bool:
        """Whether the claim still holds."""
        with self.database.write() as connection:
            lease_until = time.time() + self.settings.fit_lease
            return _update_claimed(connection, claim, {"progress": progress, "lease_until": lease_until})

    def release(self, claim: Claim) -> None:
        """Give the fit back, on a clean shutdown, without counting the attempt."""
        with self.database.write() as connection:
            _update_claimed(connection, claim, {**_REQUEUED, "attempts": claim.attempt - 1})

    def succeed(self, claim: Claim, product: Product) -> bool:
        """Record the results and publish the version, in one transaction, if the claim still holds."""
        with self.database.write() as connection:
            if not _update_claimed(connection, claim, _ended("succeeded") | {"progress": 1.0}):
                return False
            connection.execute(insert(results), {"fit_id": claim.id, "report": product.report, "cv": product.cv})
            if claim.model is not None and product.blob is not None:
                number = models.publish(connection, claim.model, claim.id, product.blob, product.signature)
                connection.execute(_UPDATE, {"fit_id": claim.id, "version": number})
        self.blobs.discard(*claim.job.own_files)
        return True

    def fail(self, claim: Claim, failure: Failure) -> None:
        with self.database.write() as connection:
            held = _update_claimed(connection, claim, _ended("failed", failure))
        if held:
            self.blobs.discard(*claim.job.own_files)

    def recover(self, dead_owners: list[str]) -> None:
        """Queue again the fits of owners that are dead or silent, but fail those that have had all their attempts."""
        abandoned = _RUNNING & (fits.c.owner.in_(dead_owners) | (fits.c.lease_until < time.time()))
        with self.database.read() as connection:
            if connection.scalar(select(fits.c.id).where(abandoned).limit(1)) is None:
                return
        most = self.settings.fit_attempts
        detail = f"The server stopped during each of this fit's {most} attempts ({variable('fit_attempts')})."
        self._end(abandoned & (fits.c.attempts >= most), _ended("failed", Failure("interrupted", detail)))
        with self.database.write() as connection:
            connection.execute(update(fits).where(abandoned, fits.c.attempts < most).values(_REQUEUED))
