"""The shared catalogue. Only a database URL makes the service import this."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, create_engine, exc

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import variable
from kernelwright.service.store.database import Database

log = logging.getLogger(__name__)

_WRITERS = int.from_bytes(b"kernelwr")
"""The advisory lock on which writers take turns."""
_PATIENCE = {"connect_timeout": 2, "tcp_user_timeout": 3000, "keepalives_idle": 2, "keepalives_interval": 1}
"""A host that has vanished is noticed in seconds. The URL may say otherwise."""

# A replica that freezes in its turn is cut off before the others give up waiting for it.
_TURN = f"""
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SET LOCAL lock_timeout = '7s';
    SELECT pg_advisory_xact_lock({_WRITERS})
"""
_ANSWER_TIME = 8.0


class _Impatient(psycopg.Connection[Any]):
    """libpq waits for ever on a server that is frozen, since its host still answers."""

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        try:
            return super().wait(gen, interval, timeout or _ANSWER_TIME)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise psycopg.OperationalError("The server did not answer in time.") from None


def _connect(options: dict[str, Any]) -> _Impatient:
    # Behind a pooler such as PgBouncer, a prepared statement would stay on a connection that others get next.
    connection = _Impatient.connect(prepare_threshold=None, **options)
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        connection.close()
        raise CannotStart(
            f"The database's encoding is {encoding}, and names and labels need UTF8. "
            "Make one with `createdb --encoding UTF8 --template template0`."
        )
    return connection


class Postgres(Database):
    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = _PATIENCE | conninfo_to_dict(url.replace("+psycopg://", "://", 1))
        except psycopg.ProgrammingError:  # Its message may quote the password.
            raise CannotStart(f"{variable('database_url')} must read postgresql://user:password@host/name.") from None
        options["client_encoding"] = "UTF8"
        engine = create_engine(
            "postgresql+psycopg://",
            creator=lambda: _connect(options),
            isolation_level="READ COMMITTED",  # So that a writer sees what was committed while it waited.
            pool_pre_ping=True,
            pool_timeout=3,
            hide_parameters=True,
        )
        super().__init__(engine, "The database")

    @contextmanager
    def _turn(self, connection: Connection, durable: bool) -> Iterator[None]:
        connection.exec_driver_sql(_TURN if durable else f"SET LOCAL synchronous_commit = off; {_TURN}")
        yield

    def _freeze(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def _explain(self, error: exc.SQLAlchemyError) -> str:
        log.warning("The database cannot be used: %s", error.__cause__ or error)  # It names hosts and users.
        return "The database cannot be used just now; the log has the cause. Try again shortly."
