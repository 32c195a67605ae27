"""The catalogue's transactions and migrations, on any engine.

Writers take turns, on PostgreSQL as on SQLite: whatever one reads inside `write` stays true until it commits. That one
rule is why version numbers, claims, retries and migrations have no races. It also makes RETURNING needless, which
SQLite lacks before 3.35.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection, Engine, exc, inspect, text

from kernelwright.core.errors import InputError
from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.store.schema import REVISION


class Database(ABC):
    damage: str | None = None
    """What is wrong with the catalogue, from when damage is met until `verify` finds none."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine, self.name = engine, name

    def verify(self) -> None:
        """Read all of the catalogue, and set `damage`. A database server looks after its own files."""
        return

    @abstractmethod
    def _turn(self, connection: Connection, durable: bool) -> AbstractContextManager[object]:
        """Wait for the other writers, and begin."""

    @abstractmethod
    def _freeze(self, connection: Connection) -> None:
        """Begin a transaction whose statements all see the catalogue as its first one does."""

    @abstractmethod
    def _explain(self, error: exc.SQLAlchemyError) -> str:
        """Why the catalogue cannot be used, in words fit for a client."""

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees what was committed before it."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.DataError as error:
            raise InputError("The request holds a NUL character or a number too large to look up.") from error
        except (exc.OperationalError, exc.InternalError, exc.TimeoutError) as error:
            raise Unavailable(self._explain(error)) from error

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """One moment's view, which holds up no writer."""
        with self.read() as connection:
            self._freeze(connection)
            yield connection

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """One transaction, on disk when the block ends. If not `durable`, a power cut just after may undo it."""
        with self.read() as connection, self._turn(connection, durable):
            yield connection
            connection.commit()

    def migrate(self) -> None:
        """Bring the catalogue up to this release. One from a later release is not written to."""
        try:
            with self.read() as connection:
                started = inspect(connection).has_table("alembic_version")
                found = connection.scalar(text("SELECT version_num FROM alembic_version")) if started else None
            if found != REVISION:
                self._upgrade(found)
        except exc.DatabaseError as error:
            raise CannotStart(f"{self.name} cannot be used as a catalogue: {error.orig}.") from error

    def _upgrade(self, found: str | None) -> None:
        from alembic import command, config, script  # Slow to import, and seldom needed.

        alembic = config.Config()
        alembic.set_main_option("script_location", "kernelwright.service.store:migrations")
        known = {migration.revision for migration in script.ScriptDirectory.from_config(alembic).walk_revisions()}
        if found is not None and found not in known:
            raise CannotStart(
                f"{self.name} was written by a newer release of Kernelwright (its schema is {found}; this release "
                f"knows up to {REVISION}). It has not been changed. Upgrade Kernelwright, or use another store."
            )
        with self.write() as connection:  # Alembic looks again, so only the first of several processes does anything.
            alembic.attributes["connection"] = connection
            command.upgrade(alembic, "head")

    def close(self) -> None:
        self._engine.dispose()
