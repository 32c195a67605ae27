"""Copies one moment of a store that may be in use, files first, without writing to it or holding it up."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection, func, insert, select, update

from kernelwright.core.errors import listed
from kernelwright.service.errors import CannotStart, Damaged, Unavailable
from kernelwright.service.settings import Settings
from kernelwright.service.store.blobs import Blob, Blobs
from kernelwright.service.store.data_folder import CATALOGUE
from kernelwright.service.store.database import Database
from kernelwright.service.store.job import JOB
from kernelwright.service.store.queue import REQUEUED
from kernelwright.service.store.schema import (
    RUNNING,
    UNFINISHED,
    alias_moves,
    aliases,
    catalogue,
    datasets,
    fits,
    names,
    results,
    versions,
)
from kernelwright.service.store.storage import Storage
from kernelwright.service.store.store import Store, open_store

_TABLES = names, versions, aliases, alias_moves, datasets, fits, results
"""An alias comes after the version that it points at."""
_ROWS_AT_ONCE = 100


@dataclass(frozen=True)
class Copied:
    versions: int
    datasets: int
    damaged: list[str]
    """The keys of the files that were already missing or damaged."""

    def summary(self, place: str) -> str:
        """Raises if anything was left out, so that a script notices."""
        done = f"Copied {self.versions:,} model versions and {self.datasets:,} datasets to {place}."
        if self.damaged:
            raise CannotStart(f"{done} But these files are missing or damaged, and were left: {listed(self.damaged)}.")
        return done


@contextmanager
def open_source(settings: Settings) -> Iterator[Store]:
    """A mistyped folder must not pass for an empty store."""
    if settings.database_url is None and not (settings.data_dir / CATALOGUE).exists():
        raise CannotStart(f"There is no store in {settings.data_dir}. Name its folder with --data-dir.")
    try:
        with open_store(settings) as store:
            yield store
    except (OSError, Unavailable) as error:
        raise CannotStart(f"The copy was not finished. {error}") from error


def require_empty(connection: Connection) -> None:
    if any(connection.scalar(select(func.count()).select_from(table)) for table in (names, datasets, fits)):
        raise CannotStart("The database already holds models, datasets or fits. Copy into an empty one.")


def _files(snapshot: Connection) -> list[Blob]:
    """The shortest-lived come first: a fit's own tables, and then the newest."""
    jobs = snapshot.scalars(select(fits.c.job).where(UNFINISHED))
    files = [blob for job in jobs for blob in JOB.validate_json(job).files]
    for table in datasets, versions:
        query = select(table.c.key, table.c.digest, table.c.size).order_by(table.c.key.desc())
        files += [Blob(*row) for row in snapshot.execute(query)]
    return files


def _copy_rows(snapshot: Connection, target: Database) -> None:
    """All in one transaction, so that a copy that is cut short leaves the target empty."""
    with target.write() as connection:
        require_empty(connection)
        for table in _TABLES:
            rows = snapshot.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE)).mappings()
            for batch in rows.partitions():
                connection.execute(insert(table), [dict(row) for row in batch])
        connection.execute(update(fits).where(RUNNING).values(REQUEUED))
        connection.execute(update(catalogue).values(generation=catalogue.c.generation + 1))


def transfer(source: Database, blobs: Blobs, database: Database | None, storage: Storage | None) -> Copied:
    """From `source` and its `blobs`. None leaves that half of the store where it is.

    A file may be deleted between the snapshot and its turn. Then a new snapshot is taken, which needs only the files
    that are new. One that is unreadable and still wanted in the next snapshot is truly lost.
    """
    copied: set[str] = set()
    unreadable: set[str] = set()
    while True:
        with source.snapshot() as snapshot:
            files, known = _files(snapshot), len(unreadable)
            for blob in files:
                if storage is not None and blob.key not in copied and blob.key not in unreadable:
                    try:
                        storage.write(blob.key, blobs.content(blob, "the store"))
                        copied.add(blob.key)
                    except Damaged:
                        unreadable.add(blob.key)
            if len(unreadable) > known:
                continue
            if database is not None:
                _copy_rows(snapshot, database)
            counts = [snapshot.execute(select(func.count()).select_from(t)).scalar_one() for t in (versions, datasets)]
        wanted = {blob.key for blob in files}
        if storage is not None:
            for key in copied - wanted:
                storage.remove(key)
        return Copied(counts[0], counts[1], sorted(unreadable & wanted))
