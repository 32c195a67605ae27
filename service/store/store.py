"""The store as a whole."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from kernelwright.service.settings import Settings
from kernelwright.service.store.blobs import Blobs
from kernelwright.service.store.database import Database
from kernelwright.service.store.datasets import Datasets
from kernelwright.service.store.fits import Fits
from kernelwright.service.store.models import Models
from kernelwright.service.store.results import Results


@dataclass(frozen=True)
class Store:
    """Every method of every part blocks, and is safe from any thread or process."""

    database: Database
    blobs: Blobs
    models: Models
    fits: Fits
    results: Results
    datasets: Datasets


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(Database(settings.data_dir / "catalogue.sqlite")) as database:
        database.migrate()
        blobs = Blobs(settings.data_dir)
        yield Store(
            database,
            blobs,
            Models(database, blobs),
            Fits(database, blobs, settings),
            Results(database),
            Datasets(database, blobs),
        )
