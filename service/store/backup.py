"""`kernelwright backup`"""

from contextlib import closing
from pathlib import Path

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import Settings
from kernelwright.service.store.folder import Folder, sync
from kernelwright.service.store.sqlite import Sqlite
from kernelwright.service.store.store import CATALOGUE
from kernelwright.service.store.transfer import open_source, transfer


def backup(settings: Settings, folder: Path) -> str:
    """Make `folder` a data folder with all that the store, embedded or shared, had acknowledged when this began."""
    unfinished = folder / f"unfinished-{CATALOGUE}"
    with open_source(settings) as source:
        if folder.exists() and any(path.name != "lost+found" for path in folder.iterdir()):
            raise CannotStart(f"{folder} is not empty. Name a new folder for each backup.")
        storage = Folder(folder)
        with closing(Sqlite(unfinished)) as database:
            database.migrate()
            copied = transfer(source, database, storage)
        unfinished.rename(folder / CATALOGUE)  # Closing has folded the write-ahead log into this one file.
        sync(folder)
    return copied.summary(str(folder))
