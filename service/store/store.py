"""The store as a whole: a catalogue, and the storage for the files that it points at."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from sqlalchemy import select, update

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store.backends import open_storage
from kernelwright.service.store.blobs import Blobs, new_id
from kernelwright.service.store.data_folder import CATALOGUE, in_use, prepare
from kernelwright.service.store.database import Database
from kernelwright.service.store.datasets import Datasets
from kernelwright.service.store.fits import Fits
from kernelwright.service.store.models import Models
from kernelwright.service.store.orphans import Orphans
from kernelwright.service.store.predictions import Predictions
from kernelwright.service.store.queue import Queue
from kernelwright.service.store.results import Results
from kernelwright.service.store.schema import catalogue
from kernelwright.service.store.sqlite import Sqlite
from kernelwright.service.store.storage import Storage


@dataclass(frozen=True)
class Store:
    """Every method of every part blocks, and is safe from any thread or process."""

    database: Database
    blobs: Blobs
    orphans: Orphans
    models: Models
    fits: Fits
    predictions: Predictions
    queue: Queue
    results: Results
    datasets: Datasets


def _database(settings: Settings) -> Database:
    if settings.database_url is None:
        return Sqlite(settings.data_dir / CATALOGUE)
    try:
        from kernelwright.service.store.postgres import Postgres
    except ImportError as error:
        raise CannotStart(f"{variable('database_url')} needs the extra kernelwright[cluster]: {error}.") from error
    return Postgres(settings.database_url)


def _pair(database: Database, storage: Storage) -> None:
    """The first start marks the storage. One without the mark lacks the stored models, and would hide new ones."""
    with database.read() as connection:
        mark = connection.scalar(select(catalogue.c.storage_mark))
    if mark is None:
        storage.write(mine := f"marks/{new_id()}", b"Keep this file with the models.\n")
        with database.write() as connection:
            connection.execute(update(catalogue).where(catalogue.c.storage_mark.is_(None)).values(storage_mark=mine))
            mark = connection.execute(select(catalogue.c.storage_mark)).scalar_one()
    if storage.read(mark) is None:
        raise CannotStart(
            f"This database keeps its files elsewhere: the storage has no {mark}. "
            f"Give each server on it the same {variable('storage_url')}."
        )
    storage.mark = mark


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    with ExitStack() as stack:
        try:
            stack.enter_context(in_use(settings.data_dir))
            storage = open_storage(settings)
            database = stack.enter_context(closing(_database(settings)))
            if isinstance(database, Sqlite):
                prepare(database)
            else:
                database.migrate()
            if settings.database_url or settings.storage_url:
                _pair(database, storage)
        except (OSError, Unavailable) as error:
            raise CannotStart(f"The store cannot be opened. {error}") from error
        blobs, orphans = Blobs(storage), Orphans(database, storage)
        yield Store(
            database,
            blobs,
            orphans,
            Models(database, blobs, orphans),
            Fits(database, blobs, orphans, settings),
            Predictions(database, blobs, orphans, settings),
            Queue(database, orphans, settings),
            Results(database),
            Datasets(database, blobs, orphans),
        )
