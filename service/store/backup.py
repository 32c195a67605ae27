"""`kernelwright backup`"""

from contextlib import closing
from pathlib import Path

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import Settings
from kernelwright.service.store.blobs import Blobs
from kernelwright.service.store.data_folder import CATALOGUE
from kernelwright.service.store.database import Database
from kernelwright.service.store.folder import Folder, sync
from kernelwright.service.store.sqlite import Sqlite
from kernelwright.service.store.storage import Storage
from kernelwright.service.store.transfer import Copied, open_source, transfer


def write_store(source: Database, blobs: Blobs, folder: Path, storage: Storage) -> Copied:
    """Copy the files to `storage`, and then the catalogue to `folder`, where it gets its name once it is whole."""
    with closing(Sqlite(folder / f"unfinished-{CATALOGUE}")) as database:
        database.migrate()
        copied = transfer(source, blobs, database, storage)
    database.reserve.unlink(missing_ok=True)
    database.file.rename(folder / CATALOGUE)  # Closing has folded the write-ahead log into this one file.
    (folder / f"{CATALOGUE}-wal").touch()  # Copied over a crashed store, this empties the log that is left there.
    sync(folder)
    return copied


def backup(settings: Settings, folder: Path) -> str:
    """Make `folder` a data folder with all that the store, embedded or shared, had acknowledged when this began."""
    with open_source(settings) as source:
        if folder.exists() and any(path.name != "lost+found" for path in folder.iterdir()):
            raise CannotStart(f"{folder} is not empty. Name a new folder for each backup.")
        copied = write_store(source.database, source.blobs, folder, Folder(folder))
    return copied.summary(str(folder))
