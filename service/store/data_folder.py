"""Opens a data folder's catalogue, unless it is lost, damaged, or beside the write-ahead log of another.

SQLite applies whatever log it finds, so a backup that is copied over a crashed store would be corrupted or undone. To
tell, each start with no log puts a random stamp in the catalogue's header, and in the name of a file beside it. A copy
replaces the header, but leaves that file.
"""

import fcntl
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from kernelwright.service.errors import CannotStart
from kernelwright.service.store.folder import make_folder, sync
from kernelwright.service.store.sqlite import RESTORE, Sqlite, size_of

CATALOGUE = "catalogue.sqlite"
_STAMP = f"{CATALOGUE}-stamp-"


@contextmanager
def in_use(folder: Path, *, alone: bool = False) -> Iterator[None]:
    """Any number of processes may use a data folder, or one may restore into it."""
    make_folder(folder)
    # For reading, so that it does not matter which user made it.
    with os.fdopen(os.open(folder / "in-use", os.O_RDONLY | os.O_CREAT, 0o644)) as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            reason = "is in use. Stop its server and workers first" if alone else "is being restored. Wait for that"
            raise CannotStart(f"{folder} {reason}.") from None
        yield


def _stamps(folder: Path) -> list[Path]:
    return list(folder.glob(f"{_STAMP}*"))


def _header_stamp(file: Path) -> str:
    """`immutable` reads the file without its log."""
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?immutable=1", uri=True)) as connection:
        connection.execute("PRAGMA writable_schema = ON")  # Or a checkpoint that was cut short would count as damage.
        return str(connection.execute("PRAGMA user_version").fetchone()[0])


def _check_belonging(database: Sqlite) -> None:
    file, folder = database.file, database.file.parent
    if not size_of(file):
        if _stamps(folder) or any(any(folder.glob(f"{kind}/*.joblib")) for kind in ("models", "datasets")):
            raise CannotStart(
                f"{file} is missing or empty, but this folder has held a store. Nothing has been changed. {RESTORE} "
                "Or start afresh in an empty folder."
            )
        return
    foreign = [path for path in _stamps(folder) if path.name != _STAMP + _header_stamp(file)]
    if foreign and size_of(database.log_file):
        raise CannotStart(
            f"{file} was copied over another catalogue, whose write-ahead log is still beside it and would corrupt "
            f"it. Nothing has been changed. {RESTORE}"
        )
    for path in foreign:  # Before this catalogue gets a log of its own.
        path.unlink()


def _stamp_anew(database: Sqlite) -> None:
    """The file comes last, so that whenever this is cut short, no file contradicts the header."""
    folder, stamp = database.file.parent, 1 + secrets.randbits(30)
    for path in _stamps(folder):
        path.unlink()
    sync(folder)
    with database.read() as connection:
        connection.exec_driver_sql(f"PRAGMA user_version = {stamp}")
        _, logged, written = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
    if written == logged:
        (folder / f"{_STAMP}{stamp}").touch()


def prepare(database: Sqlite) -> None:
    """Check the catalogue, and bring it up to this release."""
    with database.locked():
        unlogged = not size_of(database.log_file)
        try:
            _check_belonging(database)
        except sqlite3.DatabaseError as error:
            raise CannotStart(f"{database.file} is damaged: {error}. {RESTORE}") from error
        with database.read() as connection:  # The log's index needs room too, and lasts while this stays in the pool.
            connection.exec_driver_sql("PRAGMA schema_version")
    if size_of(database.file) and (cause := database.fault()):  # Not under the lock, which would hold up writers.
        raise CannotStart(f"{database.file} is damaged: {cause}. {RESTORE}")
    database.migrate()
    with database.locked():
        if unlogged or not _stamps(database.file.parent):
            _stamp_anew(database)
