"""`kernelwright restore`"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import get_args

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.settings import Settings
from kernelwright.service.store.backends import open_storage
from kernelwright.service.store.backup import write_store
from kernelwright.service.store.blobs import Blobs, Kind
from kernelwright.service.store.copy import fill_shared
from kernelwright.service.store.data_folder import CATALOGUE, in_use
from kernelwright.service.store.database import Database
from kernelwright.service.store.folder import Folder, make_folder, sync
from kernelwright.service.store.sqlite import Sqlite, size_of


@contextmanager
def _catalogue_of(backup: Path) -> Iterator[Database]:
    """A copy is opened, so that the backup is not migrated, and may be read-only."""
    if not size_of(backup / CATALOGUE):
        raise CannotStart(f"{backup} is not a backup: its {CATALOGUE} is missing or empty.")
    with tempfile.TemporaryDirectory() as scratch, closing(Sqlite(Path(scratch) / CATALOGUE)) as database:
        for file in database.file, database.log_file:
            if (backup / file.name).exists():
                shutil.copyfile(backup / file.name, file)
        if cause := database.fault():
            raise CannotStart(f"The catalogue of {backup} is damaged: {cause}. Nothing has been changed.")
        database.migrate()
        yield database


def _parts(folder: Path) -> list[Path]:
    """A store's files and folders, with the catalogue last."""
    names = [*get_args(Kind), f"{CATALOGUE}-*", CATALOGUE]
    return [path for name in names for path in folder.glob(name)]


def _move(paths: list[Path], folder: Path) -> None:
    make_folder(folder)
    for path in paths:
        path.rename(folder / path.name)
    sync(folder)


def _replace(source: Database, blobs: Blobs, settings: Settings) -> str:
    """The new store is whole before the old one is moved, and nothing is deleted."""
    folder = settings.data_dir
    with in_use(folder, alone=True), tempfile.TemporaryDirectory(prefix="restoring-", dir=folder) as scratch:
        staged = Path(scratch)
        copied = write_store(source, blobs, staged, open_storage(settings) if settings.storage_url else Folder(staged))
        if old := _parts(folder)[::-1]:
            aside = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y-%m-%d-"), dir=folder))
            _move(old, aside)
        _move(_parts(staged), folder)
    return copied.summary(f"{folder}. The store that was there is now in {aside}" if old else str(folder))


def restore(settings: Settings, folder: Path) -> str:
    """Put the backup in `folder` in the place of the embedded store, or into an empty shared one."""
    try:
        with _catalogue_of(folder) as source:
            blobs = Blobs(Folder(folder))
            if settings.database_url:
                return fill_shared(source, blobs, settings, files=True)
            return _replace(source, blobs, settings)
    except (OSError, Unavailable) as error:
        raise CannotStart(f"The restore was not finished. {error}") from error
