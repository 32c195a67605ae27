"""`kernelwright copy`"""

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store.blobs import Blobs
from kernelwright.service.store.database import Database
from kernelwright.service.store.store import open_store
from kernelwright.service.store.transfer import open_source, require_empty, transfer


def fill_shared(source: Database, blobs: Blobs, settings: Settings, *, files: bool) -> str:
    """Copy the catalogue to the settings' database, if they name one, and with `files` the files to their storage."""
    with open_store(settings) as target:
        database = target.database if settings.database_url else None
        if database is not None:
            with database.read() as connection:
                require_empty(connection)
        copied = transfer(source, blobs, database, target.blobs.storage if files else None)
    return copied.summary("the shared store")


def copy(settings: Settings) -> str:
    """Copy the embedded store to the database and the storage that the settings name. The folder is left whole."""
    if settings.database_url is None and settings.storage_url is None:
        raise CannotStart(f"Say where to copy it, with {variable('database_url')} and {variable('storage_url')}.")
    with open_source(settings.model_copy(update={"database_url": None, "storage_url": None})) as source:
        return fill_shared(source.database, source.blobs, settings, files=settings.storage_url is not None)
