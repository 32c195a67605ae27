"""The connection to the catalogue. All that is particular to SQLite is here."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event, inspect, text
from sqlalchemy.exc import DatabaseError, OperationalError

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.store.schema import REVISION


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Transactions begin where `Database` says so.
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")


class Database:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._engine = create_engine(
            URL.create("sqlite", database=str(file)),
            connect_args={"timeout": 30},
            max_overflow=-1,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", _configure)
        # SQLite's writers wait by sleeping and trying again. This process's threads can queue instead.
        self._writer = threading.Lock()

    def read(self) -> AbstractContextManager[Connection]:
        """Each statement sees what was committed before it."""
        return self._connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, which is on disk when the block ends."""
        with self._writer, self._connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except OperationalError as error:
            raise Unavailable(f"The catalogue cannot be used just now: {error.orig}.") from error

    def migrate(self) -> None:
        """Bring the catalogue up to this release. One from a later release is not written to."""
        try:
            with self.read() as connection:
                started = inspect(connection).has_table("alembic_version")
                found = connection.scalar(text("SELECT version_num FROM alembic_version")) if started else None
        except DatabaseError as error:
            raise CannotStart(f"{self._file} is damaged ({error.orig}). Restore it from a backup.") from error
        if found != REVISION:
            self._upgrade(found)
        with closing(self._engine.raw_connection()) as raw:
            raw.cursor().execute("PRAGMA journal_mode = WAL")

    def _upgrade(self, found: str | None) -> None:
        from alembic import command, config, script  # Slow to import, and seldom needed.

        alembic = config.Config()
        alembic.set_main_option("script_location", "kernelwright.service.store:migrations")
        known = {migration.revision for migration in script.ScriptDirectory.from_config(alembic).walk_revisions()}
        if found is not None and found not in known:
            raise CannotStart(
                f"{self._file} was written by a newer release of Kernelwright (its schema is {found}; this release "
                f"knows up to {REVISION}). It has not been changed. Upgrade Kernelwright, or use another data folder."
            )
        with self.write() as connection:
            alembic.attributes["connection"] = connection
            command.upgrade(alembic, "head")

    def close(self) -> None:
        self._engine.dispose()
