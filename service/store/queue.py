"""Fits as their runners see them. All that is said of a fit holds for a prediction in the background.

A fit is claimed by an owner, under a lease. Every later write names that claim, so an owner that has lost its fit (to a
cancel, or to another owner after its lease ran out) changes nothing, and a fit is published once.

Only a fit's end is made durable. If a power cut undoes a claim, the fit is simply still in the queue.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, insert, select, update

from kernelwright.service.errors import Failure
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store import models, orphans, predictions
from kernelwright.service.store.clock import NOW
from kernelwright.service.store.database import Database
from kernelwright.service.store.fits import end, ended
from kernelwright.service.store.job import JOB, Answered, Job, PredictionJob, Success
from kernelwright.service.store.schema import QUEUED, RUNNING, fits, results


@dataclass(frozen=True)
class Claim:
    id: str
    owner: str
    attempt: int
    model: str | None
    file_key: str | None
    """Where to put the model, if it is to be kept, or a prediction's answers."""
    job: Job | PredictionJob
    alongside: int
    """The fits that were already running on its machine."""

    @property
    def fence(self) -> dict[str, object]:
        return {"claim_id": self.id, "claim_owner": self.owner, "claim_attempt": self.attempt}


_OLDEST = select(fits.c.id).where(QUEUED).order_by(fits.c.id).limit(1)
_OWNERS = select(fits.c.owner).where(RUNNING)
_LEASED = NOW + bindparam("lease")
_NEXT = _OLDEST.add_columns(fits.c.attempts, fits.c.model, fits.c.job, fits.c.kind)
_UPDATE = update(fits).where(fits.c.id == bindparam("fit_id"))
_CLAIM = _UPDATE.values(state="running", attempts=fits.c.attempts + 1, lease_until=_LEASED)
_UPDATE_CLAIMED = update(fits).where(
    RUNNING,
    fits.c.id == bindparam("claim_id"),
    fits.c.owner == bindparam("claim_owner"),
    fits.c.attempts == bindparam("claim_attempt"),
)
_RENEW = _UPDATE_CLAIMED.values(lease_until=_LEASED)
_ADD_RESULTS = insert(results)
REQUEUED = {"state": "queued", "progress": 0.0, "started_at": None, "owner": None, "lease_until": None}


def _running(connection: Connection, owners: Collection[str]) -> int:
    return sum(owner in owners for owner in connection.scalars(_OWNERS))


@dataclass(frozen=True)
class Queue:
    database: Database
    orphans: orphans.Orphans
    settings: Settings

    def any_waiting(self) -> bool:
        with self.database.read() as connection:
            return connection.scalar(_OLDEST) is not None

    def running(self, owners: Collection[str]) -> int:
        with self.database.read() as connection:
            return _running(connection, owners)

    def claim(self, owner: str, neighbours: Collection[str] = ()) -> Claim | None:
        """Take the fit that has waited longest, unless this owner and its neighbours have all their machine can run."""
        with self.database.write(durable=False) as connection:
            if (alongside := _running(connection, {owner, *neighbours})) >= self.settings.fit_workers:
                return None
            if (row := connection.execute(_NEXT).first()) is None:
                return None
            lease = {"owner": owner, "started_at": time.time(), "lease": self.settings.fit_lease}
            connection.execute(_CLAIM, {"fit_id": row.id} | lease)
            seconds = self.settings.fit_time_limit + orphans.WRITING_TIME
            key = (
                orphans.reserve(connection, "models" if row.kind == "fit" else "datasets", seconds)
                if row.model
                else None
            )
        return Claim(row.id, owner, row.attempts + 1, row.model, key, JOB.validate_json(row.job), alongside)

    def renew(self, claim: Claim, progress: float) -> bool:
        """Whether the claim still holds."""
        with self.database.write(durable=False) as connection:
            values = {"progress": progress, "lease": self.settings.fit_lease}
            return bool(connection.execute(_RENEW, claim.fence | values).rowcount)

    def finish(self, claim: Claim, outcome: Success | Failure | None) -> None:
        """Record the outcome, if the claim still holds. With none, the fit is queued again at no cost in attempts.

        A product's results and version appear in one transaction. It is safe to call this again after any error.
        """
        if isinstance(outcome, Success):
            columns = ended("succeeded") | {"progress": 1.0}
        else:
            columns = ended("failed", outcome) if outcome else REQUEUED | {"attempts": claim.attempt - 1}
        with self.database.write() as connection:
            held = connection.execute(_UPDATE_CLAIMED, claim.fence | columns).rowcount
            unneeded = claim.job.own_files if held and outcome else []
            orphans.mark_for_deletion(connection, unneeded)
            if held and isinstance(outcome, Success):
                _publish(connection, claim, outcome)
        self.orphans.remove(unneeded)
        if claim.file_key and not (held and isinstance(outcome, Success)):
            self.orphans.abandon([claim.file_key])

    def recover(self, dead_owners: Collection[str] = ()) -> None:
        """Queue again the fits of owners that are dead or silent, but fail those that have had all their attempts."""
        abandoned = RUNNING & (fits.c.owner.in_(dead_owners) | (fits.c.lease_until < NOW))
        with self.database.read() as connection:
            if connection.scalar(select(fits.c.id).where(abandoned).limit(1)) is None:
                return
        most = self.settings.fit_attempts
        detail = f"The server stopped during each of this job's {most} attempts ({variable('fit_attempts')})."
        with self.database.write() as connection:
            spent = abandoned & (fits.c.attempts >= most)
            unneeded = end(connection, spent, ended("failed", Failure("interrupted", detail)))
            connection.execute(update(fits).where(abandoned, fits.c.attempts < most).values(REQUEUED))
        self.orphans.remove(unneeded)


def _publish(connection: Connection, claim: Claim, product: Success) -> None:
    if isinstance(product, Answered):
        assert isinstance(claim.job, PredictionJob)
        report = predictions.publish(connection, claim.job, product)
        connection.execute(_ADD_RESULTS, {"fit_id": claim.id, "report": report})
        return
    assert isinstance(claim.job, Job)
    connection.execute(_ADD_RESULTS, {"fit_id": claim.id, "report": product.report, "cv": product.cv})
    if claim.model is not None and product.blob is not None:
        number = models.publish(connection, claim.model, claim.id, claim.job, product.blob, product.signature)
        connection.execute(_UPDATE, {"fit_id": claim.id, "version": number})
