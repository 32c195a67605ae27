"""The embedded catalogue."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event, exc

from kernelwright.service.store.database import Database


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions begin where `Sqlite` says so.
    connection.execute("PRAGMA foreign_keys = ON")


class Sqlite(Database):
    def __init__(self, file: Path) -> None:
        url = URL.create("sqlite", database=str(file))
        engine = create_engine(url, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)
        event.listen(engine, "connect", _configure)
        super().__init__(engine, str(file))
        self._folder = file.parent

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """SQLite's own writers wait by sleeping and trying again. On the folder's lock, threads and processes queue."""
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    @contextmanager
    def _turn(self, connection: Connection, durable: bool) -> Iterator[None]:
        with self._locked():
            # With a write-ahead log, NORMAL leaves the sync to the next FULL commit and risks no damage.
            connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield

    def _freeze(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def _explain(self, error: exc.SQLAlchemyError) -> str:
        return f"The catalogue cannot be used just now: {error.__cause__}."

    def migrate(self) -> None:
        super().migrate()
        with self.read() as connection, self._locked():
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
