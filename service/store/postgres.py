"""The shared catalogue. Only a database URL makes the service import this."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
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
    SET LOCAL lock_timeout = '10s';
    SELECT pg_advisory_xact_lock({_WRITERS})
"""


class Postgres(Database):
    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = _PATIENCE | conninfo_to_dict(url.replace("+psycopg://", "://", 1))
        except psycopg.ProgrammingError:  # Its message may quote the password.
            raise CannotStart(f"{variable('database_url')} must read postgresql://user:password@host/name.") from None
        engine = create_engine(
            "postgresql+psycopg://",
            connect_args=options,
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
