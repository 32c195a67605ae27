"""The embedded catalogue."""

import fcntl
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event, exc

from kernelwright.service.errors import Unavailable
from kernelwright.service.settings import MIB
from kernelwright.service.store.database import Database

log = logging.getLogger(__name__)

RESTORE = "Restore a backup with `kernelwright restore`."
_RESERVE = 8 * MIB
"""Twice the size at which SQLite starts its write-ahead log again from the beginning."""


def size_of(file: Path) -> int:
    """0 if there is no such file."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions begin where `Sqlite` says so.
    connection.execute("PRAGMA foreign_keys = ON")


def _is_damage(error: BaseException | None) -> bool:
    """SQLITE_CORRUPT and SQLITE_NOTADB. Every other failure is raised as a subclass."""
    return type(error) is sqlite3.DatabaseError


class Sqlite(Database):
    def __init__(self, file: Path) -> None:
        url = URL.create("sqlite", database=str(file))
        engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)
        event.listen(engine, "connect", _configure)
        super().__init__(engine, str(file))
        self.file, self.log_file, self.reserve = file, Path(f"{file}-wal"), Path(f"{file}-reserve")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """SQLite's own writers wait by sleeping and trying again. On the folder's lock, threads and processes queue."""
        folder = os.open(self.file.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            with self._room():
                yield
        finally:
            os.close(folder)

    @contextmanager
    def _room(self) -> Iterator[None]:
        """Even a deletion or a start must write. So a file keeps some room, which a full disk lends to each writer."""
        disk = shutil.disk_usage(self.file.parent)
        wanted = min(_RESERVE, disk.total // 20)
        if disk.free < wanted:
            self.reserve.unlink(missing_ok=True)
        try:
            yield
        finally:
            if size_of(self.reserve) < wanted:
                with suppress(OSError):  # It takes what there is.
                    self.reserve.write_bytes(bytes(wanted))

    @contextmanager
    def _turn(self, connection: Connection, durable: bool) -> Iterator[None]:
        if self.damage:  # A write would spread it, and could not be trusted to be there later.
            raise Unavailable(self.damage)
        with self.locked():
            # With a write-ahead log, NORMAL leaves the sync to the next FULL commit and risks no damage.
            connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield

    def _freeze(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def _explain(self, error: exc.SQLAlchemyError) -> str:
        return f"The catalogue cannot be used just now: {error.__cause__}."

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with super().read() as connection:
                yield connection
        except exc.DatabaseError as error:
            if not _is_damage(error.orig):
                raise
            raise Unavailable(self._note_damage(str(error.orig))) from error

    def _note_damage(self, cause: str) -> str:
        known, self.damage = self.damage, f"The catalogue is damaged: {cause}. {RESTORE}"
        if known is None:
            log.error("%s", self.damage, extra={"file": self.name})
        return self.damage

    def verify(self) -> None:
        if (cause := self.fault()) is None:
            self.damage = None
        else:
            self._note_damage(cause)

    def fault(self) -> str | None:
        """What SQLite finds wrong, on a new connection: the others remember pages as they were."""
        if not size_of(self.file):  # SQLite would take it for a new database, and delete its log.
            return "its file is missing or empty"
        try:
            with closing(sqlite3.connect(self.file, timeout=30)) as connection:
                [(verdict,)] = connection.execute("PRAGMA integrity_check(1)")
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise Unavailable(f"The catalogue cannot be checked just now: {error}.") from error
            return str(error)
        return None if verdict == "ok" else str(verdict).splitlines()[-1]

    def migrate(self) -> None:
        super().migrate()
        with self.read() as connection, self.locked():
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
