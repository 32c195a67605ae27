"""Predictions in the background, which wait in the queue of fits."""

import json

from sqlalchemy import Connection, select

from kernelwright.service.errors import NotFound
from kernelwright.service.store import datasets, retries
from kernelwright.service.store.fits import Jobs, dataset_id_of
from kernelwright.service.store.job import Answered, PredictionJob
from kernelwright.service.store.retries import Retry
from kernelwright.service.store.schema import fits, versions


class Predictions(Jobs):
    kind = "prediction"

    def submit(self, job: PredictionJob, retry: Retry | None = None) -> str:
        """Queue a prediction durably, and give its id."""
        self.blobs.storage.check()
        with self.database.write() as connection:
            if first := retries.first_made(connection, fits, retry):
                return first
            query = select(versions.c.name, versions.c.number).where(versions.c.key == job.model.key)
            if (version := connection.execute(query).first()) is None:
                raise NotFound("The model of this request has just been deleted.")
            for part in job.parts:
                dataset_id_of(connection, part)
            return self._insert(connection, job, retry, version.name, version.number)


def publish(connection: Connection, job: PredictionJob, answered: Answered) -> str:
    """Add the answers as a dataset, within the caller's transaction, and give the report."""
    dataset = datasets.publish(connection, answered.blob, answered.summary, None, job.expires_in)
    return json.dumps({"dataset": dataset.id, "rows": answered.rows, "flags": answered.flags})
